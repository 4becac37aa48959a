"""The OpenAI chat completions wire format, as opencode, pi, copilot and qwen speak it."""

from __future__ import annotations

import json
import uuid

from .base import Json, file_arguments, input_tokens, is_broken, reply_texts

SHELL_TOOL = "bash"
CONTEXT_FULL: Json = {
    "status": 400,
    "message": "This model's maximum context length is 8192 tokens.",
    "error": {"code": "context_length_exceeded", "type": "invalid_request_error"},
}
_FINISH_REASONS = {"token_limit": "length", "content_filter": "content_filter"}


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def _functions(body: Json) -> dict[str, Json]:
    described = (tool.get("function") or tool["custom"] for tool in body.get("tools", []))
    return {function["name"]: function for function in described}


def _call(reply: Json, body: Json) -> tuple[str, Json] | None:
    """Return the name and arguments of the tool that ``reply`` calls, if it calls one."""
    offered = _functions(body)
    is_qwen, is_copilot = "read_file" in offered, "view" in offered
    if "shell" in reply:
        described = {"description": "Run the command"} if is_copilot else {}
        name = "run_shell_command" if is_qwen else SHELL_TOOL
        return name, {"command": reply["shell"], **described}
    if is_copilot and "read" in reply:
        return "view", {"path": reply["read"]}
    if is_copilot and "write" in reply:
        return "create", {"path": reply["write"], "file_text": reply["content"]}
    for verb in ("read", "write"):
        if verb in reply and is_qwen:
            return f"{verb}_file", file_arguments(reply, "file_path")
        if verb in reply:
            keys = offered.get(verb, {}).get("parameters", {}).get("properties", {})
            return verb, file_arguments(reply, "filePath" if "filePath" in keys else "path")
    return (reply["tool"], reply.get("args", {})) if "tool" in reply else None


def parse(body: Json) -> Json:
    """Reduce a request to what a script needs to choose its reply."""
    texts: list[str] = []
    results: list[str] = []
    for message in body.get("messages", []):
        if message["role"] == "user":
            texts.append(_text(message.get("content")))
            results = []
        elif message["role"] == "tool":
            results.append(_text(message.get("content")))
    functions = _functions(body)
    schema = (body.get("response_format") or {}).get("json_schema", {}).get("schema")
    return {
        "user_text": "\n".join(texts),
        "tool_results": results,
        "tools": list(functions),
        # opencode's server API asks for a schema through a tool of this name.
        "schema": schema or functions.get("StructuredOutput", {}).get("parameters"),
        "model": body.get("model", ""),
    }


def render(reply: Json, body: Json) -> tuple[str, bytes]:
    """Return the content type and payload that answer ``body`` with ``reply``."""
    call = _call(reply, body)
    texts, tokens = reply_texts(reply), input_tokens(reply)
    message: Json = {"role": "assistant", "content": "".join(texts) if texts else None}
    usage = {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20}
    thinking = {"reasoning_content": reply["reasoning"]} if "reasoning" in reply else {}
    finish = "stop"
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        call_id = f"call_{uuid.uuid4().hex[:12]}"
        message["tool_calls"] = [
            {"index": 0, "id": call_id, "type": "function", "function": function}
        ]
        finish = "tool_calls"
    finish = _FINISH_REASONS.get(reply.get("ending", ""), finish)
    head = {"id": "chatcmpl-scripted", "created": 0, "model": body.get("model", "")}
    if not body.get("stream"):
        choice = {"index": 0, "message": message | thinking, "finish_reason": finish}
        whole = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
        return "application/json", json.dumps(whole).encode()
    deltas = [{"role": "assistant"} | thinking, message] if thinking else [message]
    chunks: list[Json] = [
        *({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]
    events = [json.dumps({**head, "object": "chat.completion.chunk", **c}) for c in chunks]
    events = events[:-2] if is_broken(reply) else [*events, "[DONE]"]
    return "text/event-stream", "".join(f"data: {e}\n\n" for e in events).encode()
