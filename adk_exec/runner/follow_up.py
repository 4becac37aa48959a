"""What an attempt is told besides, or in place of, the task."""

from __future__ import annotations

import dataclasses

from ..backends import Steer, Turn
from ..contract import prompts
from ..errors import InvalidOutputError
from ..frozen import frozen
from .attempt_log import AttemptLog
from .recovery import History, Step


@frozen
class FollowUp:
    problem: str | None = None
    """What was wrong with the last answer."""
    continues: bool = False
    restates: bool = False
    """Whether a turn that continues also repeats the task."""
    work_done: str | None = None
    """The work of the agent that this one takes over from."""
    feedback: str = ""
    """Why the work was not accepted. A conversation that has the task is told only this."""
    may_use_native_schema: bool = True
    steers: tuple[Steer, ...] = ()
    """All that the caller has added to the task."""
    is_steer: bool = False
    """Whether the attempt is made only to deliver those."""

    def needs_task(self, turn: Turn) -> bool:
        """Whether the prompt must hold the task itself."""
        if self.continues:
            return self.restates or not turn.session_id
        return not (turn.session_id and (self.problem or self.feedback or self.is_steer))

    def with_steers(self, turn: Turn) -> tuple[Turn, str, str]:
        """The turn with the steers that it must hold, and their text before and after the task."""
        steers = tuple(s for s in self.steers if self.needs_task(turn) or not s.is_delivered)
        before = prompts.earlier_steers([steer.text for steer in steers if steer.is_earlier])
        after = "\n\n".join(steer.text for steer in steers if not steer.is_earlier)
        return dataclasses.replace(turn, steers=steers), before, after


def follow_up_for(step: Step, history: History, log: AttemptLog, *, is_fork: bool) -> FollowUp:
    if step.prompt_kind == "repair":
        last = next(p for p in reversed(history) if issubclass(p.failure.error, InvalidOutputError))
        return FollowUp(problem=f"You {last.failure.message.splitlines()[0]}")
    if step.prompt_kind == "continue":
        # In an older session, a CLI may have dropped the prompt of a turn that never began.
        is_untouched = not any(
            past.worked or past.step.prompt_kind in ("repair", "fix", "steer") for past in history
        )
        is_older = history[0].step.session_id or is_fork
        return FollowUp(continues=True, restates=is_untouched and bool(is_older))
    has_worked = log.tool_calls or any(past.worked for past in history)
    work_done = log.work_done() if has_worked and step.prompt_kind != "fix" else None
    return FollowUp(work_done=work_done, is_steer=step.prompt_kind == "steer")
