"""A run's attempts so far, and what the agents did in them."""

from __future__ import annotations

import dataclasses
from collections import deque
from pathlib import Path
from typing import Any

from ..contract import strict_json
from ..errors import shorten
from ..events import Event, Text, ToolCall, ToolResult, UsageUpdate
from ..frozen import frozen
from ..results import Attempt, Denial, Result
from ..usage import Billed, Usage
from .checkpoint import Checkpoint
from .execution import Execution

_MOST_CALLS = 60


@frozen
class Answer:
    output: Any = None
    output_json: str | None = None
    file: Path | None = None


class AttemptLog:
    def __init__(self, run_id: str, earlier: Checkpoint) -> None:
        self._run_id, self._earlier_charges = run_id, earlier.charges
        self.attempts: list[Attempt] = []
        self.tool_calls = earlier.tool_calls
        self.current: Usage | None = None
        """What the attempt under way has used so far."""
        self._billed: list[Billed] = []
        self._denials: list[Denial] = []
        self._recent_calls: deque[tuple[str, dict[str, str]]] = deque(maxlen=_MOST_CALLS)
        self._last_text = ""

    def add_event(self, event: Event) -> None:
        match event:
            case UsageUpdate(usage):
                self.current = usage
            case Text(text):
                self._last_text = (self._last_text + text)[-2000:]
            case ToolCall(id, name, given):
                self.tool_calls += 1
                self._recent_calls.append((id, {"tool": name, "input": shorten(str(given), 400)}))
            case ToolResult(id, output, is_error):
                entry = next(
                    (entry for call, entry in reversed(self._recent_calls) if call == id), {}
                )
                entry["error" if is_error else "output"] = shorten(output, 200)

    def work_done(self) -> str:
        """As JSON, for an agent that takes over."""
        calls = [entry for _, entry in self._recent_calls]
        done = {"earlier_calls_left_out": self.tool_calls - len(calls), "tool_calls": calls}
        return strict_json.dump(done | {"last_words": self._last_text}, indent=1)

    def usage(self, agent: str) -> Usage:
        parts = [*(attempt.usage for attempt in self.attempts), *filter(None, [self.current])]
        charges = tuple(charge for part in parts for charge in part.charges)
        return Usage(
            agent, self._earlier_charges + charges, () if self.current else tuple(self._billed)
        )

    def fail_last_attempt(self, kind: str) -> tuple[Attempt, ...]:
        self.attempts[-1] = dataclasses.replace(self.attempts[-1], failure=kind)
        return tuple(self.attempts)

    def add_attempt(
        self, attempt: Attempt, switched_because: str | None, execution: Execution, answer: Answer
    ) -> Result:
        """Record a finished attempt, and give the result as it now stands."""
        report = execution.report
        self.attempts.append(attempt)
        self.current = None
        self._denials += report.denials
        if execution.was_started:
            self._billed.append(
                Billed(attempt.route, attempt.usage, attempt.reason, switched_because)
            )
        return Result(
            output=answer.output,
            output_json=answer.output_json,
            output_file=answer.file,
            final_message=report.message or "",
            exit_code=execution.exit_code,
            stdout=execution.stdout,
            stderr=execution.stderr,
            usage=self.usage(attempt.backend),
            session_id=report.session_id,
            attempts=tuple(self.attempts),
            denials=tuple(self._denials),
            backend=attempt.backend,
            run_id=self._run_id,
        )
