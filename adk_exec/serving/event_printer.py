"""ADK's events as lines for a person: answers on stdout, and the rest on stderr."""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Any

from google.adk.events import Event
from google.genai import types

from ..adk.messages import text_of
from ..errors import shorten

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_DIM, _RED = "2", "31"
_MAX_LINE_LENGTH = 160


class EventPrinter:
    def __init__(self) -> None:
        self._has_colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
        # Held back, because the exception that usually follows an error event says the same.
        self._pending_error: str | None = None

    def show(self, event: Event) -> None:
        if event.error_code:
            self._pending_error = f"{event.author}: {event.error_message or event.error_code}"
            return
        if event.partial:
            return
        if text := text_of(event.content):
            self._answer(event.author, text)
        elif event.output is not None and not event.get_function_responses():
            self._answer(event.node_name or event.author, _as_text(event.output))
        for part in (event.content and event.content.parts) or ():
            if line := _activity_line(part):
                self.note(f"  {shorten(' '.join(line.split()), _MAX_LINE_LENGTH)}")

    def note(self, text: str, style: str = _DIM) -> None:
        text = _CONTROL.sub("", text)  # What a tool prints must not control the terminal.
        print(f"\x1b[{style}m{text}\x1b[0m" if self._has_colour else text, file=sys.stderr)

    def failure(self, cause: str) -> None:
        self._pending_error = cause

    def end_turn(self) -> None:
        if self._pending_error:
            self.note(f"Failed: {self._pending_error}", _RED)
        self._pending_error = None

    def _answer(self, author: str, text: str) -> None:
        self.end_turn()
        print(_CONTROL.sub("", f"[{author}] {text}"), flush=True)


def _activity_line(part: types.Part) -> str | None:
    if call := part.function_call:
        return f"→ {call.name} {_summary(call.args)}"
    if response := part.function_response:
        has_failed = "error" in (response.response or {})
        return f"← {'error: ' * has_failed}{_summary(response.response)}"
    return part.text if part.thought else None


def _summary(values: dict[str, Any] | None) -> str:
    return _as_text(next(iter(values.values())) if len(values) == 1 else values) if values else ""


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
