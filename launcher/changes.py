"""`adk-exec changes`."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
from collections.abc import Iterable
from datetime import datetime

import click

from adk_exec import Changes, ChangesError
from adk_exec.changes import afind_changes, alist_changes, aprune_changes
from adk_exec.errors import escaped

from . import flags
from .exits import until_signalled
from .inspection import print_table
from .output import say, showing_warnings

_id = click.argument("id", required=False)
_all = click.option("--all", "everywhere", is_flag=True, help="Take those of every repository.")
_force = click.option(
    "--force", is_flag=True, help="Also destroy other work in the worktree, such as later edits."
)
_skip_nested = click.option(
    "--skip-nested", is_flag=True, help="Leave out the work in submodules and nested repositories."
)


def _example(*lines: str) -> str:
    return "\b\nExample:" + "".join(f"\n  adk-exec changes {line}" for line in lines)


@click.group(epilog=_example("list", "show", "apply"))
@click.pass_context
def changes(context: click.Context) -> None:
    """Review, apply and undo what runs did to a repository.

    An ID is an id or its start, a branch, or a workspace's name. It can be left out where the
    repository has only one set of changes to choose.
    """
    context.with_resource(showing_warnings(say))


@changes.command("list", epilog=_example("list --all"))
@_all
@flags.as_json
def list_command(everywhere: bool, as_json: bool) -> None:
    """List this repository's changes, the newest first."""
    found = until_signalled(alist_changes(None if everywhere else "."))
    if as_json:
        click.echo(json.dumps([dataclasses.asdict(summary) for summary in found]))
        return
    rows = [("ID", "KIND", "NAME", "STATE", "CHECKS", "FILES", "UPDATED", "REPOSITORY")]
    for s in found:
        updated = f"{datetime.fromisoformat(s.updated).astimezone():%F %R}"
        name, repository = escaped(s.name or ""), escaped(s.repository or "")
        about = (s.id, s.kind, name, s.state, s.checks or "-", str(s.file_count))
        rows.append((*about, updated, repository))
    print_table(row if everywhere else row[:-1] for row in rows)


@changes.command(epilog=_example("show fix", "show --json"))
@_id
@flags.as_json
def show(id: str | None, as_json: bool) -> None:
    """Print the diff."""
    found = _find(id)
    if as_json:
        click.echo(json.dumps(found.to_json()))
        return
    if found.diff is None:
        raise ChangesError(
            f"the diff is too large; run `git diff {found.base} {found.commit}`"
            if found.files
            else f"the repository of {found.id} is gone"
        )
    if sys.stdout.isatty():
        click.echo(escaped(found.diff, allowed="\n\t"), nl=False)
    else:
        click.echo(os.fsencode(found.diff), nl=False)
    for name in (name for name in found.files if name.endswith("/")):
        say(f"the diff leaves out the work in {escaped(name)}")


@changes.command(epilog=_example("apply", "apply fix"))
@_id
@_skip_nested
def apply(id: str | None, skip_nested: bool) -> None:
    """Merge the changes into your working files: all of them, or none."""
    found = _find(id)
    _report(f"Applied {found.id}", until_signalled(found.aapply(skip_nested=skip_nested)))


@changes.command(epilog=_example("revert", "revert fix"))
@_id
@_skip_nested
def revert(id: str | None, skip_nested: bool) -> None:
    """Undo changes that were applied or made in place, and keep your own edits."""
    found = until_signalled(afind_changes(id, state="applied"))
    _report(f"Reverted {found.id}", until_signalled(found.arevert(skip_nested=skip_nested)))


@changes.command(epilog=_example("discard fix"))
@_id
@_force
def discard(id: str | None, force: bool) -> None:
    """Remove the worktree and its branch. Your working files stay as they are."""
    found = _find(id)
    until_signalled(found.adiscard(force=force))
    click.echo(f"Discarded {found.id}")


@changes.command(epilog=_example("prune", "prune --all"))
@_all
@click.option("--unapplied", is_flag=True, help="Also discard changes that are not applied.")
@_force
@flags.as_json
def prune(everywhere: bool, unapplied: bool, force: bool, as_json: bool) -> None:
    """Discard this repository's changes that are applied, reverted or empty."""
    directory = None if everywhere else "."
    pruned = until_signalled(aprune_changes(directory, unapplied=unapplied, force=force))
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(pruned)))
        return
    lines = [f"Discarded {id}" for id in pruned.removed]
    lines += [f"Kept {id}: {escaped(reason)}" for id, reason in pruned.kept.items()]
    click.echo("\n".join(lines) or "There is nothing to prune")


def _find(id: str | None) -> Changes:
    return until_signalled(afind_changes(id))


def _report(done: str, names: Iterable[str]) -> None:
    listing = "".join(f"\n  {escaped(name)}" for name in names)
    click.echo(f"{done}:{listing}" if listing else f"{done}; your files needed no change")
