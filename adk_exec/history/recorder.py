"""Turning a run into the lines of its record, masked and of a bounded size."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import itertools
import json
import math
import os
import pwd
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .. import settings
from .._secrets import MaskedStream, Masker
from ..config import Config
from ..contract import Schema
from ..errors import ExecError, shorten
from ..events import CheckFinished, CheckStarted, Event, Reasoning, Text, ToolCall, UsageUpdate
from ..limits import MB
from ..options import Options
from ..results import Attempt, Changes, Reason, Result
from ..usage import Charge, Tokens
from . import origin
from .folder import FORMAT, Folder, is_on
from .writing import RecordFile, warn_once

_VALUE_CHARACTERS = 16_000
_TEXT_CHARACTERS = 64_000
"""For the task and the answer."""
_DIFF_CHARACTERS = MB
_EVENT_BYTES = 4 * MB
_MOST_ITEMS = 1000
_DEEPEST = 20
_TEXT_SECONDS = 0.5
"""Text comes a few letters at a time, so it is gathered for this long."""
_NOT_DATA = ("type", "run_id")
_LISTENERS = ("stdout", "stderr", "on_event")
_NEVER_MASKED = {
    *("via", "job", "item", "agent", "sender"),
    *("backend", "model", "route", "charges"),
    *("status", "error_kind", "failure", "reason", "after", "level"),
}
"""Runs are found, priced and judged by these, and any word in `env` counts as a secret."""


class Recorder:
    """The observer that writes a run's record. None of its methods raises."""

    def __init__(
        self,
        id: str,
        task: str | None,
        options: Options,
        directory: Path,
        config: Config,
        earlier_charges: int = 0,
    ) -> None:
        """The first `earlier_charges` of the usage are in the record of the run that made them."""
        self._began, self._file = time.monotonic(), None
        self._past_charges, self._left_out = earlier_charges, 0
        self._charges: tuple[Charge, ...] = ()
        self._is_simulated = False
        self._kind, self._text = "", ""
        self._timer: asyncio.TimerHandle | None = None
        self._secrets: list[str] = []
        with self._guarded():
            if is_on(config):
                self._mask(options)
                header = {"type": "run", "format": FORMAT, "id": id, "started": time.time()}
                header |= {"host": os.uname().nodename, "user": _user(), "pid": os.getpid()}
                header |= {
                    "directory": str(directory),
                    "origin": self._members(origin.current.get().to_json()),
                    "options": self._members(_shown(options)),
                    "task": self._stored(task, _TEXT_CHARACTERS),
                }
                self._file = RecordFile(Folder.of(config), id, header)

    def input_read(self, input_json: str | None) -> None:
        self._add("input", {"input_json": input_json}, _TEXT_CHARACTERS)

    def attempt_started(
        self, backend: str, reason: Reason, options: Options, is_simulated: bool = False
    ) -> None:
        if self._file and reason == "fallback":  # It may have secrets of its own.
            with self._guarded():
                self._mask(options)
        self._is_simulated = is_simulated
        members = {"backend": backend, "reason": reason, "model": options.model}
        self._add("attempt_started", members | ({"is_simulated": True} if is_simulated else {}))

    def event(self, event: Event) -> None:
        if self._file is None:
            return
        with self._guarded():
            is_full = self._file.size > _EVENT_BYTES
            if isinstance(event, UsageUpdate):
                before, self._charges = self._charges, event.usage.charges[self._past_charges :]
                if self._charges != before and not is_full:
                    self._add("usage", {"charges": self._spent(self._charges)})
            elif is_full and not isinstance(event, CheckStarted | CheckFinished):
                self._left_out += 1
            elif isinstance(event, Text | Reasoning):
                self._gather(event.kind, self._streams[event.kind].feed(event.text))
            else:
                if isinstance(event, ToolCall):
                    self._end_streams()
                members = event.to_json()
                self._add(event.kind, {k: members[k] for k in members if k not in _NOT_DATA})

    def attempt_ended(self, attempt: Attempt, error: str | None) -> None:
        self._end_attempt()
        self._past_charges += len(attempt.usage.charges)
        self._charges = ()
        members = {name: value for name, value in vars(attempt).items() if name != "usage"}
        charges = self._spent(attempt.usage.charges)
        self._add("attempt_ended", members | {"error": error, "charges": charges})

    def ended(self, result: Result | None, error: BaseException | None) -> None:
        self._end_attempt()
        if self._charges:  # A cancelled attempt has no other record of them.
            self._add("usage", {"charges": self._spent(self._charges)})
        end: dict[str, Any] = {"status": "ok"}
        if isinstance(error, ExecError):
            end = {"status": "failed", "error_kind": error.kind, "error": str(error)}
        elif isinstance(error, Exception):
            end = {"status": "failed", "error_kind": "error", "error": repr(error)}
        elif error:
            end = {"status": "cancelled"}
        if result:
            if result.changes:
                self._add_changes(result.changes)
            end |= {"final_message": result.final_message, "output_json": result.output_json}
            end |= {"checks": [vars(check) for check in result.checks]}
        self.end(end)

    def end(self, outcome: dict[str, Any]) -> None:
        has_end = self._add("end", outcome, _TEXT_CHARACTERS)
        if file := self._file:
            self._file = None
            file.close(has_end=has_end)

    def _spent(self, charges: tuple[Charge, ...]) -> list[dict[str, Any]]:
        """A replay or a fake backend reports usage that nobody paid for."""
        return _merged((Charge(Tokens(), reported_cost=0),) if self._is_simulated else charges)

    def _mask(self, options: Options) -> None:
        self._secrets += options.secrets
        self._masker = Masker(self._secrets, settings.environment())
        self._streams = {kind: MaskedStream(self._masker) for kind in (Reasoning.kind, Text.kind)}

    def _gather(self, kind: str, masked: str) -> None:
        if not masked:
            return
        if kind != self._kind or len(self._text) + len(masked) > _VALUE_CHARACTERS:
            self._add_text()
        self._kind, self._text = kind, self._text + masked
        loop = asyncio.get_running_loop()
        self._timer = self._timer or loop.call_later(_TEXT_SECONDS, self._add_text)

    def _add_text(self) -> None:
        if self._timer:
            self._timer.cancel()
        text, self._text, self._timer = self._text, "", None
        if text:
            self._write(self._kind, {"text": shorten(text, _VALUE_CHARACTERS)})

    def _end_streams(self) -> None:
        for kind, stream in self._streams.items():
            self._gather(kind, stream.flush())
        self._add_text()

    def _end_attempt(self) -> None:
        if self._file:
            with self._guarded():
                self._end_streams()
        if self._left_out and self._add("left_out", {"events": self._left_out}):
            self._left_out = 0

    def _add_changes(self, changes: Changes) -> None:
        if self._file is None:
            return
        with self._guarded():
            diff = changes.diff and self._masker.masked(changes.diff)
            is_cut = bool(diff and len(diff) > _DIFF_CHARACTERS)
            members = self._members(vars(changes) | {"diff": None})
            members |= {"id": changes.id, "file_count": len(changes.files)}
            members |= {"diff": diff and diff[:_DIFF_CHARACTERS], "is_diff_cut": is_cut}
            members["is_diff_masked"] = diff != changes.diff
            if not self._write("changes", members):
                self._write("changes", members | {"diff": None})

    def _add(self, kind: str, members: dict[str, Any], most: int = _VALUE_CHARACTERS) -> bool:
        if self._file is None:
            return False
        with self._guarded():
            self._add_text()
            stored = self._members(members, most)
            for name in stored.keys() & {"input", "record"}:  # They may have many long values.
                if len(text := json.dumps(stored[name])) > 4 * most:
                    stored[name] = {"json": shorten(text, most)}
            return self._write(kind, stored)
        return False

    def _write(self, kind: str, members: dict[str, Any]) -> bool:
        if self._file is None:
            return False
        with self._guarded():
            at = round(time.monotonic() - self._began, 3)
            self._file.add({"type": kind, "at": at} | members)
            return True
        self._left_out += 1
        return False

    def _members(self, members: Mapping[str, Any], most: int = _VALUE_CHARACTERS) -> dict[str, Any]:
        """Their names are the format's own, so masking one would make the record unreadable."""

        def stored(name: str, value: Any) -> Any:
            if name == "checks":
                return [self._members(check, most) for check in value]
            if name in _NEVER_MASKED:
                return shorten(value, most) if isinstance(value, str) else value
            return self._stored(value, most)

        return {name: stored(name, value) for name, value in members.items()}

    def _stored(self, value: Any, most: int = _VALUE_CHARACTERS, depth: int = 0) -> Any:
        """Strict JSON data. A text is masked before it is cut, or half a secret could stay."""
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if not isinstance(value, Mapping | list | tuple):
            return shorten(self._masker.masked(str(value)), most)
        if depth > _DEEPEST:
            return "…"
        if isinstance(value, Mapping):
            pairs = itertools.islice(value.items(), _MOST_ITEMS)
            return {self._stored(str(k)): self._stored(v, most, depth + 1) for k, v in pairs}
        return [self._stored(item, most, depth + 1) for item in value[:_MOST_ITEMS]]

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            warn_once(error)


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # As in many containers.
        return str(os.getuid())


