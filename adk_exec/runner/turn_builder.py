"""From the step that a run has chosen to the backend that makes that attempt."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping

from ..backends import Backend, Turn
from ..contract import claims
from ..host import PermissionRequest
from ..options import Options
from . import short_prompt
from .attachments import with_readable
from .attempt_log import AttemptLog
from .control import Control
from .equipment import equipped
from .follow_up import follow_up_for
from .plan import Candidate, Plan
from .recovery import History, Step, is_native_schema_refused, short_prompt_refusal
from .resources import SessionResources


class TurnBuilder:
    """An instance serves one run, whose `history` and `log` grow as it goes."""

    def __init__(
        self,
        plan: Plan,
        resources: SessionResources,
        control: Control,
        history: History,
        log: AttemptLog,
    ) -> None:
        self._plan, self._task, self._resources = plan, plan.task, resources
        self._control, self._history, self._log = control, history, log
        self._may_be_unsaved = False

    async def blank(
        self, agent: Candidate, step: Step, options: Options, env: Mapping[str, str], route: str
    ) -> Turn:
        """The turn without its prompt. Its session may differ from the step's, as after a fork."""
        if options.on_permission == "ask":
            ask = functools.partial(self._ask_on_terminal, agent.name)
            options = dataclasses.replace(options, on_permission=ask)
        is_refused = short_prompt_refusal(self._history, step.agent)
        turn = dataclasses.replace(
            await self._resources.blank_turn(options, self._plan.location.run_dir, env),
            session_id=step.session_id,
            route=route,
            fork=None if step.session_id else agent.fork,
            has_short_prompt=short_prompt.is_usable(options) and not is_refused,
        )
        turn = await self._forked(equipped(turn, agent.backend), agent)
        return await self._placed(turn, agent, step)

    async def _forked(self, turn: Turn, agent: Candidate) -> Turn:
        if not turn.fork:
            return turn
        copying = agent.backend.copy_session(turn)
        if not (copy := await self._control.in_time(copying, "while its conversation was copied")):
            return turn
        await self._plan.session_lock.release_original()
        return dataclasses.replace(turn, session_id=copy, fork=None)

    async def _placed(self, turn: Turn, agent: Candidate, step: Step) -> Turn:
        options, task = turn.options, self._task
        # A shared process may have been started for one schema.
        is_native = task.can_be_repaired and not is_native_schema_refused(self._history, step.agent)
        schema = (
            options.output_schema and options.output_schema.text,
            options.answer_by,
            is_native,
        )
        turn = await self._resources.placed(
            turn, agent.backend, has_files=task.has_files, schema=schema
        )
        was_unsaved = self._may_be_unsaved
        self._may_be_unsaved = turn.is_shared and turn.allow == "none" and self._plan.is_item
        if self._may_be_unsaved:
            return dataclasses.replace(turn, may_stay_unsaved=True)
        # Only the shared process had its conversation.
        return dataclasses.replace(turn, session_id=None) if was_unsaved else turn

    async def _ask_on_terminal(self, agent: str, request: PermissionRequest) -> bool:
        from . import terminal_prompt

        with self._control.deadline.paused():
            return await terminal_prompt.ask(agent, request)

    def backend(self, agent: Candidate, step: Step, blank: Turn, feedback: str) -> Backend:
        """`feedback` is about the last round of checks."""
        keeps_process = self._resources.keeps_process
        warm = agent.warm_variant(blank.options, keeps_process=keeps_process or blank.is_pooled)
        # It is repeated after a retry or a fallback, as the turn that was told it did not finish.
        was_told = step.prompt_kind in ("repair", "steer") and step.session_id
        follow_up = dataclasses.replace(
            follow_up_for(step, self._history, self._log, is_fork=bool(agent.fork)),
            steers=tuple(self._control.steers),
            feedback="" if was_told else feedback,
            may_use_native_schema=not is_native_schema_refused(self._history, step.agent),
        )
        turn = self._task.build_turn(blank, warm or agent.backend, follow_up)
        self._task.reset()
        if warm is None:
            return agent.backend(turn)
        # The same for every turn, or the process would have to start again.
        env = {**blank.env, **claims.ancestry(turn.run_dir)}
        # Elsewhere its path would only make the CLI's system prompt differ from run to run.
        if keeps_process and not (turn.is_shared or turn.allow == "none"):
            turn, _ = with_readable(turn)
        return warm(dataclasses.replace(turn, is_warm=True, env=env))
