"""Making branches, in the submitter's repository, of the changes that workers have sent back.

The changes wait in the database until a command on that machine makes their branch. The waiting
command does so as items finish, and so do `batch status`, `cron view` and `run view`.

A workspace's branch moves forward instead. The items of one batch take turns in it, each going on
from the one before, and so do the executions of one cron job. If the workspace has been changed or
discarded meanwhile, the worker's changes get a branch of their own, which a warning and the result
name.

Work that is no part of an item's changes, such as a commit on another branch, stays in the worker's
mirror, and a warning names the host. Changes that are too large to travel fail their item, and the
error says where they are.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
from pathlib import Path

import sqlalchemy as sa

from ... import settings
from ...changes import objects, store
from ...changes.checkout import Checkout
from ...changes.recording import record_changes
from ...changes.workspace import Workspace
from ...errors import ChangesError, ConfigError
from ...files import locked
from ..database import Database, Row
from ..submission import Start
from . import repositories, storage
from .sending import adopt
from .storage import manifests

_LOCK_SECONDS = 3
_log = logging.getLogger("adk_exec")


async def collect(db: Database, owner: str, *, waits: bool = False) -> None:
    """Raises ChangesError if any remain. Only if it `waits` does it outlast a workspace's run."""
    query = sa.select(*manifests.c["id", "base", "commit", "changes"]).where(
        manifests.c.owner == owner, manifests.c.is_uncollected, manifests.c.recorded.is_not(None)
    )
    if db.is_local or not await db.arows(query.limit(1)):
        return
    lock = settings.state_directory("jobs") / f"{repositories.digest(owner)}.lock"
    try:
        async with contextlib.AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(None if waits else _LOCK_SECONDS):
                    await stack.enter_async_context(locked(lock))
            except TimeoutError:
                raise ConfigError("another command is waiting to collect them") from None
            for row in await db.arows(query.order_by(manifests.c.recorded)):
                await _collect(db, owner, row, waits=waits)
    except (ConfigError, OSError) as error:
        raise ChangesError(
            f"changes that workers made are kept in the database, and have no branch yet: {error}"
        ) from None


async def collect_or_warn(db: Database, owner: str) -> None:
    try:
        await collect(db, owner)
    except ChangesError as error:
        _log.warning("%s", error)


async def collect_before_removal(
    db: Database, owner: str, start: Start | None, *, force: bool
) -> None:
    """Without `force`, it raises ChangesError if the removal would delete changes."""
    try:
        await adopt(db, owner, start)
        await collect(db, owner)
    except ChangesError as error:
        if not force:
            raise ChangesError(f"{error}; --force deletes them") from None


async def forget(db: Database, owner: str, start: Start | None) -> None:
    """Delete what is stored for `owner` alone. The branches that were collected stay."""
    if db.is_local:
        return
    await storage.delete(db, manifests.c.owner == owner)
    if start and (checkout := await repositories.submitters(owner, start.repository)):
        listing = ("for-each-ref", "--format=delete %(refname)", repositories.refs_of(owner))
        await checkout.git("update-ref", "--stdin", stdin=await checkout.git(*listing) + "\n")


async def _collect(db: Database, owner: str, row: Row, *, waits: bool) -> None:
    about, this = row.changes, manifests.c.id == row.id
    if not (checkout := await repositories.submitters(owner, about["repository"])):
        raise ConfigError(
            f"they belong in the repository that was at {about['repository']} when the job was "
            "submitted, or in a clone there that has the same commits"
        )
    branch = about.get("branch")
    if row.commit:
        await storage.fetch(db, checkout, this)
        await objects.require_whole(checkout, row.commit)
        if about["workspace"]:
            branch = await _update_workspace(checkout, row, waits=waits) or branch
        elif store.load(about["id"]) is None:
            branch = await _make_branch(checkout, row)
    for warning in about.get("warnings", ()):
        _log.warning("on %s: %s", about["host"], warning)

    def mark(connection: sa.Connection) -> None:
        # A workspace's later commits build on its earlier ones, so a new worker needs them all.
        update = manifests.update().where(this).values(is_uncollected=False)
        connection.execute(update if about.get("workspace") else update.values(objects=[]))
        if branch != about.get("branch") and about["result"]:
            name, key = about["result"]
            results = sa.table(name, *map(sa.column, ("branch", *key)))
            connection.execute(results.update().filter_by(**key).values(branch=branch))

    await db.arun(mark)


async def _update_workspace(checkout: Checkout, row: Row, *, waits: bool) -> str | None:
    """Returns the work's own branch, if the workspace cannot take it."""
    workspace = Workspace(checkout.path, name := row.changes["workspace"])
    await workspace.locate()
    async with repositories.workspace_lock(workspace, name, waits=waits):
        try:
            if store.load(workspace.lock_id) is None:
                raise ConfigError("it has been discarded")
            now = await workspace.fast_forward(row.base, row.commit, row.changes["checks"])
            if not await checkout.includes(now, row.commit):
                raise ConfigError("it has changed meanwhile")
        except ConfigError as cause:
            branch = await _make_branch(checkout, row)
            _log.warning(
                "the workspace %s cannot take the work of %s, as %s; that is on the branch %s",
                *(name, row.changes["host"], cause, branch),
            )
            return branch
    return None


async def _make_branch(checkout: Checkout, row: Row) -> str | None:
    about = row.changes
    if branch := store.BRANCH_PREFIX + about["id"] if row.commit != row.base else None:
        tip = await checkout.resolve(f"refs/heads/{branch}")
        if tip and not await checkout.includes(row.commit, tip):  # It has commits of the user's.
            about = about | {"id": f"{about['id']}-{row.id[:6]}"}
            branch = store.BRANCH_PREFIX + about["id"]
        await checkout.git("branch", "--force", branch, row.commit)
    await record_changes(
        checkout,
        id=about["id"],
        kind="worktree",
        repository=Path(about["repository"]),
        base=row.base,
        commit=row.commit,
        branch=branch,
        nested=about["nested"],
        checks=about["checks"],
    )
    return branch