def _shown(options: Options) -> dict[str, Any]:
    """Of variables, servers, tools and functions, only the names."""

    def shown(value: Any) -> Any:
        if isinstance(value, Schema):
            return value.text
        if isinstance(value, tuple):
            return [*map(shown, value)]
        if isinstance(value, Mapping):
            return [*value]
        if isinstance(value, str | int | float | Path):
            return value
        names = (getattr(value, name, None) for name in ("__name__", "name"))
        return next((name for name in names if isinstance(name, str)), type(value).__name__)

    return {name: shown(value) for name, value in options.given().items() if name not in _LISTENERS}


def _merged(charges: tuple[Charge, ...]) -> list[dict[str, Any]]:
    """One for each model. Prices are left to the reader, as their tables are slow to load."""
    merged: dict[tuple[Any, ...], Charge] = {}
    for charge in charges:
        key = (charge.model, charge.provider, charge.reported_cost is None, charge.has_list_price)
        if earlier := merged.get(key):
            cost = charge.reported_cost
            cost = None if cost is None else cost + (earlier.reported_cost or 0)
            charge = dataclasses.replace(
                charge, tokens=earlier.tokens + charge.tokens, reported_cost=cost
            )
        merged[key] = charge
    return [*map(dataclasses.asdict, merged.values())]
