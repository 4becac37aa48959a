"""The point at which a recording takes down each attempt of this process, or stands in for it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, ClassVar

from .. import settings
from ..errors import ConfigError

if TYPE_CHECKING:
    from ..options import Options
    from .control import Control
    from .execution import Execution, Watch
    from .plan import Candidate, Plan
    from .recovery import Step
    from .resources import SessionResources

    Launched = tuple[Execution, Step, tuple[str, ...]]
    """The execution, the step with the session that it ran in, and the agent's billing routes."""
    Launch = Callable[[Candidate, Step, Options, Watch], Awaitable[Launched]]

REPLAY_VARIABLE = "ADK_EXEC_REPLAYING"
"""A replay puts its file's name here, for the child processes and jobs that it cannot reach."""


def refuse_under_replay() -> None:
    if path := settings.environment().get(REPLAY_VARIABLE):
        raise ConfigError(
            f"no agent is started while {path} is replayed ({REPLAY_VARIABLE} is set), and the "
            "replay does not reach a job or a child process"
        )


class Interceptor:
    """One serves all threads, since a sync run has a thread of its own."""

    current: ClassVar[Interceptor | None] = None
    starts_agents = True
    """If not, a run needs none of the keys and programs that equip one."""

    def following(
        self, plan: Plan, resources: SessionResources, control: Control, launch: Launch
    ) -> AbstractContextManager[Launch]:
        """Surrounds a run, and gives what it is to call in place of `launch`."""
        raise NotImplementedError
