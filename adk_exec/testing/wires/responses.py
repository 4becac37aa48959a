"""OpenAI Responses wire format (``POST /v1/responses``), as ``codex`` speaks it.

Depending on the model, codex offers either plain function tools or "code mode": one
freeform ``exec`` tool that takes JavaScript and reaches the others as ``tools.<name>``.
Tools in a namespace are named ``<namespace>__<name>`` here, as they are in code mode.
"""

from __future__ import annotations

import json
import shlex
import uuid
from typing import Any

from .base import Json, event_stream, input_tokens, is_broken, reply_texts

SHELL_TOOL = "exec_command"
CODE_TOOL = "exec"
CONTEXT_FULL: Json = {
    "status": 400,
    "message": "Your input exceeds the context window of this model.",
    "error": {"code": "context_length_exceeded", "type": "invalid_request_error"},
}
_INCOMPLETE_REASONS = {"token_limit": "max_output_tokens", "content_filter": "content_filter"}


def parse(body: Json) -> Json:
    """Reduce a request to what a script needs to choose its reply."""
    user_text: list[str] = []
    tool_results: list[str] = []
    for item in _items(body):
        if item.get("role") == "user":
            user_text.append(_text(item["content"]))
            tool_results = []
        elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
            tool_results.append(_text(item["output"]))
    output_format = (body.get("text") or {}).get("format") or {}
    return {
        "user_text": "\n".join(user_text),
        "tool_results": tool_results,
        "tools": list(_tools(body)),
        "schema": output_format.get("schema"),
        "model": body.get("model", ""),
    }


def render(reply: Json, body: Json) -> tuple[str, bytes]:
    """Return the content type and payload that answer ``body`` with ``reply``."""
    texts = reply_texts(reply)
    output = _messages(texts)
    output += filter(None, [_tool_call(reply, body)])
    if "reasoning" in reply:
        summary = [{"type": "summary_text", "text": reply["reasoning"]}]
        output.insert(0, {"type": "reasoning", "id": _id("rs"), "summary": summary})
    head = {"id": _id("resp"), "object": "response", "model": body.get("model", "")}
    response = head | {"status": "completed", "output": output, "usage": _usage(reply)}
    if reason := _INCOMPLETE_REASONS.get(reply.get("ending", "")):
        response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    if not body.get("stream"):
        return "application/json", json.dumps(response).encode()

    events: list[Json] = [{"type": "response.created", "response": head}]
    for index, item in enumerate(output):
        is_message = item["type"] == "message"
        empty = item | {"content": []} if is_message else item
        events.append({"type": "response.output_item.added", "output_index": index, "item": empty})
        if is_message:
            text = "".join(part["text"] for part in item["content"])
            where = {"item_id": item["id"], "output_index": index, "content_index": 0}
            for part in filter(None, (text[: len(text) // 2], text[len(text) // 2 :])):
                events.append({"type": "response.output_text.delta", "delta": part} | where)
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    if not is_broken(reply):
        events.append({"type": f"response.{response['status']}", "response": response})
    return event_stream(events)


def _usage(reply: Json) -> Json:
    return {
        "input_tokens": input_tokens(reply),
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": 20,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": input_tokens(reply) + 20,
    }


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _items(body: Json) -> list[Json]:
    items = body.get("input", [])
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def _text(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)


def _tools(body: Json) -> dict[str, Json]:
    """Map each offered tool's flat name to the fields that address it in a call."""
    offered = list(body.get("tools") or [])
    for item in _items(body):
        if item.get("type") in ("additional_tools", "tool_search_output"):
            offered += item["tools"]
    tools: dict[str, Json] = {}
    for tool in offered:
        name = tool.get("name", tool["type"])
        if tool["type"] != "namespace":
            tools[name] = {"name": name}
            continue
        prefix = "" if name == "functions" else f"{name}__"
        for member in tool["tools"]:
            tools[prefix + member["name"]] = {"namespace": name, "name": member["name"]}
    return tools


def _tool_call(reply: Json, body: Json) -> Json | None:
    if "shell" in reply:
        return _shell(reply["shell"], body)
    if "read" in reply:  # codex has no file tools that take a path: it uses its shell.
        return _shell(f"cat {shlex.quote(reply['read'])}", body)
    if "write" in reply:
        content, path = shlex.quote(reply["content"]), shlex.quote(reply["write"])
        return _shell(f"printf %s {content} > {path}", body)
    return _call(reply["tool"], reply.get("args", {}), body) if "tool" in reply else None


def _messages(texts: list[str]) -> list[Json]:
    parts: list[Json] = [{"type": "output_text", "text": t, "annotations": []} for t in texts]
    message = {"type": "message", "id": _id("msg"), "role": "assistant", "content": parts}
    return [message] if parts else []


def _shell(command: str, body: Json) -> Json:
    return _call(SHELL_TOOL, {"cmd": command, "yield_time_ms": 30_000}, body)


def _call(name: str, args: Any, body: Json) -> Json:
    tools = _tools(body)
    if name not in tools and CODE_TOOL in tools:
        source = f"text(await tools.{name}({json.dumps(args)}));"
        call = {"type": "custom_tool_call", "id": _id("ctc"), "input": source} | tools[CODE_TOOL]
    else:
        call = {"type": "function_call", "id": _id("fc"), "arguments": json.dumps(args)}
        call |= tools.get(name, {"name": name})
    return call | {"call_id": _id("call")}
