"""Lent tools and the caller's MCP servers, through a client in an extension.

pi's own client, which the older release lacks, would start the user's servers under read-only, let
one of them replace ours, and ask the model without a server that is broken or slow.
"""

from __future__ import annotations

from ...host import SERVER_NAME
from ..arguments import Arguments
from ..equipment import McpServer
from ..turn import Turn
from .extensions import add_extension

_START_SECONDS = 60

# A transport has `send(message, signal)`, which gives the response to a request, and `close()`.
_TRANSPORTS = r"""
import { spawn } from "node:child_process";

const isRequest = (message) => "method" in message && "id" in message;
const replyTo = ({ id, method }) =>
  method === "ping" ? { id, result: {} } : { id, error: { code: -32601, message: "Not found" } };
const encode = (message) => JSON.stringify({ jsonrpc: "2.0", ...message });

function decode(text) {
  try {
    return Object(JSON.parse(text));
  } catch {
    return {};
  }
}

async function* lines(stream) {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of stream) {
    const parts = decoder.decode(chunk, { stream: true }).split("\n");
    parts[0] = rest + parts[0];
    rest = parts.pop();
    yield* parts;
  }
}

function overStdio({ command }) {
  const child = spawn(command[0], command.slice(1));
  const waiting = new Map();
  const write = (message) => child.stdin.write(`${encode(message)}\n`);
  let said = "";
  child.stdin.on("error", () => {});
  child.stderr.on("data", (chunk) => (said = (said + chunk).slice(-600)));
  const exited = new Promise((done) => {
    child.on("error", (error) => done(error.code));
    // Not "close", which a process that it left behind would put off. Its last words get a moment.
    child.on("exit", (code, signal) => setTimeout(done, 100, code ?? signal));
  }).then((status) => {
    transport.isClosed = true;
    return { error: { message: `it exited (${status}) ${said}`.trim() } };
  });
  (async () => {
    for await (const line of lines(child.stdout)) {
      const message = decode(line);
      if (isRequest(message)) write(replyTo(message));
      else waiting.get(message.id)?.(message);
    }
  })().catch(() => child.kill());
  const transport = {
    async send(message) {
      write(message);
      if (!isRequest(message)) return;
      const response = new Promise((done) => waiting.set(message.id, done));
      return Promise.race([response, exited]).finally(() => waiting.delete(message.id));
    },
    close() {
      child.kill();
      for (const stream of child.stdio) stream.destroy();
      child.unref();
    },
  };
  return transport;
}

function overHttp({ url, headers: given }) {
  const own = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  async function call(request, address = url, redirects = 3) {
    let response;
    try {
      const headers = new Headers(given);
      for (const name in own) headers.set(name, own[name]);
      response = await fetch(address, { ...request, headers, redirect: "manual" });
    } catch (error) {
      // Its message may hold the address or a header.
      throw new Error(`it could not be reached (${error.cause?.code ?? error.name})`);
    }
    if (![307, 308].includes(response.status) || !redirects) return response;
    const next = new URL(response.headers.get("location"), address);
    return next.origin === new URL(url).origin ? call(request, next, redirects - 1) : response;
  }
  async function* messages(response) {
    if (!response.headers.get("content-type")?.includes("text/event-stream"))
      return yield decode(await response.text());
    let data = "";
    for await (const line of lines(response.body)) {
      if (line.startsWith("data:")) data += line.slice(5);
      else if (!line.trim()) yield decode(data), (data = "");
    }
  }
  const transport = {
    async send(message, signal) {
      const response = await call({ method: "POST", body: encode(message), signal });
      if (response.status === 404 && own["mcp-session-id"]) transport.isClosed = true;
      if (!response.ok) throw new Error(`it answered with HTTP ${response.status}`);
      if (!isRequest(message)) return response.body?.cancel();
      const session = response.headers.get("mcp-session-id");
      if (session) own["mcp-session-id"] = session;
      for await (const reply of messages(response)) {
        if (isRequest(reply)) await transport.send(replyTo(reply), signal);
        else if (reply.id === message.id) {
          own["mcp-protocol-version"] ??= reply.result?.protocolVersion;
          return reply;
        }
      }
      throw new Error("its reply held no MCP response");
    },
    async close() {
      if (!own["mcp-session-id"]) return;
      await call({ method: "DELETE", signal: AbortSignal.timeout(1000) }).catch(() => {});
    },
  };
  return transport;
}
"""

