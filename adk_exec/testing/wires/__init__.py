"""The provider APIs that the scripted model speaks, chosen by a request's path."""

from __future__ import annotations

from . import anthropic, bedrock, chat, gemini, responses
from .base import ENDINGS as ENDINGS
from .base import Json as Json
from .base import Wire as Wire

_BY_PATH: dict[str, Wire] = {
    "/v1/messages": anthropic,
    "/v1/responses": responses,
    "/v1/chat/completions": chat,
}


def route(path: str, body: Json) -> tuple[Wire, Json] | None:
    """Return the wire that serves ``path``, and ``body`` in the form that this wire reads."""
    if gemini_body := gemini.with_path(path, body):
        return gemini, gemini_body
    if bedrock_body := bedrock.with_path(path, body):
        return bedrock, bedrock_body
    wire = _BY_PATH.get(path.partition("?")[0])
    return None if wire is None else (wire, body)
