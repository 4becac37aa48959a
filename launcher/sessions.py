"""`adk-exec sessions`."""

from __future__ import annotations

import dataclasses
import json
from datetime import datetime

import click

from adk_exec.runner import list_sessions, remove_session

from . import flags
from .inspection import print_table

_agent = click.option("--agent", metavar="NAME", help="Only this agent's.")


@click.group(epilog="\b\nExample:\n  adk-exec sessions list")
def sessions() -> None:
    """List and remove the sessions that --session has named."""


@sessions.command("list", epilog="\b\nExample:\n  adk-exec sessions list --agent codex")
@_agent
@flags.as_json
def list_command(agent: str | None, as_json: bool) -> None:
    """List them, the most recently used first."""
    found = list_sessions(agent)
    if as_json:
        click.echo(json.dumps([dataclasses.asdict(session) for session in found]))
        return
    rows = [
        (
            s.name,
            s.backend,
            f"{datetime.fromisoformat(s.updated).astimezone():%F %R}",
            s.id,
            s.run_dir,
        )
        for s in found
    ]
    print_table([("NAME", "AGENT", "USED", "ID", "DIRECTORY"), *rows])


@sessions.command("rm", epilog="\b\nExample:\n  adk-exec sessions rm bughunt")
@click.argument("names", nargs=-1, required=True)
@_agent
def remove_command(names: tuple[str, ...], agent: str | None) -> None:
    """Forget these names. The CLI keeps its own transcripts.

    A session made with --docker also loses its container's home, with the transcripts and any
    refreshed login in it.
    """
    for name in names:
        remove_session(name, agent)
