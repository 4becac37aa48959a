"""Writes reference.md from the code. `make format` runs it, and a test checks that it was run."""

from collections.abc import Iterator
from pathlib import Path

import click

from adk_exec.backends import backend_names
from adk_exec.launcher.agents import agent_command
from adk_exec.launcher.app import App
from adk_exec.launcher.oneshot import backend_command
from adk_exec.options import SPECS

PAGE = Path(__file__).with_name("reference.md")
SCOPES = {"all": "any", "command": "a command", "backend": "a backend", "some": "some backends"}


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


def page() -> str:
    lines = ["# Reference", "", "Generated from the code by `docs/generate_reference.py`.", ""]
    lines += [
        "## Options",
        "",
        "The keywords of `ExecRunner` and `ExecAgent`, and their flags.",
        "",
    ]
    lines += ["| Keyword | Flag | For | In config.toml | Meaning |", "|---|---|---|---|---|"]
    for name, spec in SPECS.items():
        flags = ", ".join(f"`{flag}`" for flag in spec.flags)
        cells = (f"`{name}`", flags, SCOPES[spec.applies_to], "yes" * spec.is_setting, spec.help)
        lines.append(f"| {' | '.join(cells)} |")
    for path, command in commands():
        context = click.Context(command)
        usage = [
            w
            for p in command.params
            if isinstance(p, click.Argument)
            for w in p.get_usage_pieces(context)
        ]
        title = " ".join([path, *(word for word in usage if word not in path)])
        about = (command.help or "").replace("\b", "").strip().split("\n\n")
        lines += ["", f"## `{title}`", "", " ".join(" ".join(about).split())]
        shown = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
        own = [p for p in shown if not (p.name in SPECS and SPECS[p.name].flags)]
        if len(shown) - len(own) > 6:
            lines += ["", "It takes the flags of the [options](#options) that apply, and these:"]
            shown = own
        lines += ["", "| Flag | Meaning |", "|---|---|"] if shown else []
        for flag, meaning in filter(None, (option.get_help_record(context) for option in shown)):
            lines.append(f"| `{flag.replace('|', ', ')}` | {meaning.replace('|', ', ')} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
