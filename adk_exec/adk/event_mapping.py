"""A CLI's activity as ADK events, which people can see and later models do not."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from google.genai import types

from .. import events
from .._secrets import MaskedStream, Masker
from ..errors import shorten
from .questions import new_call_id

_MAX_CHARACTERS = 20_000
_CHECK_ID = "adk-exec check"

_Contents = Iterator[tuple[types.Content, bool]]


class EventMapper:
    """ADK keeps parts that are marked as thoughts out of other agents' requests."""

    def __init__(self, masker: Masker, *, streams: bool) -> None:
        self._masker = masker
        self._text, self._reasoning = MaskedStream(masker), MaskedStream(masker)
        self._streams = streams
        self._calls: dict[str, types.FunctionCall] = {}
        self._progress = ""

    def contents(self, event: events.Event) -> _Contents:
        """The content for an event, and whether it is partial."""
        match event:
            case events.Text(text):
                yield from self._text_contents(self._text.feed(text))
            case events.Reasoning(text):
                yield from self._text_contents(self._reasoning.feed(text), thought=True)
            # ADK's interfaces show a call as under way until its response comes.
            case events.CheckStarted(name):
                yield from self.contents(events.ToolCall(_CHECK_ID, "verify", {"check": name}))
            case events.CheckFinished(check):
                verdict = f"{'Passed' if check.passed else 'Failed'}.\n{check.output}".strip()
                yield from self.contents(events.ToolResult(_CHECK_ID, verdict, not check.passed))
            case events.ToolCall(id, name, arguments):
                yield from self.flush()
                # Our own id, since some CLIs start counting again in each process.
                call = types.FunctionCall(
                    id=new_call_id(),
                    name=self._mask_and_shorten(name),
                    args=self._mask_and_shorten(arguments),
                )
                self._calls[id] = call
                progress = [types.Part(text=self._masker.masked(self._progress), thought=True)]
                parts = [
                    *progress * bool(self._progress),
                    types.Part(function_call=call, thought=True),
                ]
                self._progress = ""
                yield _content("model", *parts), False
            case events.ToolResult(id, output, is_error) if id in self._calls:
                call = self._calls.pop(id)
                payload = {"error" if is_error else "output": self._mask_and_shorten(output)}
                response = types.FunctionResponse(id=call.id, name=call.name, response=payload)
                yield _content("user", types.Part(function_response=response, thought=True)), False

    @property
    def open_call_id(self) -> str | None:
        """The id of the call that has no result yet, if there is exactly one."""
        return next(iter(self._calls.values())).id if len(self._calls) == 1 else None

    def flush(self) -> _Contents:
        """The end of a message, which was held back because it might have begun a secret."""
        yield from self._text_contents(self._reasoning.flush(), thought=True)
        yield from self._text_contents(self._text.flush())

    def _text_contents(self, masked: str, thought: bool | None = None) -> _Contents:
        self._progress = (self._progress + masked)[-_MAX_CHARACTERS:]
        if masked and self._streams:
            yield _content("model", types.Part(text=masked, thought=thought)), True

    def _mask_and_shorten(self, value: Any) -> Any:
        return _shortened(self._masker.masked_data(value))


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value]
    return shorten(value, _MAX_CHARACTERS) if isinstance(value, str) else value


def _content(role: str, *parts: types.Part) -> types.Content:
    return types.Content(role=role, parts=list(parts))
