"""`adk-exec race`: one task for several agents, and the winner's answer on stdout."""

from __future__ import annotations

import shlex
from typing import Any

import click

from adk_exec import ConfigError, ExecRunner, Invocation, Result, RunError, arace
from adk_exec.backends import backend_names, is_backend
from adk_exec.errors import unknown
from adk_exec.events import Event
from adk_exec.options import SPECS
from adk_exec.places.piped import is_stdin

from . import flags
from .arguments import is_sentence
from .exits import until_signalled
from .output import Output, output_flags, showing_warnings
from .race_display import RaceDisplay
from .stdin import warning_if_unread
from .tasks import take_task, task_flags

_WITHOUT_FLAG = ("workspace", "session", "resume", "worktree", "track_changes")


def _runners(entries: list[str], given: dict[str, Any]) -> list[ExecRunner]:
    runners = []
    for entry in entries:
        name, _, detail = entry.partition(":")
        if name == "exec":
            runners.append(ExecRunner(_command(entry, detail), **given))
        elif is_backend(name):
            own: dict[str, Any] = {"backend": name, "model": detail or given["model"]}
            runners.append(ExecRunner(**given | own))
        else:
            raise ConfigError(unknown("agent", name, backend_names()))
    return runners


def _command(entry: str, line: str) -> list[str]:
    try:
        words = shlex.split(line)
    except ValueError as problem:
        raise ConfigError(f"{entry!r} is not a command line: {problem}") from None
    if not words:
        raise ConfigError("exec needs a command line, as in exec:./my-agent")
    return words


def _take_entries(given: dict[str, Any]) -> list[str]:
    """As after one agent's name, a last argument of several words is the prompt."""
    entries = list(given.pop("entries"))
    if is_sentence(entries[-1]) and not entries[-1].startswith("exec:"):
        if given["prompt"] is not None or given["prompt_file"] is not None:
            raise ConfigError("the prompt is given twice: by a flag, and as the last argument")
        given["prompt"] = entries.pop()
    if not entries:
        raise ConfigError("name the agents before the prompt, as in `adk-exec race codex claude`")
    return entries


def _race(**given: Any) -> None:
    output, entries = Output.take(given), _take_entries(given)
    given["backend"] = entries[0]  # Any value makes a prompt alone a task in text mode.
    task = take_task(given)
    del given["backend"]
    runners = _runners(entries, given | flags.debug_sinks(output.debug))
    is_attached = any(map(is_stdin, given["files"] or ()))
    with warning_if_unread(None if is_attached else "--file - attaches it"):
        until_signalled(_run(runners, task, output))


async def _run(runners: list[ExecRunner], task: Invocation | str, output: Output) -> None:
    display = RaceDisplay(is_live=output.can_show_progress)
    is_typed = isinstance(task, Invocation)

    def show(event: Event) -> None:
        if output.events:
            output.print_record(event.to_json())
        display.update(event)

    try:
        with display, showing_warnings(display.say):
            result = await arace(runners, task, on_event=show)
    except RunError as error:
        if output.native:
            usage = error.result and error.result.usage.to_json()
            failure = {"error": str(error), "kind": error.kind, "usage": usage}
            output.print_record({"winner": None, "runners": display.to_json(), **failure})
        output.print_failure(error, is_typed)
        raise
    if output.native:
        summary = {"winner": display.winner, "runners": display.to_json()}
        output.print_record(summary | result.to_json())
    output.print_result(result, is_typed)
    display.say(_advice(display.winner, result))


def _advice(winner: str | None, result: Result) -> str:
    if not (result.changes and result.changes.files):
        return f"{winner} won, and changed no file"
    return f"{winner} won. To apply its changes: adk-exec changes apply {result.changes.id}"


race_command = flags.Command(
    "race",
    callback=_race,
    params=[
        click.Argument(["entries"], nargs=-1, required=True, metavar="AGENT[:MODEL]... [PROMPT]"),
        *task_flags("The task; in typed mode, the instructions."),
        *flags.option_flags(name for name in SPECS if name not in _WITHOUT_FLAG),
        *output_flags("Print the result, and how each agent ended, as JSON."),
    ],
    help="Give one task to several agents, and keep the first change that passes.\n\n"
    "Each works in a git worktree of its own, and the flags apply to each. "
    "exec:COMMAND enters any other program.",
    epilog="\b\nExample:\n"
    "  adk-exec race codex claude:opus --verify 'pytest -q' -p 'Fix the date parser'",
)
