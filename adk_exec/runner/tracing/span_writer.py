"""Starting and ending one run's spans, so that no secret gets in and no failure gets out."""

from __future__ import annotations

import contextlib
import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode, Tracer

from ... import settings
from ..._secrets import Masker
from ...errors import shorten

Attributes = Mapping[str, str | int | float | None]

# The conventions' name, then the older one, which ADK reads.
_OPT_INS = (
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
)
_NAME_CHARACTERS = 100
_VALUE_CHARACTERS = 1000
_TEXT_CHARACTERS = 10_000
_JSON_CHARACTERS = 60_000

_log = logging.getLogger("adk_exec")


class SpanWriter:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._secrets: set[str] = set()
        self._masker = Masker((), settings.environment())
        self._has_warned = False
        # This process's variables, and not a job's, as the exporter is this process's too.
        given = (os.environ.get(name, "").strip().upper() for name in _OPT_INS)
        self._has_content = next(filter(None, given), "") in ("SPAN_ONLY", "SPAN_AND_EVENT")

    def mask(self, secrets: Iterable[str]) -> None:
        if new := set(secrets) - self._secrets:
            self._secrets |= new
            self._masker = Masker(self._secrets, settings.environment())

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """The SDK passes on what a sampler or a span processor raises."""
        try:
            yield
        except Exception as error:
            if not self._has_warned:
                _log.warning("the run's trace is incomplete: %s", self._text(repr(error)))
            self._has_warned = True

    def start(self, name: str, parent: Span, attributes: Attributes) -> Span:
        with self.guarded():
            return self._tracer.start_span(
                self._text(name, _NAME_CHARACTERS),
                trace.set_span_in_context(parent),
                attributes=self._cleaned(attributes),
            )
        return trace.NonRecordingSpan(parent.get_span_context())

    def set(self, span: Span, attributes: Attributes) -> None:
        """An attribute whose value is None is left out."""
        with self.guarded():
            span.set_attributes(self._cleaned(attributes))

    def set_content(self, span: Span, name: str, content: Any) -> None:
        """Only by opt-in. Text stays text, and other data becomes JSON."""
        if not (self._has_content and content and span.is_recording()):
            return
        with self.guarded():
            is_text = isinstance(content, str)
            span.set_attribute(
                name, self._text(content, _TEXT_CHARACTERS) if is_text else self._json(content)
            )

    def end(self, span: Span, error_type: str | None = None, message: str | None = None) -> None:
        """The message counts as content, since it may quote the agent, a tool or the input."""
        with self.guarded():
            if error_type:
                span.set_attribute("error.type", error_type)
                shown = self._text(message) if self._has_content and message else None
                span.set_status(StatusCode.ERROR, shown)
        with self.guarded():
            span.end()

    def _cleaned(self, attributes: Attributes) -> dict[str, str | int | float]:
        return {
            name: self._text(value) if isinstance(value, str) else value
            for name, value in attributes.items()
            if value is not None
        }

    def _text(self, text: str, most: int = _VALUE_CHARACTERS) -> str:
        """Masked before it is cut. A lone surrogate would make an exporter drop its whole batch."""
        return shorten(self._masker.masked(text), most).encode(errors="replace").decode()

    def _json(self, data: Any) -> str:
        """It stays valid JSON, however much is cut."""
        text = json.dumps(self._data(data), ensure_ascii=False)
        if isinstance(data, dict) and len(text) > _JSON_CHARACTERS:
            return json.dumps({"value": shorten(text, _TEXT_CHARACTERS)}, ensure_ascii=False)
        return text

    def _data(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {self._text(str(key)): self._data(item) for key, item in data.items()}
        if isinstance(data, list | tuple):
            return [self._data(item) for item in data]
        if data is None or isinstance(data, int | float):
            return data
        return self._text(str(data), _TEXT_CHARACTERS)
