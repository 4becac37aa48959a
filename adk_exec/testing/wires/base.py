"""What the wire formats have in common."""

from __future__ import annotations

import json
from typing import Any, Protocol

Json = dict[str, Any]

ENDINGS = ("token_limit", "content_filter", "broken_stream")


class Wire(Protocol):
    """One provider's HTTP API. Each module beside this one is a ``Wire``."""

    CONTEXT_FULL: Json
    """The reply with which this provider refuses a request that is too long."""

    def parse(self, body: Json) -> Json:
        """Reduce a request to what a script needs to choose its reply."""

    def render(self, reply: Json, body: Json) -> tuple[str, bytes]:
        """Return the content type and payload that answer ``body`` with ``reply``."""


def reply_texts(reply: Json) -> list[str]:
    """Return the text blocks of a reply, which come before its tool call if it has one."""
    if "structured" in reply:
        return [json.dumps(reply["structured"])]
    text = reply.get("text", [])
    return text if isinstance(text, list) else [str(text)]


def input_tokens(reply: Json) -> int:
    return int(reply.get("input_tokens", 100))


def is_broken(reply: Json) -> bool:
    return reply.get("ending") == "broken_stream"


def file_arguments(reply: Json, path_key: str) -> Json:
    """Return a read or write reply as the arguments of a file tool."""
    if "read" in reply:
        return {path_key: reply["read"]}
    return {path_key: reply["write"], "content": reply["content"]}


def event_stream(events: list[Json]) -> tuple[str, bytes]:
    """Encode server-sent events, each named after its ``type``."""
    stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
    return "text/event-stream", stream.encode()
