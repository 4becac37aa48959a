"""`adk-exec run`: following and steering a team."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from adk_exec import ExecError
from adk_exec.usage import format_cost

from . import flags, sdk, sdk_reports
from .exits import until_signalled
from .inspection import print_table

if TYPE_CHECKING:
    from adk_exec.jobs.teams import Status


_timeout = click.option("--timeout", metavar="DURATION", help="Stop waiting after this long.")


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


@run.command("list", params=[flags.sdk_flag()], epilog="\b\nExample:\n  adk-exec run list --json")
@flags.as_json
def list_command(as_json: bool, sdk_format: str | None) -> None:
    """List the runs, the most recently active first."""
    from adk_exec.jobs import teams

    found = teams.list_all()
    if sdk_format:
        sdk.refuse({"--json": as_json})
        sdk_reports.print_runs(found)
        return
    if as_json:
        click.echo(json.dumps([dataclasses.asdict(one) for one in found], default=str))
        return
    rows: list[tuple[object, ...]] = [("NAME", "NODES", "TOKENS", "COST")]
    for one in found:
        nodes = one.nodes.values()
        counts = ", ".join(f"{n} {word}" for word, n in Counter(x.status for x in nodes).items())
        cost = sum(node.cost for node in nodes)
        rows.append((one.name, counts, sum(node.tokens for node in nodes), format_cost(cost)))
    print_table(rows)


@run.command(
    params=[flags.sdk_flag()],
    epilog="\b\nExample:\n  adk-exec run view auth\n  adk-exec run view auth worker-1",
)
@click.argument("name", metavar="RUN")
@click.argument("node", required=False)
@flags.as_json
def view(name: str, node: str | None, as_json: bool, sdk_format: str | None) -> None:
    """Draw a run's team, or show all of one node's messages."""
    from adk_exec.jobs import teams

    if sdk_format:
        sdk.refuse({"--json": as_json, "a node's name": node})
        sdk_reports.print_run(teams.view(name))
    elif node:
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
    help="planned, starting, busy, waiting, idle, done, failed or unknown.",
)
def mark(name: str, node: str, status: Status) -> None:
    """Set a node's status by hand."""
    from adk_exec.jobs import teams

    click.echo(f"{node}: {teams.mark(name, node, status).status}")


@run.command(
    params=[
        *flags.text_or_file("prompt", "TEXT", "The message.", "-p"),
        flags.print_command_flag(),
    ],
    epilog="\b\nExample:\n  adk-exec run message auth worker-1 -p 'Add token refresh' --async",
)
@click.argument("name", metavar="RUN")
@click.argument("node")
@click.option("--async", "in_background", is_flag=True, help="Queue it, and return at once.")
@_timeout
def message(name: str, node: str, in_background: bool, timeout: str | None, **given: Any) -> None:
    """Send a node a prompt, and print its reply."""
    from adk_exec.jobs import teams

    prompt = flags.read_message(given)
    if given["print_command"]:
        _print(teams.preview_message(name, node, prompt))
        return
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


@run.command(epilog="\b\nExample:\n  adk-exec run cancel auth\n  adk-exec run cancel auth worker-1")
@click.argument("name", metavar="RUN")
@click.argument("node", required=False)
def cancel(name: str, node: str | None) -> None:
    """Stop a run's nodes, or one, and withdraw their messages."""
    from adk_exec.jobs import teams

    _print(teams.render(teams.cancel(name, node)))


@run.command(epilog="\b\nExample:\n  adk-exec run rm auth")
@click.argument("name", metavar="RUN")
@click.option("--force", is_flag=True, help="Even if it is at work, or has changes with no branch.")
def rm(name: str, force: bool) -> None:
    """Delete a run, with its messages and logs."""
    from adk_exec.jobs import teams

    teams.remove(name, force=force)
    click.echo(f"the run {name} is removed")


def _print(text: str) -> None:
    click.echo(text.encode(errors="replace"))
