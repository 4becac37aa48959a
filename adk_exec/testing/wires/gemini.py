"""The Gemini API's ``generateContent`` wire format, as the ``gemini`` CLI speaks it.

This API names the model and asks for streaming in the URL, not in the body:
pass each request through :func:`with_path` before :func:`parse` and :func:`render`.
"""

from __future__ import annotations

import json
import re

from .base import Json, file_arguments, input_tokens, is_broken, reply_texts

SHELL_TOOL = "run_shell_command"
CONTEXT_FULL: Json = {
    "status": 400,
    "message": "The input token count exceeds the maximum number of tokens allowed",
    "error": {"status": "INVALID_ARGUMENT"},
}
_FINISH_REASONS = {"token_limit": "MAX_TOKENS", "content_filter": "SAFETY"}
_PATH = re.compile(r"/models/([^?]+):(streamGenerateContent|generateContent)")


def with_path(path: str, body: Json) -> Json | None:
    """Return ``body`` plus ``model`` and ``stream``, or None if ``path`` is not this API's."""
    match = _PATH.search(path)
    if match is None:
        return None
    return {**body, "model": match[1], "stream": match[2] == "streamGenerateContent"}


def parse(body: Json) -> Json:
    """Reduce a request to what a script needs to choose its reply."""
    texts: list[str] = []
    results: list[str] = []
    for content in body.get("contents", []):
        if content.get("role") != "user":
            continue
        parts = content.get("parts", [])
        responses = [p["functionResponse"]["response"] for p in parts if "functionResponse" in p]
        if responses:  # Tool results travel in the user role too.
            results += [str(r.get("output", r.get("error", json.dumps(r)))) for r in responses]
        else:
            results = []
        texts += [p["text"] for p in parts if "text" in p]
    config = body.get("generationConfig", {})
    return {
        "user_text": "\n".join(texts),
        "tool_results": results,
        "tools": [
            declaration["name"]
            for tool in body.get("tools", [])
            for declaration in tool.get("functionDeclarations", [])
        ],
        "schema": config.get("responseJsonSchema") or config.get("responseSchema"),
        "model": body.get("model", ""),
    }


def render(reply: Json, body: Json) -> tuple[str, bytes]:
    """Return the content type and payload that answer ``body`` with ``reply``."""
    thoughts = [{"text": reply["reasoning"], "thought": True}] if "reasoning" in reply else []
    parts = [{"text": text} for text in reply_texts(reply)]
    parts += filter(None, [_tool_call(reply)])
    tokens = input_tokens(reply)
    usage = {"promptTokenCount": tokens, "candidatesTokenCount": 20, "totalTokenCount": tokens + 20}
    ending = {"usageMetadata": usage, "modelVersion": body["model"]}
    reason = _FINISH_REASONS.get(reply.get("ending", ""), "STOP")
    if not body["stream"]:
        whole = _response([*thoughts, *parts], finishReason=reason) | ending
        return "application/json", json.dumps(whole).encode()
    # A thought needs a chunk of its own: the CLI reads a chunk that opens with one as all thought.
    chunks = [_response([thought]) for thought in thoughts]
    last = _response(parts) if is_broken(reply) else _response(parts, finishReason=reason) | ending
    chunks.append(last)
    return "text/event-stream", "".join(f"data: {json.dumps(c)}\n\n" for c in chunks).encode()


def _response(parts: list[Json], **fields: str) -> Json:
    return {"candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, **fields}]}


def _tool_call(reply: Json) -> Json | None:
    if "shell" in reply:
        return _call(SHELL_TOOL, {"command": reply["shell"]})
    if "read" in reply:
        return _call("read_file", file_arguments(reply, "file_path"))
    if "write" in reply:
        return _call("write_file", file_arguments(reply, "file_path"))
    return _call(reply["tool"], reply.get("args", {})) if "tool" in reply else None


def _call(name: str, args: Json) -> Json:
    return {"functionCall": {"name": name, "args": args}}
