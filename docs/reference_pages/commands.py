"""Each command, with its flags and its examples."""

import inspect
from collections.abc import Iterator

import click

from adk_exec.backends import backend_names
from adk_exec.launcher.agents import agent_command
from adk_exec.launcher.app import App
from adk_exec.launcher.oneshot import backend_command
from adk_exec.options import SPECS

from . import one_line, table


class _Agent:
    name, description = "agent", "Run the agent once."


def commands() -> Iterator[tuple[str, click.Command]]:
    """Each command once. The backends' differ only in which flags they hide."""
    app = App(_Agent())
    context = click.Context(app)
    yield "adk-exec [AGENT]", backend_command(None)
    yield "adk-exec launch FILE", agent_command(app.agent, app)
    for name in app.list_commands(context):
        if name not in backend_names() and (command := app.get_command(context, name)):
            is_served = name not in App().list_commands(context)
            path = f"adk-exec launch FILE {name}" if is_served else f"adk-exec {name}"
            members = command.commands.items() if isinstance(command, click.Group) else ()
            yield from ((f"{path} {word}", member) for word, member in members)
            if not members:
                yield path, command


def page() -> Iterator[str]:
    yield "# Commands"
    yield "Each command also has `--help`."
    for path, command in commands():
        context = click.Context(command)
        arguments = (each for each in command.params if isinstance(each, click.Argument))
        usage = [word for each in arguments for word in each.get_usage_pieces(context)]
        yield f"## `{' '.join([path, *(word for word in usage if word not in path)])}`"
        for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
            is_verbatim = paragraph.startswith("\b")
            yield _code(paragraph) if is_verbatim else one_line(paragraph)
        if command.epilog:
            yield _code(inspect.cleandoc(command.epilog))
        shown = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
        own = [p for p in shown if not (p.name in SPECS and SPECS[p.name].flags)]
        if len(shown) - len(own) > 6:
            yield "It takes the flags of the [options](options.md) that apply, and these:"
            shown = own
        records = filter(None, (option.get_help_record(context) for option in shown))
        rows = [(f"`{flag}`".replace("|", ", "), text.replace("|", ", ")) for flag, text in records]
        if rows:
            yield table(("Flag", "Meaning"), rows)


def _code(text: str) -> str:
    lines = [line.strip() for line in text.replace("\b", "").strip().splitlines()]
    return "\n".join(["```sh", *(line for line in lines if not line.startswith("Example")), "```"])