_CLIENT = r"""
import { createHash } from "node:crypto";

let lastId = 0;

function request(transport, method, params, signal) {
  const id = ++lastId;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const cancel = () => {
      const notice = { method: "notifications/cancelled", params: { requestId: id } };
      transport.send(notice).catch(() => {});
      reject(signal.reason);
    };
    signal?.addEventListener("abort", cancel);
    transport
      .send({ id, method, params }, signal)
      .then(({ result, error }) => (result ? resolve(result) : reject(new Error(error?.message))))
      .catch(reject)
      .finally(() => signal?.removeEventListener("abort", cancel));
  });
}

async function connect(server, signal) {
  const transport = (server.transport = server.url ? overHttp(server) : overStdio(server));
  const clientInfo = { name: "adk-exec", version: "1" };
  const hello = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo };
  const about = await request(transport, "initialize", hello, signal);
  await transport.send({ method: "notifications/initialized" }, signal);
  return about;
}

// A server can end, or forget its session, while pi is kept.
async function callTool(server, params, signal) {
  if (server.transport.isClosed)
    server.ready = connect(server, signal).catch((error) => {
      server.transport.isClosed = true;
      server.transport.close();
      throw error;
    });
  await server.ready;
  return request(server.transport, "tools/call", params, signal);
}

// Providers take up to 64 of these characters.
function nameOf(server, tool) {
  const name = `mcp__${server.name}__${tool.name}`;
  if (/^[\w-]{1,64}$/.test(name)) return name;
  const hash = createHash("sha256").update(name).digest("hex").slice(0, 8);
  return `${name.replace(/[^\w-]/g, "_").slice(0, 55)}_${hash}`;
}

function partOf(block) {
  if (block.type === "image") return { type: "image", data: block.data, mimeType: block.mimeType };
  const omitting = (key, value) => (key === "data" || key === "blob" ? "(left out)" : value);
  const text = block.text ?? block.resource?.text ?? JSON.stringify(block, omitting);
  return { type: "text", text };
}

const definition = (server, tool, instructions) => ({
  name: nameOf(server, tool),
  label: tool.name,
  description: tool.description || tool.name,
  parameters: { type: "object", properties: {}, ...tool.inputSchema },
  promptGuidelines: instructions ? [instructions] : [], // pi shows each distinct one once.
  async execute(_, input, signal) {
    const result = await callTool(server, { name: tool.name, arguments: input }, signal);
    const content = (result.content ?? []).map(partOf);
    if (!content.length && result.structuredContent)
      content.push({ type: "text", text: JSON.stringify(result.structuredContent) });
    if (result.isError) throw new Error(content.map(({ text }) => text).join("\n"));
    return { content, details: {} };
  },
});

async function toolsOf(server) {
  const signal = AbortSignal.timeout(config.startSeconds * 1000);
  const { capabilities, instructions } = await connect(server, signal);
  if (!capabilities?.tools) throw new Error("it has no tools, and pi is given nothing else");
  const tools = [];
  let cursor;
  do {
    const page = await request(server.transport, "tools/list", { cursor }, signal);
    tools.push(...page.tools.map((tool) => definition(server, tool, instructions)));
    cursor = page.nextCursor;
  } while (cursor);
  return tools;
}

export default (pi) => {
  const servers = structuredClone(config.servers);
  let starting;
  pi.on("session_start", async () => {
    // The older pi starts each session after its first twice.
    starting ??= servers.map(async (server) => {
      try {
        const tools = await toolsOf(server);
        for (const tool of tools) pi.registerTool(tool);
        const active = pi.getActiveTools();
        const withheld = tools.filter(({ name }) => !active.includes(name)).length;
        // The user may exclude some of a server's tools on purpose.
        if (withheld && (withheld === tools.length || server.name === config.lender))
          throw new Error(config.whyWithheld);
      } catch (error) {
        stop(`the MCP server '${server.name}' cannot be used: ${error.message}`);
      }
    });
    await Promise.all(starting);
  });
  pi.on("session_shutdown", async () => {
    await Promise.all(servers.map(({ transport }) => transport?.close()));
  });
};
"""

_WHY_WITHHELD = (
    "pi withholds its tools. Either a flag in extra_args, such as --tools, leaves them out, or "
    "this pi is too old for patterns in --tools; install @earendil-works/pi-coding-agent"
)


def tool_patterns(turn: Turn) -> list[str]:
    """For --tools. The older pi takes only whole names, and we know those of lent tools."""
    lent = [_prefix(SERVER_NAME) + tool.name for tool in turn.options.tools or ()]
    lent = [name for name in lent if "," not in name]  # What follows one would name another tool.
    return [*(f"{_prefix(server.name)}*" for server in _servers(turn)), *lent]


def is_lent(turn: Turn, tool: str) -> bool:
    theirs = tuple(_prefix(server.name) for server in turn.mcp_servers)
    is_ours = tool.startswith(_prefix(SERVER_NAME)) and not tool.startswith(theirs)
    return bool(turn.tool_server) and is_ours


def add_servers(arguments: Arguments, turn: Turn) -> None:
    if servers := _servers(turn):
        add_extension(
            arguments,
            turn,
            "mcp",
            _TRANSPORTS + _CLIENT,
            servers=[
                {"name": s.name, "command": s.command, "url": s.url, "headers": dict(s.headers)}
                for s in servers
            ],
            lender=SERVER_NAME,
            startSeconds=_START_SECONDS,
            whyWithheld=_WHY_WITHHELD,
        )


def _servers(turn: Turn) -> list[McpServer]:
    lent = [McpServer(SERVER_NAME, turn.tool_server)] if turn.tool_server else []
    return [*lent, *turn.mcp_servers]


def _prefix(server: str) -> str:
    return f"mcp__{server}__"
