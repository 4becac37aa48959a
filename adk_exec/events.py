"""What an agent does, in the same terms for every CLI."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import field
from typing import Any, ClassVar, Literal

from .frozen import frozen
from .results import Check, Result
from .usage import Usage

__all__ = [
    "CapacityRetry",
    "CheckFinished",
    "CheckStarted",
    "Emit",
    "Event",
    "Fallback",
    "Finished",
    "Notice",
    "RaceEvent",
    "RaceStatus",
    "Reasoning",
    "Started",
    "Text",
    "ToolCall",
    "ToolResult",
    "Unknown",
    "UsageUpdate",
]


@frozen
class Event:
    """The base of all events. `kind` is its `type` in JSON."""

    kind: ClassVar[str]
    run_id: str | None = field(default=None, kw_only=True, compare=False, repr=False)
    """The run that it belongs to. A race's own events have none."""

    def to_json(self) -> dict[str, Any]:
        """The event as `--events` prints it."""
        run = {"run_id": self.run_id} if self.run_id else {}
        return {"type": self.kind} | self._members() | run

    def _members(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "run_id"}
        return {k: v.to_json() if isinstance(v, Usage) else v for k, v in own.items()}


@frozen
class Started(Event):
    """The CLI has opened or resumed its own session."""

    kind = "started"
    session_id: str


@frozen
class Text(Event):
    """A piece of what the agent says. It is progress: the answer is in the result."""

    kind = "text"
    text: str


@frozen
class Reasoning(Event):
    """A piece of the model's thinking."""

    kind = "reasoning"
    text: str


@frozen
class ToolCall(Event):
    """The agent has called a tool."""

    kind = "tool_call"
    id: str
    name: str
    input: dict[str, Any]

    def __post_init__(self) -> None:
        """Whatever a CLI's record held, a listener gets the declared types."""
        given = self.input if isinstance(self.input, dict) else {"input": self.input}
        vars(self).update(id=str(self.id), name=str(self.name), input=given)


@frozen
class ToolResult(Event):
    """What the tool call with the same `id` gave."""

    kind = "tool_result"
    id: str
    output: str
    is_error: bool = False

    def __post_init__(self) -> None:
        vars(self).update(id=str(self.id), output=str(self.output))


@frozen
class UsageUpdate(Event):
    """What the invocation has used so far."""

    kind = "usage"
    usage: Usage


@frozen
class Notice(Event):
    """A diagnostic. Those that a person should see have the level "warning"."""

    kind = "notice"
    text: str
    level: str = "info"

    def __post_init__(self) -> None:
        vars(self).update(text=str(self.text))


@frozen
class CapacityRetry(Event):
    """The provider is overloaded, and a wait begins."""

    kind = "capacity_retry"
    retry: int
    delay_ms: int

    def _members(self) -> dict[str, Any]:
        return {"retry": self.retry, "delayMs": self.delay_ms, "reason": "model-capacity"}


@frozen
class Fallback(Event):
    """Another agent takes over. The events that follow are its own."""

    kind = "fallback"
    backend: str
    after: str
    """The kind of the failure."""
    session_lost: bool = False
    """Whether the first backend's session cannot go on, so the next turn must start a new one."""


@frozen
class CheckStarted(Event):
    """The agent has answered, and one of the caller's checks begins."""

    kind = "check_started"
    name: str


@frozen
class CheckFinished(Event):
    """The check that began last has passed or failed."""

    kind = "check_finished"
    check: Check

    def _members(self) -> dict[str, Any]:
        return vars(self.check)


@frozen
class Unknown(Event):
    """A record of the CLI's that this version does not know."""

    kind = "unknown"
    record: dict[str, Any]


@frozen
class Finished(Event):
    """The last event of a run that succeeded."""

    kind = "result"
    result: Result

    def _members(self) -> dict[str, Any]:
        return self.result.to_json()


@frozen
class RaceEvent(Event):
    """An event of one runner in a race."""

    kind = "race_event"
    runner: str
    event: Event

    def _members(self) -> dict[str, Any]:
        return {"runner": self.runner, "event": self.event.to_json()}


@frozen
class RaceStatus(Event):
    """A runner in a race has started, ended or won."""

    kind = "race_status"
    runner: str
    state: Literal["running", "passed", "failed", "cancelled", "won"]
    error: str | None = None
    """Why it failed."""


Emit = Callable[[Event], Awaitable[None]]
