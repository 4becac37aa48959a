"""Running any ADK agent once, through ADK's own Runner."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from google.genai import types

from ..contract import files, inputs, strict_json, time_limit
from ..contract.schema import Schema
from ..errors import (
    InputError,
    InvalidOutputError,
)
from ..options.keywords import RunOptions
from . import overrides
from .apps import AgentLike, as_app, as_exec_errors, schemas_of, timeout_error, turn_timeout
from .base_agent import BaseExecAgent
from .turn_tracker import TurnTracker
from .values import validating


async def ask(agent: AgentLike, text: str | None = None, **options: Unpack[RunOptions]) -> str:
    """Run an agent once, in a new session, and return its answer as JSON text.

        answer = json.loads(await ask(reviewer, "Review the last commit", timeout="10m"))

    The options win over those of each ExecAgent inside. With no `text`, the input is input.json.
    If adk-exec is running this program as an agent, that run's files are used, and the answer is
    written where it expects one.
    """
    with overrides.overriding(**options):
        answer_json = await _checked_answer(as_app(agent), text)
    if text is None and files.INPUT_VARIABLE in os.environ:
        output = Path(os.environ[files.OUTPUT_VARIABLE])
        files.ContractFiles(output.parent).keep(output, strict_json.encode(answer_json))
    return answer_json


async def _checked_answer(app: App, text: str | None) -> str:
    input_schema, output_schema = schemas_of(app)
    seconds = turn_timeout(app, overrides.current.get())
    check_seconds = _options(app).get("timeout")
    try:
        async with asyncio.timeout(seconds):
            async with validating("the input", InputError, check_seconds):
                message = await time_limit.off_loop(lambda: _message(app, text, input_schema))
            with as_exec_errors(app):
                # In its own task: a failing ParallelAgent can leave its task marked as cancelled.
                answer = await asyncio.create_task(_last_answer(app, message))
            async with validating(f"the answer of {app.name}", InvalidOutputError, check_seconds):
                return await time_limit.off_loop(lambda: _checked(answer, output_schema))
    except TimeoutError:
        raise timeout_error(app, seconds) from None


async def check_input(app: App, text: str, input_schema: Schema) -> None:
    """Refuse JSON that does not fit, which `ask` might otherwise accept as plain text."""
    async with validating("the input", InputError, _options(app).get("timeout")):
        await input_schema.aload(text)


def _options(app: App) -> Mapping[str, Any]:
    root = app.root_agent
    return (
        root.run_options().given() if isinstance(root, BaseExecAgent) else overrides.current.get()
    )


def _message(app: App, text: str | None, input_schema: Schema) -> str:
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
            given = inputs.from_argument(text, input_schema)
        value = input_schema.load(given)
    except strict_json.DocumentError as problem:
        raise InputError(f"{subject} {problem}") from None
    is_prose = input_schema.is_default_for("input") and not isinstance(
        app.root_agent, BaseExecAgent
    )
    return str(value["input"]) if is_prose else given


async def _last_answer(app: App, text: str) -> Any:
    tracker = TurnTracker(app.name)
    async with InMemoryRunner(app=app) as runner:
        session = await runner.session_service.create_session(app_name=app.name, user_id="user")
        message = types.Content(role="user", parts=[types.Part(text=text)])
        events = runner.run_async(user_id="user", session_id=session.id, new_message=message)
        async with contextlib.aclosing(events):
            async for event in events:
                tracker.observe(event)
    return tracker.answer()


def _checked(answer: Any, output_schema: Schema) -> str:
    """ADK enforces no schema given as a dict, and none on what a callback says."""
    text = output_schema.with_aliases(_as_json(answer, output_schema))
    output_schema.load(text)
    return text


def _as_json(answer: Any, output_schema: Schema) -> str:
    if not isinstance(answer, str):
        text = strict_json.dump(answer)
        return (
            strict_json.dump({"output": text}) if output_schema.is_default_for("output") else text
        )
    if output_schema.is_default_for("output"):
        return strict_json.dump({"output": answer})
    return inputs.from_message(answer, output_schema)
