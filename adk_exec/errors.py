"""Everything that adk-exec raises.

ExecError
├── ConfigError              nothing was started
│   ├── SchemaError
│   ├── InputError
│   └── RunDirError
├── DatabaseError            the jobs' database, or its worker, cannot be reached
├── ChangesError             changes cannot be applied, reverted or discarded
│   └── ConflictError
└── RunError                 the run failed; `kind` says how
    ├── ProgramNotFoundError
    ├── CrashError
    │   ├── ContextLimitError
    │   ├── TruncatedError
    │   └── RefusalError
    ├── AuthError
    ├── QuotaError
    │   └── BillingError
    ├── CapacityError
    ├── RunTimeoutError
    ├── RunInterruptedError
    ├── LimitError
    ├── RaceError
    ├── BudgetError
    ├── VerificationError
    └── InvalidOutputError
        └── NoAnswerError
            └── PermissionDeniedError
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from .results import Changes, Check, Result

__all__ = [
    "AuthError",
    "BillingError",
    "BudgetError",
    "CapacityError",
    "ChangesError",
    "ConfigError",
    "ConflictError",
    "ContextLimitError",
    "CrashError",
    "DatabaseError",
    "ExecError",
    "InputError",
    "InvalidOutputError",
    "LimitError",
    "NoAnswerError",
    "PermissionDeniedError",
    "ProgramNotFoundError",
    "QuotaError",
    "RaceError",
    "RefusalError",
    "RunDirError",
    "RunError",
    "RunInterruptedError",
    "RunTimeoutError",
    "SchemaError",
    "TruncatedError",
    "VerificationError",
    "escaped",
    "exit_code_for",
    "shorten",
    "unknown",
]

_STDERR_CHARACTERS = 4000
_MOST_CHOICES = 15
_EXIT_CODES = {"billing": 78, "timeout": 124, "not_found": 127}


class ExecError(Exception):
    """The root of the tree."""

    kind: ClassVar[str] = "error"
    run_id: str | None = None
    """The run that failed, for `adk-exec history`. None if the error came before there was one."""


class ConfigError(ExecError, ValueError):
    """An option, a setting or a file must be changed before anything can start."""

    kind = "config"


class SchemaError(ConfigError):
    """A schema is not usable JSON Schema."""

    kind = "schema"


class InputError(ConfigError):
    """The input is missing, is not strict JSON, or does not fit its schema."""

    kind = "input"


class RunDirError(ConfigError):
    """The run directory is missing, or cannot hold the contract's files."""

    kind = "run_dir"


class DatabaseError(ExecError):
    """The database that holds the jobs, or the worker for it, cannot be reached."""

    kind = "database"


class ChangesError(ExecError):
    """Changes cannot be found, applied, reverted or discarded."""

    kind = "changes"


