"""`adk-exec run`, and the flags that make a one-shot command a node of a run."""

from __future__ import annotations

import dataclasses
import json
import sys
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from adk_exec import ConfigError, ExecError, ExecRunner, Invocation, Result

from . import flags
from .exits import until_signalled
from .inspection import print_table

if TYPE_CHECKING:
    from adk_exec.jobs.teams import Node, Status

    from .output import Output

_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_timeout = click.option("--timeout", metavar="DURATION", help="Stop waiting after this long.")


def node_flags() -> list[click.Parameter]:
    return [
        click.Option(["--run"], metavar="NAME", help="Record this as a node of a team's run."),
        click.Option(["--node"], metavar="NAME", help="Its name there. By default, its role."),
        click.Option(
            ["--team"],
            metavar="[AGENT/]ROLE[=N]",
            multiple=True,
            help="Teammates for it to lead, such as explorer or codex/worker=3. It repeats.",
        ),
        click.Option(
            ["--coordination"],
            metavar="WAY",
            help="How nodes take messages: session (the default), tmux or oneshot.",
        ),
    ]


def take_node_flags(given: dict[str, Any]) -> dict[str, Any] | None:
    """Remove the values of `node_flags` from `given`, and return them. None without --run."""
    node_settings = {name: given.pop(name) for name in ("run", "node", "team", "coordination")}
    if node_settings["run"] is not None:
        if given["tmux"]:
            raise ConfigError("--tmux cannot be used with --run; give --coordination tmux")
        return node_settings
    for name in (name for name, value in node_settings.items() if value not in (None, ())):
        raise ConfigError(f"--{name} needs --run NAME")
    return None


class NodeRunner(ExecRunner):
    """A runner whose run is recorded as a node. It reports a lead's team on stderr."""

    def __init__(self, node_settings: dict[str, Any], output: Output, **options: Any) -> None:
        super().__init__(**options)
        self._node_settings, self._output = node_settings, output

    async def arun(self, task: Invocation | str, *_: Any, **keywords: Any) -> Result:
        from adk_exec.jobs import teams

        return await teams.astart(
            self, task, **self._node_settings, on_status=self._report_status, **keywords
        )

    def _report_status(self, node: Node) -> None:
        self._output.say(f"{time.strftime('%T')} {node.name}: {node.status}")


class _RelayingGroup(click.Group):
    """In a lead's shell, its commands are relayed to the process that runs the lead."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from adk_exec.jobs import teams

        if not ctx.resilient_parsing and (code := teams.relay(["run", *args])) is not None:
            ctx.exit(code)
        return super().parse_args(ctx, args)


@click.group(cls=_RelayingGroup, epilog="\b\nExample:\n  adk-exec run view auth")
def run() -> None:
    """Follow and steer a team that --run has started."""


@run.command("list", epilog="\b\nExample:\n  adk-exec run list --json")
@_as_json
def list_command(as_json: bool) -> None:
    """List the runs, the most recently active first."""
    from adk_exec.jobs import teams

    found = teams.list_all()
    if as_json:
        click.echo(json.dumps([dataclasses.asdict(one) for one in found], default=str))
        return
    rows: list[tuple[object, ...]] = [("NAME", "NODES", "TOKENS", "COST")]
    for one in found:
        nodes = one.nodes.values()
        counts = ", ".join(f"{n} {word}" for word, n in Counter(x.status for x in nodes).items())
        cost = sum(node.cost for node in nodes)
        rows.append((one.name, counts, sum(node.tokens for node in nodes), f"${cost:.2f}"))
    print_table(rows)


@run.command(epilog="\b\nExample:\n  adk-exec run view auth\n  adk-exec run view auth worker-1")
@click.argument("name", metavar="RUN")
@click.argument("node", required=False)
@_as_json
def view(name: str, node: str | None, as_json: bool) -> None:
    """Draw a run's team, or show all of one node's messages."""
    from adk_exec.jobs import teams

    if node:
        sent = teams.messages(name, node)
        _print(json.dumps([vars(one) for one in sent]) if as_json else teams.transcript(sent))
    else:
        found = teams.view(name)
        _print(
            json.dumps(dataclasses.asdict(found), default=str) if as_json else teams.render(found)
        )


@run.command(epilog="\b\nExample:\n  adk-exec run mark auth worker-1 --status done")
@click.argument("name", metavar="RUN")
@click.argument("node")
@click.option(
    "--status",
    required=True,
    metavar="STATUS",
    help="planned, starting, busy, idle, done, failed or unknown.",
)
def mark(name: str, node: str, status: Status) -> None:
    """Set a node's status by hand."""
    from adk_exec.jobs import teams

    click.echo(f"{node}: {teams.mark(name, node, status).status}")


@run.command(
    params=flags.text_or_file("prompt", "TEXT", "The message.", "-p"),
    epilog="\b\nExample:\n  adk-exec run message auth worker-1 -p 'Add token refresh' --async",
)
@click.argument("name", metavar="RUN")
@click.argument("node")
@click.option("--async", "in_background", is_flag=True, help="Queue it, and return at once.")
@_timeout
def message(name: str, node: str, in_background: bool, timeout: str | None, **given: Any) -> None:
    """Send a node a prompt, and print its reply."""
    from adk_exec.jobs import teams

    prompt = flags.read_either(given, "prompt")
    if prompt is None and sys.stdin and not sys.stdin.isatty():
        prompt = flags.read_text("-", "the prompt on stdin")
    if not prompt:
        raise ConfigError("there is nothing to send: give --prompt, or a prompt on stdin")
    try:
        sending = teams.amessage(name, node, prompt, wait=not in_background, timeout=timeout)
        sent = until_signalled(sending)
    except ExecError as error:  # It may quote the agent.
        error.args = (teams.strip_control_chars(str(error)),)
        raise
    queued = f"message {sent.number} is queued for {node}"
    _print(queued if in_background else teams.strip_control_chars(sent.reply or ""))


@run.command(epilog="\b\nExample:\n  adk-exec run wait auth --timeout 30m")
@click.argument("name", metavar="RUN")
@_timeout
def wait(name: str, timeout: str | None) -> None:
    """Wait until no node is at work, and print each one's last message.

    The exit code is 1 if a node has failed.
    """
    from adk_exec.jobs import teams

    ended = until_signalled(teams.wait_async(name, timeout=timeout))
    _print(teams.replies(ended))
    if any(node.status == "failed" for node in ended.nodes.values()):
        sys.exit(1)


def _print(text: str) -> None:
    click.echo(text.encode(errors="replace"))
