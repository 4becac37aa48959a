"""A CLI's activity as ADK events, which people can see and later models do not."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from typing import Any

from google.genai import types

from .. import events
from .._secrets import MaskedStream, Masker
from ..errors import shorten

_MOST_CHARACTERS = 20_000

_Shown = Iterator[tuple[types.Content, bool]]


class Activity:
    """ADK keeps parts that are marked as thoughts out of other agents' requests."""

    def __init__(self, masker: Masker, *, streams: bool) -> None:
        self._masker = masker
        self._text, self._reasoning = MaskedStream(masker), MaskedStream(masker)
        self._streams = streams
        self._calls: dict[str, types.FunctionCall] = {}
        self._progress = ""

    def shown(self, event: events.Event) -> _Shown:
        """The content for an event, and whether it is partial."""
        match event:
            case events.Text(text):
                yield from self._said(self._text.feed(text))
            case events.Reasoning(text):
                yield from self._said(self._reasoning.feed(text), thought=True)
            case events.ToolCall(id, name, given):
                yield from self.held_back()
                # Our own id, since some CLIs start counting again in each process.
                call = types.FunctionCall(
                    id=f"exec-{uuid.uuid4()}", name=self._tame(name), args=self._tame(given)
                )
                self._calls[id] = call
                said = [types.Part(text=self._masker.masked(self._progress), thought=True)]
                parts = [*said * bool(self._progress), types.Part(function_call=call, thought=True)]
                self._progress = ""
                yield _content("model", *parts), False
            case events.ToolResult(id, output, is_error) if id in self._calls:
                call = self._calls.pop(id)
                outcome = {"error" if is_error else "output": self._tame(output)}
                response = types.FunctionResponse(id=call.id, name=call.name, response=outcome)
                yield _content("user", types.Part(function_response=response, thought=True)), False

    def held_back(self) -> _Shown:
        """The end of a message, which looked as if a secret might begin there."""
        yield from self._said(self._reasoning.flush(), thought=True)
        yield from self._said(self._text.flush())

    def _said(self, masked: str, thought: bool | None = None) -> _Shown:
        self._progress = (self._progress + masked)[-_MOST_CHARACTERS:]
        if masked and self._streams:
            yield _content("model", types.Part(text=masked, thought=thought)), True

    def _tame(self, value: Any) -> Any:
        return _shortened(self._masker.masked_data(value))


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value]
    return shorten(value, _MOST_CHARACTERS) if isinstance(value, str) else value


def _content(role: str, *parts: types.Part) -> types.Content:
    return types.Content(role=role, parts=list(parts))