class ConflictError(ChangesError):
    """The user's own edits conflict with the changes, in `files`. No file was changed."""

    kind = "conflict"

    def __init__(self, message: str, files: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.files = files


class RunError(ExecError):
    """A run failed. `result` holds what there was by then, a valid answer included."""

    kind = "failed"
    session_lost: bool = False
    """True if the CLI's conversation cannot go on, so that the next turn needs a new one."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result

    @property
    def exit_code(self) -> int | None:
        """The agent's own, 128+n after signal n, or None if it did not end by itself."""
        return self.result.exit_code if self.result else None

    @property
    def stderr(self) -> str:
        """The end of the agent's stderr."""
        return self.result.stderr[-_STDERR_CHARACTERS:] if self.result else ""

    @property
    def session_id(self) -> str | None:
        return self.result.session_id if self.result else None


class ProgramNotFoundError(RunError):
    """The agent's program is not installed, or cannot be executed."""

    kind = "not_found"


class CrashError(RunError):
    """The agent exited with an error, died, or left its turn unfinished."""

    kind = "crash"


class ContextLimitError(CrashError):
    """The prompt, or the conversation with it, is too long for the model."""

    kind = "context_limit"


class TruncatedError(CrashError):
    """The model's last message stops short, at its token limit or where its stream broke."""

    kind = "truncated"


class RefusalError(CrashError):
    """A hook, a filter or the CLI itself stopped the turn, or dealt with it without the model."""

    kind = "refusal"


class AuthError(RunError):
    """The provider rejected the credentials, or there were none."""

    kind = "auth"


class QuotaError(RunError):
    """A usage or rate limit of the account was reached."""

    kind = "quota"


class BillingError(QuotaError):
    """The subscription cannot serve the run, and no paid route may or can take over."""

    kind = "billing"


class CapacityError(RunError):
    """The provider is overloaded."""

    kind = "capacity"


class RunTimeoutError(RunError):
    """The deadline passed. Not a TimeoutError: ADK replaces those and loses their text."""

    kind = "timeout"


class RunInterruptedError(RunError):
    """The caller interrupted the turn. `result` has the usage that is known."""

    kind = "interrupted"


class LimitError(RunError):
    """The agent's output passed one of the size limits."""

    kind = "limit"


class BudgetError(RunError):
    """The run passed `max_cost`, `max_tokens` or `max_tool_calls`."""

    kind = "budget"


class VerificationError(RunError):
    """The agent answered, but its work did not pass the checks. `result` has the answer."""

    kind = "verification"

    @property
    def checks(self) -> tuple[Check, ...]:
        """The last round, with the checks that passed too."""
        return self.result.checks if self.result else ()

    @property
    def changes(self) -> Changes | None:
        return self.result.changes if self.result else None


class InvalidOutputError(RunError):
    """The answer is not strict JSON, or does not fit the output schema."""

    kind = "invalid_output"


class NoAnswerError(InvalidOutputError):
    """The agent ended normally without answering."""

    kind = "no_answer"


class PermissionDeniedError(NoAnswerError):
    """The agent gave no answer after one of its tool calls was denied."""

    kind = "permission"


class RaceError(RunError):
    """A race has no winner. `result` has the usage of all its runners, whose work is kept."""

    kind = "race"

    def __init__(
        self,
        message: str,
        result: Result | None = None,
        errors: Mapping[str, ExecError] | None = None,
        passed: Mapping[str, Result] | None = None,
    ) -> None:
        super().__init__(message, result)
        self.errors = dict(errors or {})
        """The error of each runner that failed, by its name."""
        self.passed = dict(passed or {})
        """If the judge failed, the results that it was to choose from."""


def exit_code_for(error: Exception) -> int:
    """The exit code of a command that fails with this error."""
    if isinstance(error, RaceError):
        codes = set(map(exit_code_for, error.errors.values()))
        return codes.pop() if len(codes) == 1 and not error.passed else 1
    if isinstance(error, RunError):
        return _EXIT_CODES.get(error.kind) or error.exit_code or 1
    return 2 if isinstance(error, ConfigError) else 1


def shorten(text: str, most: int = 300) -> str:
    """Keep both ends of a long value, for a message."""
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"


def escaped(text: str, allowed: str = "") -> str:
    """Spell out each character that could send a command to a terminal, or hide a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in allowed else repr(c)[1:-1] for c in text)


def unknown(
    what: str, name: str, known: Iterable[str], other_names: Mapping[str, str] | None = None
) -> str:
    """The message for an unknown name, with the nearest names or else a few choices.

    `other_names` maps what a thing is called elsewhere to its name here.
    """
    import difflib

    def likeness(other: str) -> float:
        given, other = (text.lower().lstrip("-").replace("-", "_") for text in (name[:200], other))
        if given != other and sorted(given) == sorted(other):  # As when two letters are swapped.
            return 0.95
        is_part = len(given) > 2 and f"_{given}_" in f"_{other}_"
        return max(difflib.SequenceMatcher(None, other, given).ratio(), 0.75 * is_part)

    scores = {choice: likeness(choice) for choice in sorted(known)}
    for other, choice in (other_names or {}).items():
        if choice in scores:
            scores[choice] = max(scores[choice], likeness(other))
    nearest = sorted(scores, key=lambda choice: -scores[choice])[:3]
    close = [repr(n) for n in nearest if scores[n] >= max(0.6, scores[nearest[0]] - 0.1)]
    if close:
        advice = f"did you mean {' or '.join(close)}?"
    elif len(scores) <= _MOST_CHOICES:
        advice = f"choose from {', '.join(scores)}"
    else:
        advice = f"the {len(scores)} choices include {', '.join(nearest)}"
    return f"unknown {what} {shorten(name, 120)!r}; {advice}"
