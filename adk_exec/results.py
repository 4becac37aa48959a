"""What a run gives back."""

from __future__ import annotations

import json
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal

from .changes import Changes as Changes
from .frozen import frozen
from .usage import Usage

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    OutputT = TypeVar("OutputT", covariant=True, default=Any)
else:  # A default needs Python 3.13, and only type checkers look at it.
    from typing import TypeVar

    OutputT = TypeVar("OutputT", covariant=True)

Reason = Literal[
    "start",
    "repair",
    "capacity",
    "billing",
    "fallback",
    "restart",
    "schema",
    "fix",
    "steer",
    "prompt",
]


@frozen
class Denial:
    """A tool call that the permissions refused."""

    tool: str
    detail: str = ""

    def __post_init__(self) -> None:
        vars(self).update(tool=str(self.tool), detail=str(self.detail))  # A CLI's own values.


@frozen
class Attempt:
    """One execution of the agent."""

    backend: str
    reason: Reason
    """Why it was made, such as "start", "repair", "fix" or "fallback"."""
    route: str
    """Who paid. It is "native" unless a billing policy chose."""
    exit_code: int | None
    session_id: str | None
    usage: Usage
    seconds: float
    failure: str | None = None
    """The `kind` of its error."""


@frozen
class Check:
    """How one of the caller's checks went."""

    name: str
    """Its command line, or its function's name."""
    passed: bool
    output: str = field(default="", repr=False)
    """The end of what a command printed, or the reason that a function gave."""
    exit_code: int | None = None
    seconds: float = 0.0

    @property
    def summary(self) -> str:
        """One line for a log."""
        return f"{'passed' if self.passed else 'FAILED'}: {self.name} ({self.seconds:.1f} s)"


@frozen
class Result(Generic[OutputT]):
    """A finished run or, on a RunError, as much of one as there was.

    `Result[Review]` has a `Review` as its output, and a bare `Result` has `Any`.
    """

    output: OutputT
    """The validated answer of a typed run; an instance of the schema, if that is a type."""
    output_json: str | None
    """The same answer as it stands in output.json, digit for digit."""
    final_message: str
    """The last thing that the agent said, which is the answer of a run in text mode."""
    exit_code: int | None
    """The agent's own, or None if it did not end by itself."""
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)
    usage: Usage
    """The tokens and the cost of this run alone, with all its attempts."""
    session_id: str | None
    """The CLI's own id for the conversation, which `resume` takes."""
    attempts: tuple[Attempt, ...]
    denials: tuple[Denial, ...]
    """The tool calls that the permissions refused."""
    backend: str
    """Who answered: a backend's name, or "exec" for a literal command."""
    output_file: Path | None = None
    """Where the validated answer was left."""
    changes: Changes | None = None
    """What the run did to the files, if it was tracked or had a worktree or a workspace."""
    checks: tuple[Check, ...] = ()
    """The last round of the checks in `verify`."""
    run_id: str | None = field(default=None, compare=False)
    """Its name for `adk-exec history`. A race gives its winner's."""

    def to_json(self) -> dict[str, Any]:
        """Plain data, without the captured streams."""
        return {
            "run_id": self.run_id,
            "backend": self.backend,
            "output": None if self.output_json is None else json.loads(self.output_json),
            "final_message": self.final_message,
            "exit_code": self.exit_code,
            "session_id": self.session_id,
            "attempts": len(self.attempts),
            "denials": [vars(denial) for denial in self.denials],
            "usage": self.usage.to_json(),
            "changes": vars(self.changes) if self.changes else None,
        } | ({"checks": [vars(check).copy() for check in self.checks]} if self.checks else {})
