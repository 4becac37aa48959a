"""What the wire formats have in common."""

from __future__ import annotations

import json
from typing import Any, Protocol

Json = dict[str, Any]


class Wire(Protocol):
    """One provider's HTTP API. Each module beside this one is a ``Wire``."""

    def parse(self, body: Json) -> Json:
        """Reduce a request to what a script needs to choose its reply."""

    def render(self, reply: Json, body: Json) -> tuple[str, bytes]:
        """Return the content type and payload that answer ``body`` with ``reply``."""


def reply_text(reply: Json) -> str:
    return json.dumps(reply["structured"]) if "structured" in reply else str(reply["text"])


def file_arguments(reply: Json, path_key: str) -> Json:
    """Return a read or write reply as the arguments of a file tool."""
    if "read" in reply:
        return {path_key: reply["read"]}
    return {path_key: reply["write"], "content": reply["content"]}


def event_stream(events: list[Json]) -> tuple[str, bytes]:
    """Encode server-sent events, each named after its ``type``."""
    stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
    return "text/event-stream", stream.encode()
