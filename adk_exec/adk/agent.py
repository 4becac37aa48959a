"""ExecAgent: an ExecRunner as an ADK agent."""

from __future__ import annotations

from typing import Any, ClassVar, Unpack

from google.adk.agents import InvocationContext
from pydantic import PrivateAttr

from ..errors import ConfigError
from ..options import Option, Options, as_keywords
from ..options.types import Words
from ..runner import ExecRunner
from . import overrides, paused_runs
from .agent_run import AgentRun
from .base_agent import BaseExecAgent
from .fields import SHARED_OPTIONS
from .keywords import AgentOptions
from .session_pool import SessionPool
from .yaml_config import YamlConfig


class ExecAgent(BaseExecAgent):
    """An ADK agent that runs a literal command, or a known CLI, and validates its answer.

        reviewer = ExecAgent("Reviewer", "Reviews a change", backend="claude", output_schema=Review)

    It takes every option of ExecRunner, as a keyword or as a `with_…` function, and those of
    `AgentOptions`. It keeps nothing between runs, so one instance can serve many at once.
    """

    config_type: ClassVar[Any] = YamlConfig

    _pool: SessionPool = PrivateAttr(default_factory=SessionPool)

    def __init__(
        self,
        name: str = "",
        description: str = "",
        cmd: Words | None = None,
        *options: Option,
        **keywords: Unpack[AgentOptions],
    ) -> None:
        given = as_keywords(
            options, {"name": name, "description": description, "cmd": cmd, **keywords}
        )
        super().__init__(given)

    def runner(self) -> ExecRunner:
        """An ExecRunner with this agent's options, for use outside ADK."""
        own = {name: getattr(self, name) for name in SHARED_OPTIONS}
        # Each run builds its own tools. An empty list checks that the backend can take any.
        own["tools"] = [] if self.tools else None
        runner = ExecRunner(**own | dict(overrides.current.get()))
        if self.changes_key and self.track_changes is False:
            raise ConfigError("changes_key needs the changes; leave track_changes unset")
        if self.keep_warm:
            runner.session()  # It refuses what cannot be kept warm.
            if runner.options.session or runner.options.resume:
                raise ConfigError(
                    "keep_warm follows the ADK session: leave session and resume unset"
                )
        return runner

    async def aclose(self) -> None:
        """End the idle and the paused processes. They also end with their event loop."""
        await paused_runs.end_all(agent=self.name)
        await self._pool.aclose()

    def run_options(self) -> Options:
        return self.runner().options

    def _new_run(self, ctx: InvocationContext) -> AgentRun:
        return AgentRun(self, self.runner(), self._pool, ctx, self._entry)
