"""The file of a recording. Its strings hold the placeholders of `portable.py`."""

from __future__ import annotations

import base64
import dataclasses
import functools
import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, model_validator

from ... import errors, events
from ...backends import Outcome
from ...contract import DocumentError, read_path, strict_json
from ...files import write_atomically
from ...results import Denial
from ...usage import Charge, Usage

FORMAT = 1
_LINES = "adk:lines"
_EVENTS = {kind.kind: kind for kind in events.Event.__subclasses__()}
ERRORS = {
    kind.kind: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, errors.ExecError)
}

_adapter: Any = functools.cache(pydantic.TypeAdapter)


class _Part(pydantic.BaseModel, extra="forbid"):
    pass


class EventStep(_Part, extra="allow"):
    """An event's own fields are the other members."""

    type: Literal[
        "started", "text", "reasoning", "tool_call", "tool_result", "usage", "notice", "unknown"
    ]

    @classmethod
    def of(cls, event: events.Event) -> EventStep:
        members = {k: v for k, v in dataclasses.asdict(event).items() if k != "run_id"}
        if isinstance(event, events.UsageUpdate):
            charges = _adapter(list[Charge]).dump_python(
                [*event.usage.charges], exclude_defaults=True
            )
            members = {"usage": {"agent": event.usage.agent, "charges": charges}}
        return cls.model_validate({"type": event.kind, **members})

    @property
    def event(self) -> events.Event:
        members = self.model_extra or {}
        if self.type == "usage":
            return events.UsageUpdate(_adapter(Usage).validate_python(members.get("usage")))
        event: events.Event = _adapter(_EVENTS[self.type]).validate_python(members)
        return event

    @model_validator(mode="after")
    def _is_an_event(self) -> Self:
        _ = self.event
        return self


class Edit(_Part):
    type: Literal["edit"]
    path: str
    add_dir: int = Field(0, ge=0)
    """The path is below the run directory, or else below this one of `add_dirs`, from 1."""
    was: str
    becomes: Literal["absent", "directory", "link", "file", "executable"]
    text: str | None = None
    """What a file holds, or where a link leads."""
    base64: str | None = None

    @model_validator(mode="after")
    def _has_its_content(self) -> Self:
        needed = int(self.becomes not in ("absent", "directory"))
        if (self.text is not None) + (self.base64 is not None) != needed:
            raise ValueError(f"an edit to {self.becomes} has {needed} of text and base64")
        base64.b64decode(self.base64 or "", validate=True)
        return self


class Callback(_Part):
    """A call of a lent tool, or of `on_permission`."""

    type: Literal["lent_call", "permission"]
    tool: str
    input: dict[str, Any]
    kind: str = ""
    paths: list[str] = Field(default_factory=list)
    reply: dict[str, Any] | None = None
    """None if the attempt ended first."""


class SteerStep(_Part):
    type: Literal["steer"]
    text: str


Step = Annotated[EventStep | Edit | Callback | SteerStep, Field(discriminator="type")]


class Error(_Part):
    kind: str
    message: str
    subscription_limit_reason: str | None = None
    blames_schema: bool = False
    spoils_session: bool = False
    blames_prompt: bool = False

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        if self.kind not in ERRORS:
            raise ValueError(errors.unknown("kind of error", self.kind, ERRORS))
        return self


class Ending(_Part):
    """What the attempt loop reads from an `Execution`."""

    outcome: Literal["not_started", "cut_off", "interrupted", "answered", "failed"]
    label: str
    message: str | None = None
    output_file: str | None = None
    error: Error | None = None
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""
    session_id: str | None = None
    continued_session: str | None = None
    charges: list[Charge] = Field(default_factory=list)
    denials: list[Denial] = Field(default_factory=list)
    routes: list[str] = Field(min_length=1)
    delivered_steers: list[int] = Field(default_factory=list)
    called_a_tool: bool = False
    was_started: bool = False
    found_process_dead: bool = False
    lost_pooled_process: bool = False
    had_native_schema: bool = False
    had_short_prompt: bool = False

    @property
    def as_outcome(self) -> Outcome:
        return Outcome[self.outcome.upper()]


EXECUTION_FLAGS = (
    "was_started",
    "found_process_dead",
    "lost_pooled_process",
    "had_native_schema",
    "had_short_prompt",
)


class Attempt(_Part):
    asked: dict[str, Any]
    steps: list[Step]
    ending: Ending | Error | Literal["cancelled"]
    """An Error was raised in place of an execution, as for arguments that a backend refuses."""


class Run(_Part):
    request: dict[str, Any]
    attempts: list[Attempt]
    was_cancelled: bool = False
    ended_as: int = 0
    """In a race, how many of its runners had ended before."""


class Document(_Part):
    format: int
    runs: list[Run]


def plain(part: pydantic.BaseModel) -> Any:
    return part.model_dump(exclude_defaults=True)


def load(path: Path) -> list[Run]:
    """Raises ValueError, with the end of a sentence about the file."""
    try:
        data = _joined(strict_json.parse(read_path(path)))
    except DocumentError as problem:
        raise ValueError(str(problem)) from None
    if isinstance(data, dict) and data.get("format", FORMAT) != FORMAT:
        raise ValueError(f"has the format {data['format']!r}, and this adk-exec reads {FORMAT}")
    try:
        return Document.model_validate(data).runs
    except pydantic.ValidationError as problem:
        first = problem.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top"
        raise ValueError(f"is damaged at {where}: {first['msg']}") from None


def save(path: Path, runs: list[Any]) -> None:
    """Raises ValueError or OSError. What `load` would refuse is not written."""
    Document.model_validate(document := {"format": FORMAT, "runs": runs})
    text = strict_json.dump(_split(document), indent=1)
    strict_json.parse(text)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, strict_json.encode(text + "\n"))


def _split(value: Any) -> Any:
    """A text of several lines becomes a list, which a review shows by the line."""
    if isinstance(value, dict):
        return {key: _split(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_split, value)]
    lines = value.splitlines(keepends=True) if isinstance(value, str) else []
    return {_LINES: lines} if len(lines) > 1 else value


def _joined(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_joined, value)]
    if not isinstance(value, dict):
        return value
    lines = value.get(_LINES)
    if isinstance(lines, list) and len(value) == 1 and all(isinstance(x, str) for x in lines):
        return "".join(lines)
    return {key: _joined(item) for key, item in value.items()}


def canonical(value: Any) -> str:
    """For comparing, since Python takes True for 1."""
    return json.dumps(value, sort_keys=True)
