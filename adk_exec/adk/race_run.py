"""One run of a RaceAgent."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import Any

from google.adk.agents import InvocationContext

from .. import events as cli
from .. import settings
from .._secrets import Masker
from .._sync import call_and_await
from ..errors import ConfigError
from ..results import Result
from ..runner import ExecRunner, Invocation
from ..runner.race import arace
from .agent import ExecAgent
from .agent_run import AgentRun
from .context import NodeEntry
from .event_mapping import EventMapper
from .fields import AgentFields
from .session_pool import SessionPool

_CALL_ID = "race"


class RaceRun(AgentRun):
    """Each member has an AgentRun too, which prepares its task and maps its events."""

    def __init__(
        self,
        agent: AgentFields,
        members: list[ExecAgent],
        judge: Callable[..., Any] | None,
        ctx: InvocationContext,
        entry: NodeEntry | None,
    ) -> None:
        super().__init__(agent, members[0].runner(), SessionPool(), ctx, entry)
        self._judge = judge
        # As under a ParallelAgent, each has a branch, so that no later agent reads its events.
        branch = ".".join(filter(None, [ctx.branch, agent.name]))
        self._members = {
            member.name: AgentRun(
                member,
                member.runner(),
                self._pool,
                ctx.model_copy(update={"branch": f"{branch}.{member.name}"}),
                entry,
            )
            for member in members
        }
        secrets = [secret for run in self._members.values() for secret in run._options.secrets]
        self._masker = Masker(secrets, settings.environment())
        for run in self._members.values():
            # Streamed text would pass for the answer, which only the winner gives.
            run._bridge, run._mapper = self._bridge, EventMapper(self._masker, streams=False)

    @property
    def _must_show_failure(self) -> bool:
        """ADK would store it under the name of the member that spoke last."""
        return True

    @property
    def _can_be_steered(self) -> bool:
        return False

    def _require_pausable(self, reason: str) -> None:
        raise ConfigError(f"{reason}, but a race cannot pause")

    async def _run(self) -> Result:
        began = time.monotonic()
        input_json = await self._input()
        async with contextlib.AsyncExitStack() as stack:
            runners: dict[str, ExecRunner] = {}
            for name, run in self._members.items():
                prompt, per_run = await stack.enter_async_context(run._prepared(began))
                per_run["prompt"] = prompt
                runners[name] = ExecRunner(**run._options.given() | per_run)
            task = Invocation(input_json=input_json)
            return await arace(runners, task, judge=self._judge, on_event=self._on_race_event)

    async def _on_race_event(self, event: cli.Event) -> None:
        if self._agent.on_event:
            await call_and_await(self._agent.on_event, event)
        if not isinstance(event, cli.RaceStatus):
            return
        run = self._members[event.runner]
        if event.state == "won":
            self._record_tool_actions(run._actions)
            self._closing_actions = run._closing_actions
        elif event.state == "running":
            await run._show(cli.ToolCall(_CALL_ID, event.runner, {}))
        else:
            ending = cli.ToolResult(_CALL_ID, event.error or event.state, bool(event.error))
            await run._show(ending)
