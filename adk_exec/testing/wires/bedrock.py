"""Amazon Bedrock's wrapping of the Anthropic wire (``POST /model/<id>/invoke…``)."""

from __future__ import annotations

import base64
import json
import re
import struct
import zlib
from urllib.parse import unquote

from . import anthropic
from .base import Json

_PATH = re.compile(r"/model/([^/]+)/invoke(-with-response-stream)?")
_STRING = b"\x07"
_HEADERS = b"".join(
    bytes([len(name)]) + name + _STRING + struct.pack(">H", len(value)) + value
    for name, value in [(b":message-type", b"event"), (b":event-type", b"chunk")]
)

CONTEXT_FULL = anthropic.CONTEXT_FULL
parse = anthropic.parse


def with_path(path: str, body: Json) -> Json | None:
    """Return ``body`` with what the path says, or None if the path is not Bedrock's."""
    match = _PATH.fullmatch(path)
    return match and body | {"model": unquote(match[1]), "stream": bool(match[2])}


def render(reply: Json, body: Json) -> tuple[str, bytes]:
    """Return the content type and payload that answer ``body`` with ``reply``."""
    content_type, payload = anthropic.render(reply, body)
    if not body["stream"]:
        return content_type, payload
    events = re.findall(rb"^data: (.*)$", payload, re.MULTILINE)
    return "application/vnd.amazon.eventstream", b"".join(map(_frame, events))


def _frame(event: bytes) -> bytes:
    content = _HEADERS + json.dumps({"bytes": base64.b64encode(event).decode()}).encode()
    lengths = struct.pack(">II", len(content) + 16, len(_HEADERS))  # Two lengths and two sums.
    return _with_checksum(_with_checksum(lengths) + content)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
