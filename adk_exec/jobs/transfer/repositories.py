"""The two repositories of a job: the submitter's, and a worker's mirror of it."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

import sqlalchemy as sa

from ... import settings
from ...changes import objects, store
from ...changes.checkout import Checkout, git
from ...changes.workspace import Workspace
from ...errors import ConfigError
from ...files import locked, locked_now, write_atomically
from ..database import Database
from ..submission import Start
from . import storage

_log = logging.getLogger("adk_exec")


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def refs_of(owner: str) -> str:
    """They keep a job's commits from gc. No clone has them, so they also mark the original."""
    return f"refs/adk-exec/jobs/{digest(owner)}/"


async def keep(checkout: Checkout, owner: str, commit: str) -> None:
    await checkout.git("update-ref", refs_of(owner) + commit, commit)


async def submitters(owner: str, repository: str) -> Checkout | None:
    """The submitter's repository, if that is what this machine has at the path."""
    with contextlib.suppress(ConfigError):
        checkout = await Checkout.at(Path(repository))
        if await checkout.git("for-each-ref", "--count=1", refs_of(owner)):
            return checkout
    return None


@contextlib.asynccontextmanager
async def workspace_lock(
    workspace: Workspace, name: str, *, waits: bool = True
) -> AsyncIterator[None]:
    path, cause = store.lock_path(workspace.lock_id), f"a run is using the workspace {name}"
    with locked_now(path) as descriptor:
        if descriptor is not None:
            yield
            return
    if not waits:
        raise ConfigError(cause)
    _log.warning("waiting, as %s", cause)
    async with locked(path):
        yield


@contextlib.asynccontextmanager
async def mirror(start: Start) -> AsyncIterator[Checkout]:
    """A repository with no working files, which no other job fetches into meanwhile."""
    algorithm = "sha1" if len(start.commit) == 40 else "sha256"
    name = digest(f"{start.repository} {algorithm}")
    path = settings.state_directory("jobs", "mirrors").resolve() / name
    async with locked(path.with_suffix(".lock")):
        if not (path / ".git/objects").is_dir():
            await git("init", "--quiet", "--template=", f"--object-format={algorithm}", path)
            # A gc could remove objects that have been fetched and have no ref yet.
            await git("-C", path, "config", "gc.auto", "0")
        yield Checkout(path, path / ".git")


async def fetch_into_mirror(
    db: Database, checkout: Checkout, commit: str, which: sa.ColumnElement[bool]
) -> None:
    if await checkout.resolve(ref := f"refs/adk-exec/fetched/{commit}"):
        return
    _mark_shallow(checkout, await storage.fetch(db, checkout, which))
    await objects.require_whole(checkout, commit)
    await checkout.git("update-ref", ref, commit)


def _mark_shallow(checkout: Checkout, commits: Iterable[str]) -> None:
    file = checkout.git_dir / "shallow"
    known = file.read_text().split() if file.exists() else []
    write_atomically(file, "".join(f"{id}\n" for id in sorted({*known, *commits})).encode())
