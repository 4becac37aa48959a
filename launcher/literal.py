"""`adk-exec exec`: one run of a literal command."""

from __future__ import annotations

from typing import Any

import click

from adk_exec import ConfigError

from . import flags
from .oneshot import common_flags, run_once
from .output import Output
from .tasks import task_flags


def with_usual_terminal(given: dict[str, Any]) -> dict[str, Any]:
    """As in ainvoke, `exec` has a terminal by default, where there can be one."""
    is_local = not (given["docker"] or given["modal"])
    return given | {"use_tty": is_local} if given["use_tty"] is None else given


def _run_command(**given: Any) -> None:
    if given.pop("tmux"):
        raise ConfigError("--tmux needs an agent with a known TUI, as in `adk-exec codex --tmux`")
    output = Output.take(given)
    run_once(with_usual_terminal(given), output)


exec_command = flags.Command(
    "exec",
    callback=_run_command,
    params=[
        click.Argument(["cmd"], nargs=-1, required=True),
        *task_flags("Instructions."),
        *common_flags("all", "command"),
        click.Option(["--tmux"], is_flag=True, hidden=True),
    ],
    help="Run any program under the input.json and output.json contract.\n\n"
    "It gets a pseudo-terminal unless --tty=false. Put -- before a command that has flags.",
    epilog="\b\nExample:\n  adk-exec exec --input Ada --prompt 'Greet them.' -- ./my-agent --fast",
)
