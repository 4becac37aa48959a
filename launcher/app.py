"""The top-level command, which imports only the subcommand that is asked for."""

from __future__ import annotations

import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from adk_exec.errors import ExecError, exit_code_for, shorten, unknown
from adk_exec.history import asked_by

from .arguments import is_sentence
from .startup import collector_paused

_COMMANDS = {
    "exec": "literal:exec_command",
    "launch": "launch_file:launch_command",
    "race": "race:race_command",
    "batch": "batch:batch",
    "cron": "cron:cron",
    "worker": "batch:worker",
    "run": "teams:run",
    "changes": "changes:changes",
    "history": "history:history",
    "sessions": "sessions:sessions",
    "docker": "docker:docker",
    **{name: f"tmux:{name}" for name in ("attach", "send", "rename", "kill")},
    "skill": "skill:skill",
    "completion": "about:completion",
    "quickstart": "about:quickstart",
    "version": "about:version",
}
_SERVING = {name: f"serving:{name}" for name in ("console", "web", "api", "a2a", "mcp")}


class App(click.Group):
    """With an agent, the default command runs it."""

    def __init__(self, agent: Any = None) -> None:
        about = "Run any coding-agent CLI: you get a value that fits your schema, or a named error."
        super().__init__(help=about, context_settings={"help_option_names": ["-h", "--help"]})
        self.agent = agent

    def list_commands(self, ctx: click.Context) -> list[str]:
        from adk_exec.backends import backend_names

        return [*(() if self.agent is None else _SERVING), *backend_names(), *_COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if place := (_COMMANDS | _SERVING).get(cmd_name):
            command: click.Command = pkgutil.resolve_name(f"{__package__}.{place}")
            return command
        from adk_exec.backends import is_backend

        from .oneshot import backend_command

        return backend_command(cmd_name) if is_backend(cmd_name) else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if command := self.get_command(ctx, args[0]):  # Asking super() would build it again.
            return args[0], command, args[1:]
        if not ctx.resilient_parsing:
            ctx.fail(unknown("command", args[0], self.list_commands(ctx)))
        return super().resolve_command(ctx, args)

    def entry_for(self, arguments: list[str]) -> tuple[click.Command, list[str]]:
        if arguments[:1] == ["--version"]:
            return self, ["version"]
        if self.agent is not None and (not arguments or arguments[0].startswith("-")):
            from .agents import agent_command

            return agent_command(self.agent, others=self), arguments
        # As in Headless, flags with no command, or a piped prompt, go to the default agent.
        is_flag = (
            arguments and arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")
        )
        is_prompt = self.agent is None and arguments and is_sentence(arguments[0])
        is_piped = not (arguments or (sys.stdin and sys.stdin.isatty()) or _is_completing())
        if is_flag or is_prompt or is_piped:
            from .oneshot import backend_command

            return backend_command(None), arguments
        return self, arguments


def _is_completing() -> bool:
    return "_ADK_EXEC_COMPLETE" in os.environ


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """The `adk-exec` command."""
    first = sys.argv[1] if sys.argv[1:] else ""
    if arguments is None and (first == "exec" or first not in _COMMANDS):
        with collector_paused():
            from . import oneshot  # noqa: F401
    run(App(), arguments, "adk-exec")


def launch(agent: Any, arguments: Sequence[str] | None = None) -> NoReturn:
    """Make this program a command line for an agent, with every `adk-exec` command besides."""
    run(App(agent), arguments, None)


def run(app: App, arguments: Sequence[str] | None, name: str | None) -> NoReturn:
    command, words = app.entry_for(list(sys.argv[1:] if arguments is None else arguments))
    try:
        with asked_by(via="command"):
            command.main(words, name, obj=app)
    except ExecError as error:
        message, code = str(error), exit_code_for(error)
    except MemoryError:  # Said below, when the traceback no longer holds the memory.
        message, code = "ran out of memory; an input, a schema or an answer is too large for it", 1
    except Exception as error:
        # The author of an agent needs to see where its code failed.
        if app.agent is not None or words[:1] == ["launch"] or "--debug" in words:
            raise
        message, code = f"unexpected {type(error).__name__}: {shorten(str(error), 1000)}", 1
    click.echo(f"{name or os.path.basename(sys.argv[0])}: {message}", err=True)  # noqa: PTH119
    sys.exit(code)
