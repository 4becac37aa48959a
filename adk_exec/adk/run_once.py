"""Running any ADK agent once, through ADK's own Runner."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Mapping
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
from ..host import PermissionRequest
from ..options.keywords import RunOptions
from ..runner import terminal_prompt
from ..runner.deadline import Deadline
from . import overrides, paused_runs
from .apps import AgentLike, as_app, as_exec_errors, schemas_of, timeout_error, turn_timeout
from .base_agent import BaseExecAgent
from .turn_tracker import CONFIRMATION, TurnTracker
from .values import validating


async def ask(
    agent: AgentLike,
    text: str | None = None,
    *,
    on_terminal: bool = False,
    **options: Unpack[RunOptions],
) -> str:
    """Run an agent once, in a new session, and return its answer as JSON text.

        answer = json.loads(await ask(reviewer, "Review the last commit", timeout="10m"))

    The options win over those of each ExecAgent inside. With no `text`, the input is input.json.
    If adk-exec is running this program as an agent, that run's files are used, and the answer is
    written where it expects one. With `on_terminal`, the agent's requests for confirmation go to
    the terminal, if there is one. Otherwise a pause is a NoAnswerError.
    """
    with overrides.overriding(**options):
        answer_json = await _checked_answer(as_app(agent), text, on_terminal)
    if text is None and files.INPUT_VARIABLE in os.environ:
        output = Path(os.environ[files.OUTPUT_VARIABLE])
        files.ContractFiles(output.parent).keep(output, strict_json.encode(answer_json))
    return answer_json


async def _checked_answer(app: App, text: str | None, on_terminal: bool) -> str:
    input_schema, output_schema = schemas_of(app)
    seconds = turn_timeout(app, overrides.current.get())
    check_seconds = _options(app).get("timeout")
    (deadline := Deadline()).start(seconds)

    async def confirm(call: types.FunctionCall) -> types.Part:
        asked = (call.args or {}).get("originalFunctionCall") or {}
        request = PermissionRequest(str(asked.get("name")), asked.get("args") or {}, "other")
        with deadline.paused():
            answer = {"confirmed": await terminal_prompt.ask(app.name, request)}
        return types.Part(
            function_response=types.FunctionResponse(id=call.id, name=call.name, response=answer)
        )

    try:
        async with deadline.enforced():
            async with validating("the input", InputError, check_seconds):
                message = await time_limit.off_loop(lambda: _message(app, text, input_schema))
            with as_exec_errors(app):
                # In its own task: a failing ParallelAgent can leave its task marked as cancelled.
                asks = confirm if on_terminal and terminal_prompt.is_available() else None
                answer = await asyncio.create_task(_last_answer(app, message, asks))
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


async def _last_answer(
    app: App, text: str, confirm: Callable[[types.FunctionCall], Awaitable[types.Part]] | None
) -> Any:
    async with InMemoryRunner(app=app) as runner, contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(paused_runs.end_all, service=runner.session_service)
        session = await runner.session_service.create_session(app_name=app.name, user_id="user")
        parts = [types.Part(text=text)]
        while True:
            tracker, message = TurnTracker(app.name), types.Content(role="user", parts=parts)
            events = runner.run_async(user_id="user", session_id=session.id, new_message=message)
            async with contextlib.aclosing(events):
                async for event in events:
                    tracker.observe(event)
            tracker.check(needs_answer=True)
            if not (confirm and {call.name for call in tracker.waiting} == {CONFIRMATION}):
                return tracker.answer()
            parts = [await confirm(call) for call in tracker.waiting]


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
