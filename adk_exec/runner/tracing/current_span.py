"""The span that the caller's functions find current while a run calls them."""

from __future__ import annotations

import weakref
from typing import Any

from opentelemetry.trace import INVALID_SPAN, NonRecordingSpan, Span, SpanContext

from ..resources import SessionResources


class CurrentSpan(NonRecordingSpan):
    """It stands for `target`: the attempt or the check under way, or else the run.

    A task keeps the context in which it began, and those that serve lent tools last as long as
    the CLI's process. With a fixed span, later turns' calls would land in the first turn's trace.
    """

    def __init__(self) -> None:
        super().__init__(INVALID_SPAN.get_span_context())
        self.target: Span = INVALID_SPAN

    def get_span_context(self) -> SpanContext:
        return self.target.get_span_context()

    def is_recording(self) -> bool:
        return self.target.is_recording()

    def set_attribute(self, *args: Any, **kwargs: Any) -> None:
        self.target.set_attribute(*args, **kwargs)

    def set_attributes(self, *args: Any, **kwargs: Any) -> None:
        self.target.set_attributes(*args, **kwargs)

    def add_event(self, *args: Any, **kwargs: Any) -> None:
        self.target.add_event(*args, **kwargs)

    def record_exception(self, *args: Any, **kwargs: Any) -> None:
        self.target.record_exception(*args, **kwargs)


_by_resources: weakref.WeakKeyDictionary[SessionResources, CurrentSpan] = (
    weakref.WeakKeyDictionary()
)


def current_span_of(resources: SessionResources) -> CurrentSpan:
    return _by_resources.setdefault(resources, CurrentSpan())
