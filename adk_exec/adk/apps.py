"""Treating an agent, a Workflow and an App alike: their schemas, timeouts and failures."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.workflow import BaseNode

from ..contract.schema import DEFAULT_INPUT, DEFAULT_OUTPUT, Schema
from ..errors import ConfigError, ExecError, RunError, RunTimeoutError, shorten
from . import overrides
from .asking import skipping_parent
from .base_agent import BaseExecAgent

AgentLike = BaseAgent | BaseNode | App
"""An agent, a tree of agents, a Workflow or an App."""


def as_app(agent: AgentLike) -> App:
    if isinstance(agent, App):
        return agent
    if not isinstance(agent, BaseNode):
        raise ConfigError(f"expected an agent, a Workflow or an App, not {type(agent).__name__}")
    # ADK allows an agent some names that it refuses to an app.
    is_allowed = re.fullmatch(r"[a-zA-Z]\w*", agent.name, re.ASCII) and agent.name != "user"
    app = App(name=agent.name if is_allowed else "agent", root_agent=agent)
    if _must_be_resumable(agent):
        with warnings.catch_warnings(action="ignore"):  # ADK calls the feature experimental.
            app.resumability_config = ResumabilityConfig(is_resumable=True)
    return app


def _must_be_resumable(agent: BaseNode) -> bool:
    if not isinstance(agent, BaseExecAgent):
        return any(map(_must_be_resumable, getattr(agent, "sub_agents", ())))
    asks = overrides.current.get().get("on_permission", agent.on_permission) == "ask"
    return bool((asks or agent.tools) and skipping_parent(agent))


def turn_timeout(app: App, options: Mapping[str, Any]) -> float | None:
    """The limit on a whole turn. An ExecAgent at the root needs none, as it enforces its own."""
    return None if isinstance(app.root_agent, BaseExecAgent) else options.get("timeout") or None


def timeout_error(app: App, seconds: float | None) -> RunTimeoutError:
    return RunTimeoutError(f"{app.name} timed out after {seconds:g} s")


@contextlib.contextmanager
def as_exec_errors(app: App) -> Iterator[None]:
    """Raise whatever an agent, a tool or a node raises as an ExecError."""
    try:
        yield
    except ExecError:
        raise
    except Exception as error:
        cause = error
        while isinstance(cause, ExceptionGroup):  # From a ParallelAgent.
            cause = cause.exceptions[0]
        if isinstance(cause, ExecError):
            raise cause from None
        message = shorten(f"{type(cause).__name__}: {cause}", 1000)
        raise RunError(f"{app.name} failed: {message}") from error


def schemas_of(agent: AgentLike) -> tuple[Schema, Schema]:
    """The agent's input and output schemas. One that it does not declare is the default, text."""
    root: Any = as_app(agent).root_agent
    input_schema, output_schema = root.input_schema, root.output_schema
    return (
        DEFAULT_INPUT if input_schema is None else Schema.of(input_schema),
        DEFAULT_OUTPUT if output_schema is None else Schema.of(output_schema),
    )
