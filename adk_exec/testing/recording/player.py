"""Finding the recorded run for each run, and holding the two to the same course."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import difflib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn
from unittest import mock

from ... import tmux
from ...errors import shorten
from ...options import Options
from ...runner.control import Control
from ...runner.execution import Watch
from ...runner.interception import REPLAY_VARIABLE
from ...runner.plan import Candidate, Plan
from ...runner.recovery import Step
from ...runner.resources import SessionResources
from . import format
from .attempt_player import AttemptPlayer
from .base import Mode
from .edit_order import EditOrder
from .format import canonical
from .portable import Portable
from .problems import Problems, difference
from .request import asked_of, request_of

if TYPE_CHECKING:
    from ...runner.interception import Launch, Launched


@dataclasses.dataclass(eq=False)
class _Replay:
    recorded: format.Run
    played: int = 0
    player: AttemptPlayer | None = None
    has_ended: bool = False
    """By itself, and not by being cancelled."""


class Player(Mode):
    starts_agents = False

    def __init__(self, path: Path, named: Mapping[str, Path], problems: Problems) -> None:
        super().__init__(path, named, problems)
        if not path.exists():
            raise problems.add(f"there is no recording {path}")
        try:
            self._all = [_Replay(run) for run in format.load(path)]
        except ValueError as problem:
            raise problems.add(f"the recording {path} {problem}") from None
        self._taken: dict[Plan, _Replay] = {}
        self._order = EditOrder()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Agents that a replay cannot stand in for are kept from starting."""

        def refuse(*_: object, **__: object) -> NoReturn:
            raise self.problems.add("an agent in tmux cannot be replayed")

        inherited = os.environ.get(REPLAY_VARIABLE)
        with (
            super().installed(),
            mock.patch.object(tmux.Launch, "astart", refuse),
            mock.patch.object(tmux.TmuxSession, "asend", refuse),
        ):
            os.environ[REPLAY_VARIABLE] = inherited or str(self.path)
            try:
                yield
            finally:
                if not inherited:
                    os.environ.pop(REPLAY_VARIABLE, None)

    @contextlib.contextmanager
    def following(
        self, plan: Plan, resources: SessionResources, control: Control, launch: Launch
    ) -> Iterator[Launch]:
        self.require_local(plan)
        delays = tuple(0.0 for _ in plan.rules.capacity_delays)
        plan.rules = dataclasses.replace(plan.rules, capacity_delays=delays)
        for each in plan.race:
            self._take(each, Portable(each, self.named), None)

        async def replayed(
            agent: Candidate, step: Step, options: Options, watch: Watch
        ) -> Launched:
            portable = Portable(plan, self.named, scratch := resources.scratch(options), options)
            replay = self._take(plan, portable, scratch)
            player = replay.player = replay.player or AttemptPlayer(
                plan, control, portable, scratch, self.problems, self._order
            )
            run, player.portable = replay.recorded, portable
            if run.was_cancelled and replay.played == len(run.attempts):
                await self._wait_for_rivals(plan, replay)
                await player.until(lambda: False, "cancelled")
            attempt = self._next_attempt(replay, asked_of(agent, step))
            is_last = replay.played == len(run.attempts)
            launched = await player.play(attempt, step, options, watch)
            if is_last and plan.race:
                await self._wait_for_rivals(plan, replay)
                await player.until(lambda: not run.was_cancelled, "cancelled")
            return launched

        try:
            with self._order.under_way(plan):
                yield replayed
        except Exception:
            self._note_end(plan)
            raise
        self._note_end(plan)

    def _note_end(self, plan: Plan) -> None:
        if replay := self._taken.get(plan):
            replay.has_ended = True

    def _take(self, plan: Plan, portable: Portable, scratch: Path | None) -> _Replay:
        """The first recorded run with this request that no other run has taken."""
        with self.lock:
            if plan in self._taken:
                return self._taken[plan]
            request, taken = request_of(plan, portable, scratch), set(self._taken.values())
            free, wanted = [each for each in self._all if each not in taken], canonical(request)
            for replay in free:
                recorded = replay.recorded.request
                if wanted == canonical(recorded) or wanted == canonical(portable.here(recorded)):
                    self._taken[plan] = replay
                    return replay
        if not free:
            count = f"{self.path} has {len(self._all)} runs, and this is one more"
            raise self.problems.add(f"{count}: {_describe(request)}")
        requests = (portable.here(replay.recorded.request) for replay in free)
        nearest = max(requests, key=lambda other: _likeness(canonical(other), wanted))
        raise self.problems.add(
            f"this run is not in {self.path}. It differs from the nearest one:\n"
            + difference(nearest, request)
        )

    def _next_attempt(self, replay: _Replay, asked: dict[str, Any]) -> format.Attempt:
        attempts, name = replay.recorded.attempts, _describe(replay.recorded.request)
        if replay.played == len(attempts):
            raise self.problems.add(
                f"the run {name} needs a {asked['reason']} attempt by {asked['backend']} after the "
                f"{len(attempts)} that were recorded, so an answer is no longer accepted"
            )
        attempt = attempts[replay.played]
        replay.played += 1
        if attempt.asked != asked:
            differs = difference(attempt.asked, asked)
            raise self.problems.add(
                f"attempt {replay.played} of the run {name} differs:\n{differs}"
            )
        return attempt

    async def _wait_for_rivals(self, plan: Plan, replay: _Replay) -> None:
        """The runners of a race end in their recorded order, so the same one wins."""
        own = replay.recorded
        for rival in (self._taken[each] for each in plan.race if each is not plan):
            is_earlier = own.was_cancelled or rival.recorded.ended_as < own.ended_as
            while is_earlier and not (rival.recorded.was_cancelled or rival.has_ended):
                if self.problems.found:
                    raise self.problems.found[0]
                await asyncio.sleep(0.005)

    def finish(self) -> None:
        taken = set(self._taken.values())
        if unused := [_describe(r.recorded.request) for r in self._all if r not in taken]:
            listed = "".join(f"\n- {name}" for name in unused)
            raise self.problems.add(f"{self.path} has runs that were never asked for:{listed}")
        for plan, replay in self._taken.items():
            run, player = replay.recorded, replay.player
            name = _describe(run.request)
            has_lost = bool(plan.race) and (run.was_cancelled or not replay.has_ended)
            if replay.played < len(run.attempts) and not has_lost:
                reason = run.attempts[replay.played].asked.get("reason")
                raise self.problems.add(
                    f"the run {name} ended before its recorded {reason} attempt"
                )
            if player and (extra := player.control.steers[player.steers_seen :]):
                raise self.problems.add(f"the run {name} was not recorded with {extra[0].text!r}")


def _describe(request: dict[str, Any]) -> str:
    task = next((request[key] for key in ("task", "input", "prompt") if key in request), request)
    return shorten(repr(task), 120)


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one.split(), other.split()).quick_ratio()
