"""One question to any ADK agent, through ADK's own Runner."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from google.adk.workflow import BaseNode
from google.genai import types

from ..contract import files, inputs, strict_json, time_limit
from ..contract.schema import DEFAULT_INPUT, DEFAULT_OUTPUT, Schema
from ..errors import (
    ConfigError,
    ExecError,
    InputError,
    InvalidOutputError,
    RunError,
    RunTimeoutError,
    shorten,
)
from . import overrides
from .agent import ExecAgent
from .outcome import Outcome
from .values import validating

Launchable = BaseAgent | BaseNode | App


def as_app(agent: Launchable) -> App:
    if isinstance(agent, App):
        return agent
    if not isinstance(agent, BaseNode):
        raise ConfigError(f"expected an agent, a Workflow or an App, not {type(agent).__name__}")
    # ADK allows an agent some names that it refuses to an app.
    is_allowed = re.fullmatch(r"[a-zA-Z]\w*", agent.name, re.ASCII) and agent.name != "user"
    return App(name=agent.name if is_allowed else "agent", root_agent=agent)


def limit_on_whole(app: App, options: Mapping[str, Any]) -> float | None:
    """An ExecAgent keeps its own time. Around a tree, the limit is on the whole turn."""
    return None if isinstance(app.root_agent, ExecAgent) else options.get("timeout") or None


def out_of_time(app: App, seconds: float | None) -> RunTimeoutError:
    return RunTimeoutError(f"{app.name} timed out after {seconds:g} s")


@contextlib.contextmanager
def named_failures(app: App) -> Iterator[None]:
    """Whatever an agent, a tool or a node raises leaves as an ExecError."""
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
        said = shorten(f"{type(cause).__name__}: {cause}", 1000)
        raise RunError(f"{app.name} failed: {said}") from error


def schemas_of(agent: Launchable) -> tuple[Schema, Schema]:
    """What the agent takes and gives. One that declares nothing takes and gives text."""
    root: Any = as_app(agent).root_agent
    takes, gives = root.input_schema, root.output_schema
    return (
        DEFAULT_INPUT if takes is None else Schema.of(takes),
        DEFAULT_OUTPUT if gives is None else Schema.of(gives),
    )


async def ask(agent: Launchable, text: str | None = None) -> str:
    """Run an agent once, in a new session, and return its answer as JSON text.

    With no `text`, the input is input.json. If adk-exec is running this program as an agent,
    that run's files are used, and the answer is written where it expects one.
    """
    app, (takes, gives) = as_app(agent), schemas_of(agent)
    is_agent = text is None and files.INPUT_VARIABLE in os.environ
    seconds, each = limit_on_whole(app, overrides.current.get()), _options(app).get("timeout")
    try:
        async with asyncio.timeout(seconds):
            async with validating("the input", InputError, each):
                message = await time_limit.off_loop(lambda: _message(app, text, takes))
            with named_failures(app):
                # In its own task: a failing ParallelAgent can leave its task marked as cancelled.
                answer = await asyncio.create_task(_last_answer(app, message))
            async with validating(f"the answer of {app.name}", InvalidOutputError, each):
                answer_json = await time_limit.off_loop(lambda: _checked(answer, gives))
    except TimeoutError:
        raise out_of_time(app, seconds) from None
    if is_agent:
        output = Path(os.environ[files.OUTPUT_VARIABLE])
        files.ContractFiles(output.parent).keep(output, strict_json.encode(answer_json))
    return answer_json


async def check_input(app: App, text: str, takes: Schema) -> None:
    """For text that must be JSON: `ask` might take JSON that does not fit for plain text."""
    async with validating("the input", InputError, _options(app).get("timeout")):
        await takes.aload(text)


def _options(app: App) -> Mapping[str, Any]:
    root = app.root_agent
    return root.runner().options.given() if isinstance(root, ExecAgent) else overrides.current.get()


def _message(app: App, text: str | None, takes: Schema) -> str:
    subject = "the input"
    try:
        if text is None:
            run_dir = files.existing_directory(_options(app).get("run_dir"))
            path = Path(os.environ.get(files.INPUT_VARIABLE) or files.ContractFiles(run_dir).input)
            if not path.is_file():
                raise InputError(f"there is no input: none was given, and there is no file {path}")
            subject = str(path)
            given = strict_json.read_path(path)
        else:
            given = inputs.from_argument(text, takes)
        value = takes.load(given)
    except strict_json.DocumentError as problem:
        raise InputError(f"{subject} {problem}") from None
    is_prose = takes.is_default_for("input") and not isinstance(app.root_agent, ExecAgent)
    return str(value["input"]) if is_prose else given


async def _last_answer(app: App, text: str) -> Any:
    outcome = Outcome(app.name)
    async with InMemoryRunner(app=app) as runner:
        session = await runner.session_service.create_session(app_name=app.name, user_id="user")
        message = types.Content(role="user", parts=[types.Part(text=text)])
        events = runner.run_async(user_id="user", session_id=session.id, new_message=message)
        async with contextlib.aclosing(events):
            async for event in events:
                outcome.observe(event)
    return outcome.answer()


def _checked(answer: Any, gives: Schema) -> str:
    """ADK enforces no schema given as a dict, and none on what a callback says."""
    text = gives.with_aliases(_as_json(answer, gives))
    gives.load(text)
    return text


def _as_json(answer: Any, gives: Schema) -> str:
    if not isinstance(answer, str):
        text = strict_json.dump(answer)
        return strict_json.dump({"output": text}) if gives.is_default_for("output") else text
    if gives.is_default_for("output"):
        return strict_json.dump({"output": answer})
    return inputs.from_message(answer, gives)
