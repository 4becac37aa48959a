"""Following real runs, and writing them to a file once all have ended well."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...options import Options
from ...runner.control import Control
from ...runner.execution import Watch
from ...runner.plan import Candidate, Plan
from ...runner.recovery import Step
from ...runner.resources import SessionResources
from . import format
from .attempt_recorder import AttemptRecorder
from .base import Mode
from .editors import Editors
from .portable import Portable, with_strings
from .problems import Problems
from .request import request_of

if TYPE_CHECKING:
    from ...runner.interception import Launch, Launched

_DISTINCT_LENGTH = 16
"""An id of this length is found in no other text by chance."""


@dataclasses.dataclass(eq=False)
class _Run:
    plan: Plan
    request: dict[str, Any] | None = None
    attempts: list[AttemptRecorder] = dataclasses.field(default_factory=list)
    is_under_way: bool = False
    was_cancelled: bool = True
    ended_as: int = 0


class Recorder(Mode):
    def __init__(self, path: Path, named: Mapping[str, Path], problems: Problems) -> None:
        super().__init__(path, named, problems)
        self._runs: dict[Plan, _Run] = {}
        self._editors = Editors()

    @contextlib.contextmanager
    def following(
        self, plan: Plan, resources: SessionResources, control: Control, launch: Launch
    ) -> Iterator[Launch]:
        self.require_local(plan)
        with self.lock:
            # All of a race at once, as some may be cancelled before they come here.
            for each in plan.race if plan not in self._runs else ():
                self._runs[each] = _Run(each, request_of(each, Portable(each, self.named), None))
            run = self._runs.setdefault(plan, _Run(plan))

        async def recorded(
            agent: Candidate, step: Step, options: Options, watch: Watch
        ) -> Launched:
            portable = Portable(plan, self.named, scratch := resources.scratch(options), options)
            run.request = run.request or request_of(plan, portable, scratch)
            ended = {other for other in self._all() if other.attempts and not other.is_under_way}

            def contract_files() -> set[Path]:
                others = (other for other in self._all() if other not in ended)
                return {path for other in others for path in other.plan.task.contract_files}

            seen = run.attempts[-1].steers_seen if run.attempts else 0
            shared = (self._editors, self.problems, seen, contract_files)
            run.attempts.append(attempt := AttemptRecorder(plan, control, portable, *shared))
            return await attempt.run(launch, agent, step, options, watch)

        run.is_under_way, run.was_cancelled = True, False
        try:
            yield recorded
        except asyncio.CancelledError:
            run.was_cancelled = True
            raise
        finally:
            run.is_under_way = False
            rivals = (self._runs[each] for each in plan.race if each is not plan)
            run.ended_as = sum(not (r.is_under_way or r.was_cancelled) for r in rivals)

    def _all(self) -> list[_Run]:
        with self.lock:
            return [*self._runs.values()]

    def finish(self) -> None:
        if any(run.is_under_way for run in self._all()):
            raise self.problems.add("a run is still under way, so the recording is not complete")
        runs = _with_stable_ids([_to_json(run) for run in self._all() if run.request is not None])
        for run in self._all():  # One attempt may have read the secret of another.
            for attempt in run.attempts:
                runs = attempt.portable.masker.masked_data(runs)
        try:
            format.save(self.path, runs)
        except (OSError, ValueError) as problem:
            raise self.problems.add(f"{self.path} cannot be written: {problem}") from None


def _to_json(run: _Run) -> dict[str, Any]:
    ending = {"was_cancelled": run.was_cancelled, "ended_as": run.ended_as}
    attempts = [attempt.to_json() for attempt in run.attempts]
    return {"request": run.request, "attempts": attempts} | {k: v for k, v in ending.items() if v}


def _with_stable_ids(runs: list[Any]) -> Any:
    """The CLIs' random ids are numbered, so that recording again changes only what differs."""
    sessions: dict[str, str] = {}
    calls: dict[str, str] = {}
    for run in runs:
        # An id that came from outside the recording will be given again in a replay.
        if "resume" in (request := run["request"]):
            request["resume"] = sessions.setdefault(request["resume"], request["resume"])
        for attempt in run["attempts"]:
            if given := attempt["asked"].get("session_id"):
                sessions.setdefault(given, given)
            for part in (attempt["asked"], *attempt["steps"], attempt["ending"]):
                _number(part, ("session_id", "continued_session"), sessions, "session")
                _number(part, ("id",), calls, "call")
    ids = {old: new for old, new in (calls | sessions).items() if len(old) >= _DISTINCT_LENGTH}
    pattern = re.compile("|".join(map(re.escape, sorted(ids, key=len, reverse=True))) or "(?!)")
    return with_strings(runs, lambda text: pattern.sub(lambda found: ids[found[0]], text))


def _number(part: Any, keys: tuple[str, ...], known: dict[str, str], prefix: str) -> None:
    for key in keys:
        if isinstance(part, dict) and part.get(key):
            part[key] = known.setdefault(part[key], f"{prefix}-{len(known) + 1}")
