"""Anthropic Messages wire format (``POST /v1/messages``), as ``claude`` speaks it."""

from __future__ import annotations

import json
import uuid
from typing import Any

from .base import Json, event_stream, file_arguments, input_tokens, is_broken, reply_texts

SHELL_TOOL = "Bash"
STRUCTURED_TOOL = "StructuredOutput"
CONTEXT_FULL: Json = {
    "status": 400,
    "message": "prompt is too long: 250000 tokens > 200000 maximum",
    "error": {"type": "invalid_request_error"},
}
_STOP_REASONS = {"token_limit": "max_tokens", "content_filter": "refusal"}


def parse(body: Json) -> Json:
    """Reduce a request to what a script needs to choose its reply."""
    user_text: list[str] = []
    tool_results: list[str] = []
    for message in body.get("messages", []):
        if message["role"] != "user":
            continue
        blocks = _blocks(message["content"])
        if any(map(_is_prompt, blocks)):
            tool_results = []
        else:
            tool_results += [
                "\n".join(_texts(block.get("content", "")))
                for block in blocks
                if block["type"] == "tool_result"
            ]
        user_text += _texts(blocks)
    tools = {tool["name"]: tool.get("input_schema") for tool in body.get("tools", [])}
    output_format = body.get("output_config", {}).get("format") or {}
    return {
        "user_text": "\n".join(user_text),
        "tool_results": tool_results,
        "tools": list(tools),
        "schema": tools.get(STRUCTURED_TOOL) or output_format.get("schema"),
        "model": body.get("model", ""),
    }


def render(reply: Json, body: Json) -> tuple[str, bytes]:
    """Return the content type and payload that answer ``body`` with ``reply``."""
    content = _content(reply, body)
    if "reasoning" in reply:
        content.insert(0, {"type": "thinking", "thinking": reply["reasoning"], "signature": "c2ln"})
    stop_reason = "tool_use" if content[-1]["type"] == "tool_use" else "end_turn"
    stop_reason = _STOP_REASONS.get(reply.get("ending", ""), stop_reason)
    message = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": body.get("model", ""),
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens(reply), "output_tokens": 20},
    }
    if not body.get("stream"):
        whole = json.dumps(message).encode()
        return "application/json", whole[: len(whole) // 2] if is_broken(reply) else whole

    opening: Json = {
        "content": [],
        "stop_reason": None,
        "usage": {"input_tokens": input_tokens(reply), "output_tokens": 0},
    }
    events: list[Json] = [{"type": "message_start", "message": message | opening}]
    for index, block in enumerate(content):
        empty, deltas = _split(block)
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    if is_broken(reply):
        return event_stream(events[:-1])
    closing = {"stop_reason": stop_reason, "stop_sequence": None}
    events.append({"type": "message_delta", "delta": closing, "usage": {"output_tokens": 20}})
    events.append({"type": "message_stop"})
    return event_stream(events)


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _texts(content: str | list[Json]) -> list[str]:
    return [block["text"] for block in _blocks(content) if block["type"] == "text"]


def _is_prompt(block: Json) -> bool:
    """Tell typed text from the reminders that the CLI sends beside tool results."""
    return block["type"] == "text" and not block["text"].startswith("<system-reminder>")


def _content(reply: Json, body: Json) -> list[Json]:
    if "structured" in reply and STRUCTURED_TOOL in parse(body)["tools"]:
        return [_tool_use(STRUCTURED_TOOL, reply["structured"])]
    texts = [{"type": "text", "text": text} for text in reply_texts(reply)]
    return [*texts, call] if (call := _call(reply)) else texts


def _call(reply: Json) -> Json | None:
    if "shell" in reply:
        return _tool_use(SHELL_TOOL, {"command": reply["shell"]})
    if "read" in reply:
        return _tool_use("Read", file_arguments(reply, "file_path"))
    if "write" in reply:
        return _tool_use("Write", file_arguments(reply, "file_path"))
    return _tool_use(reply["tool"], reply.get("args", {})) if "tool" in reply else None


def _tool_use(name: str, args: Any) -> Json:
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": args}


def _split(block: Json) -> tuple[Json, list[Json]]:
    """Return a block's empty form and the deltas that fill it."""
    if block["type"] == "tool_use":
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        return block | {"input": {}}, [delta]
    if block["type"] == "thinking":
        return block | {"thinking": "", "signature": ""}, [
            {"type": "thinking_delta", "thinking": block["thinking"]},
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    text, half = block["text"], len(block["text"]) // 2
    parts = [part for part in (text[:half], text[half:]) if part]
    return block | {"text": ""}, [{"type": "text_delta", "text": part} for part in parts]
