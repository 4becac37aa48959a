"""RaceAgent: a race of ExecAgents as an ADK agent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from google.adk.agents import InvocationContext
from pydantic import Field

from ..errors import ConfigError
from ..options import Options, Trait, names_with
from ..runner.race import Judge
from ..runner.race_entry import check_for_race
from .agent import ExecAgent
from .base_agent import BaseExecAgent
from .fields import SHARED_OPTIONS
from .keywords import AgentOptions
from .race_run import RaceRun

_ONLY_FOR_THE_RACE = (
    *("output_key", "changes_key", "route", "escalate"),
    *("before_agent_callback", "after_agent_callback"),
)
_ONLY_FOR_AN_AGENT = (
    *("cmd", "backend", "tools"),
    *("before_tool_callback", "after_tool_callback", "on_tool_error_callback"),
)


class RaceAgent(BaseExecAgent):
    """Gives its input to all its ExecAgents at once, and answers as the winner does.

        fixer = RaceAgent("Fixer", "Fixes a bug", [codex, claude], verify="pytest -q")

    It takes ExecAgent's keywords. The options of a run apply to each of the agents, and the others,
    such as `output_key` and `changes_key`, to the winner's result. `judge` is that of `race`.
    """

    judge: Callable[..., Any] | None = Field(default=None, exclude=True)

    def __init__(
        self,
        name: str = "",
        description: str = "",
        agents: Sequence[ExecAgent] = (),
        *,
        judge: Judge[Any] | None = None,
        **keywords: Unpack[AgentOptions],
    ) -> None:
        agents = agents or keywords.get("sub_agents") or ()  # type: ignore[assignment]
        is_list = isinstance(agents, Sequence) and len(agents) > 0
        if not (is_list and all(isinstance(agent, ExecAgent) for agent in agents)):
            raise ConfigError("a RaceAgent needs a list of ExecAgents")
        if len({agent.name for agent in agents}) < len(agents):
            raise ConfigError('each agent needs a name of its own; use agent.clone({"name": ...})')
        # Copies, because ADK lets an agent have only one parent.
        given = {**keywords, "sub_agents": [agent.clone() for agent in agents], "judge": judge}
        for schema in names_with(Trait.SCHEMA):  # A Workflow and a server look for them here.
            if given.get(schema) is None:
                given[schema] = _common_schema(agents, schema)
        super().__init__({**given, "name": name, "description": description})

    def _members(self) -> list[ExecAgent]:
        """Its agents, with its options on top of theirs."""
        own = {name: getattr(self, name) for name in SHARED_OPTIONS if name != "on_event"}
        shared = {name: value for name, value in own.items() if value is not None}
        if not self.fill_prompt:
            shared["fill_prompt"] = False
        members = []
        for agent in self.sub_agents:
            if not isinstance(agent, ExecAgent):
                raise ConfigError(f"a RaceAgent needs ExecAgents, and {agent.name} is none")
            if misplaced := [name for name in _ONLY_FOR_THE_RACE if getattr(agent, name)]:
                raise ConfigError(f"{agent.name} has {misplaced[0]}; give that to the RaceAgent")
            if agent.keep_warm or self.keep_warm:
                raise ConfigError("keep_warm cannot be used in a race, whose agents start anew")
            check_for_race(agent.runner().options.updated(**own))
            members.append(agent.clone(shared | {"worktree": True}))
        return members

    def run_options(self) -> Options:
        if misplaced := [name for name in _ONLY_FOR_AN_AGENT if getattr(self, name)]:
            raise ConfigError(f"{misplaced[0]} is for the agents in a race, not for the RaceAgent")
        first, *_ = self._members()
        return first.run_options()

    def _new_run(self, ctx: InvocationContext) -> RaceRun:
        return RaceRun(self, self._members(), self.judge, ctx, self._entry)


def _common_schema(agents: Sequence[ExecAgent], name: str) -> Any:
    first, *others = (getattr(agent, name) for agent in agents)
    if any(other != first for other in others):
        raise ConfigError(f"the agents differ in {name}; give the RaceAgent one for all of them")
    return first
