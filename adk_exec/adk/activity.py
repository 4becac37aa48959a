"""A CLI's activity as ADK events, which people can see and later models do not."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from google.genai import types

from .. import events
from ..errors import shorten

_MOST_CHARACTERS = 20_000
_SHORTEST_SECRET = 8


class Activity:
    """ADK keeps parts that are marked as thoughts out of other agents' requests."""

    def __init__(self, secrets: Iterable[str], *, streams: bool) -> None:
        self._secrets = sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len)[::-1]
        self._streams = streams
        self._calls: dict[str, types.FunctionCall] = {}
        self._progress = ""

    def shown(self, event: events.Event) -> Iterator[tuple[types.Content, bool]]:
        """The content for an event, and whether it is partial."""
        match event:
            case events.Text(text) | events.Reasoning(text):
                self._progress = (self._progress + text)[-_MOST_CHARACTERS:]
                if self._streams:
                    is_thought = isinstance(event, events.Reasoning) or None
                    yield (
                        _content("model", types.Part(text=self.masked(text), thought=is_thought)),
                        True,
                    )
            case events.ToolCall(id, name, given):
                # Our own id, since some CLIs start counting again in each process.
                call = types.FunctionCall(
                    id=f"exec-{uuid.uuid4()}", name=name, args=self._tame(given)
                )
                self._calls[id] = call
                said = [types.Part(text=self.masked(self._progress), thought=True)]
                parts = [*said * bool(self._progress), types.Part(function_call=call, thought=True)]
                self._progress = ""
                yield _content("model", *parts), False
            case events.ToolResult(id, output, is_error) if id in self._calls:
                call = self._calls.pop(id)
                outcome = {"error" if is_error else "output": self._tame(output)}
                response = types.FunctionResponse(id=call.id, name=call.name, response=outcome)
                yield _content("user", types.Part(function_response=response, thought=True)), False

    def masked(self, text: str) -> str:
        """Without the values of `env`, which a tool or a crash may print."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def _tame(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._tame(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._tame(item) for item in value]
        return shorten(self.masked(value), _MOST_CHARACTERS) if isinstance(value, str) else value


def _content(role: str, *parts: types.Part) -> types.Content:
    return types.Content(role=role, parts=list(parts))
