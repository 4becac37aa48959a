"""The plugin through which `opencode acp` asks before a tool call.

Its own questions cannot serve. It asks nothing about a line such as `> file`, a subagent's own
rules win over ours, and one refusal also refuses every other call that is waiting.
"""

from __future__ import annotations

import json
from typing import Any

from ...files import write_atomically
from ...protocols.json_lines import Record, dict_at
from ..turn import Turn
from . import equipment, permissions

LOADED = "_adk-exec/loaded"
"""The notification without which we must not prompt, since nothing would be asked."""
STARTING = "_adk-exec/starting"
"""The notification that comes before each tool call."""

_SOURCE = r"""
import { createInterface } from "node:readline"
import { isAbsolute, join } from "node:path"
import { randomUUID } from "node:crypto"

const waiting = new Map()
let lines

function send(message) {
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n")
}

function ask(params) {
  // Not sooner: opencode must be reading stdin by now, or it would lose what comes first.
  lines ??= createInterface({ input: process.stdin }).on("line", (line) => {
    try {
      const { id, result } = JSON.parse(line)
      waiting.get(id)?.(result?.outcome?.optionId)
      waiting.delete(id)
    } catch {}
  })
  const id = randomUUID()
  const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, kind }))
  return new Promise((resolve) => {
    waiting.set(id, resolve)
    send({ id, method: "session/request_permission", params: { ...params, options } })
  })
}

function pathsOf(tool, args) {
  if (tool !== "apply_patch") return [String(args.filePath)]
  const header = /^\*\*\* (?:Add File|Update File|Delete File|Move to):(.*)$/s
  return String(args.patchText).split("\n").flatMap((line) => header.exec(line)?.[1].trim() ?? [])
}

async function server({ directory }) {
  if (SETTINGS.loaded) send({ method: SETTINGS.loaded })
  return {
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (SETTINGS.starting) send({ method: SETTINGS.starting, params: { sessionID, callID } })
      const isServed = SETTINGS.prefixes.some((prefix) => tool.startsWith(prefix))
      const kind = SETTINGS.kinds[tool] ?? (isServed && !SETTINGS.lent.includes(tool) && "other")
      if (!kind) return
      const paths = kind === "edit" ? pathsOf(tool, args) : []
      const locations = paths.map((p) => ({ path: isAbsolute(p) ? p : join(directory, p) }))
      const toolCall = { toolCallId: callID, name: tool, kind, rawInput: args, locations }
      const answer = await ask({ sessionId: sessionID, toolCall, _meta: { from: "adk-exec" } })
      if (answer === "allow_once") return
      // The turn is being cancelled. An error that came first would lead to another request.
      if (!answer) await new Promise((resolve) => setTimeout(resolve, 5000))
      throw new Error(SETTINGS.refusal)
    },
  }
}

export default { id: "adk-exec", server }
"""


def is_needed(turn: Turn) -> bool:
    return any(_asked_about(turn))


def settings(turn: Turn, *, notifies: bool = True) -> dict[str, Any]:
    """Write the plugin, and give the config that loads it."""
    kinds, prefixes = _asked_about(turn)
    given = {
        "kinds": kinds,
        "prefixes": prefixes,
        "lent": equipment.lent_names(turn),
        "loaded": notifies and LOADED,
        "starting": notifies and STARTING,
        "refusal": f"{permissions.REJECTED} to use this tool call.",
    }
    path = turn.scratch / "approvals.mjs"
    write_atomically(path, f"const SETTINGS = {json.dumps(given)}\n{_SOURCE}".encode(), 0o600)
    return {"plugin": [path.as_uri()], **permissions.OUTLASTS_REFUSALS}


def call_in(request: Record) -> Record:
    """The tool call, if this request for permission is the plugin's."""
    is_ours = dict_at(request, "_meta").get("from") == "adk-exec"
    return dict_at(request, "toolCall") if is_ours else {}


def _asked_about(turn: Turn) -> tuple[dict[str, str], list[str]]:
    """Its own tools with their kinds, and how the names of the servers' tools begin."""
    if turn.allow == "none" or not turn.options.on_permission:
        asks = turn.allow == "edit" and turn.options.allowed_commands
        return {"bash": "execute"} if asks else {}, []
    kinds = {"bash": "execute"} | dict.fromkeys(("edit", "write", "apply_patch"), "edit")
    return {} if turn.allow == "read-only" else kinds, [f"{s.name}_" for s in turn.mcp_servers]
