"""The top-level command, which imports only the subcommand that is asked for."""

from __future__ import annotations

import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from adk_exec.errors import ConfigError, ExecError, exit_code_for, shorten, unknown
from adk_exec.history import asked_by

from .arguments import is_sentence
from .startup import collector_paused

_BY_HEADING = {
    "Other ways to run": {
        "exec": "literal:exec_command",
        "launch": "launch_file:launch_command",
        "race": "race:race_command",
    },
    "After a run": {
        "changes": "changes:changes",
        "history": "history:history",
        "sessions": "sessions:sessions",
    },
    "Jobs and teams": {
        "batch": "batch:batch",
        "cron": "cron:cron",
        "run": "teams:run",
        "worker": "batch:worker",
    },
    "tmux sessions": {name: f"tmux:{name}" for name in ("attach", "send", "rename", "kill")},
    "Setting up": {
        "quickstart": "about:quickstart",
        "docker": "docker:docker",
        "skill": "skill:skill",
        "completion": "about:completion",
        "capabilities": "about:capabilities",
        "version": "about:version",
    },
}
_COMMANDS = {name: place for members in _BY_HEADING.values() for name, place in members.items()}
_SERVING = {name: f"serving:{name}" for name in ("console", "web", "api", "a2a", "mcp")}


class App(click.Group):
    """With an agent, the default command runs it."""

    def __init__(self, agent: Any = None) -> None:
        about = "Run any coding-agent CLI: you get a value that fits your schema, or a named error."
        more = "adk-exec COMMAND --help describes a command, and -v prints the version."
        super().__init__(
            help=about, epilog=more, context_settings={"help_option_names": ["-h", "--help"]}
        )
        self.agent = agent

    def names_by_heading(self) -> dict[str, list[str]]:
        from adk_exec.backends import backend_names

        serving = {} if self.agent is None else {"Serving this agent": [*_SERVING]}
        others = {heading: [*members] for heading, members in _BY_HEADING.items()}
        return serving | {"Agents": [*backend_names()]} | others

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in self.names_by_heading().values() for name in names]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from .headings import write_commands

        commands = {
            heading: {name: found for name in names if (found := self.get_command(ctx, name))}
            for heading, names in self.names_by_heading().items()
        }
        write_commands(commands, formatter)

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
        if arguments[:1] in (["--version"], ["-v"]):
            return self, ["version", *arguments[1:]]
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
    sdk_command, kind = _sdk_command(words), "error"
    try:
        with asked_by(via="command"):  # Standing alone, click prints a usage error itself.
            sys.exit(command.main(words, name, standalone_mode=sdk_command is None, obj=app))
    except click.UsageError as error:
        message, code, kind = error.format_message(), error.exit_code, ConfigError.kind
    except click.Abort:
        message, code = "interrupted", 1
    except ExecError as error:
        message, code, kind = str(error), exit_code_for(error), error.kind
    except MemoryError:  # Said below, when the traceback no longer holds the memory.
        message, code = "ran out of memory; an input, a schema or an answer is too large for it", 1
    except Exception as error:
        # The author of an agent needs to see where its code failed.
        if app.agent is not None or words[:1] == ["launch"] or "--debug" in words:
            raise
        message, code = f"unexpected {type(error).__name__}: {shorten(str(error), 1000)}", 1
    if sdk_command:
        from .sdk import print_error

        print_error(sdk_command, message, code, kind)
    else:
        click.echo(f"{name or os.path.basename(sys.argv[0])}: {message}", err=True)  # noqa: PTH119
    sys.exit(code)


def _sdk_command(words: list[str]) -> str | None:
    """With --sdk-format, the name under which to report an error."""
    if not any(word.startswith("--sdk-format") for word in words):
        return None
    from .flags import taking_values
    from .oneshot import backend_command
    from .sdk import requested_command

    return requested_command(words, taking_values(backend_command(None).params))
