"""From one turn's records to events and an outcome. A parser never talks to the process."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

from ..errors import shorten
from ..events import Event, Started, Text, ToolCall, Unknown, UsageUpdate
from ..protocols.json_lines import Record
from ..usage import Charge, Usage
from .failures import provider_failure
from .turn import Report, Turn

_log = logging.getLogger("adk_exec.backends")
_UNKNOWN_SHAPE = (LookupError, TypeError, AttributeError, ValueError, OverflowError)


class Parser:
    def __init__(self, turn: Turn, name: str) -> None:
        self.turn, self.options, self.name = turn, turn.options, name
        self.report = Report(session_id=turn.session_id)
        self.is_plain = False
        """Whether stdout is the message itself, and not JSON lines."""
        self.pending_error = ""
        """An error event that may not be fatal, until the agent is seen to go on."""
        self.excuses_exit_code = False

    def translate(self, record: Record) -> Iterable[Event]:
        yield Unknown(record)

    def on_exit(self, exit_code: int | None, stderr: str) -> None:
        if self.pending_error and not self.report.has_ended and exit_code in (0, 1):
            self.report.fail(provider_failure(self.pending_error))

    def events(self, record: Record, translate: Callable[[Record], Iterable[Event]]) -> list[Event]:
        """Translate a record of any shape, and do what is the same for every CLI."""
        events: list[Event] = []
        try:
            for event in translate(record):
                events.append(event)
                if isinstance(event, Text | ToolCall):
                    self.pending_error = ""
                if isinstance(event, ToolCall):
                    self.report.called_a_tool, self.report.message = True, None
        except _UNKNOWN_SHAPE as error:
            # Either the CLI has changed its records, or the backend has a bug.
            where = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{shorten(repr(error))} at {Path(where.filename).name}:{where.lineno}"
            _log.warning("could not read a record from %s: %s", self.name, cause)
            events.append(Unknown(record))
        return events

    def started(self, session_id: str) -> Started:
        self.report.session_id = session_id
        return Started(session_id)

    def record_usage(self, *charges: Charge) -> UsageUpdate:
        self.report.charges = list(charges)
        return UsageUpdate(Usage(self.name, charges))
