"""Putting a job's starting files in the database.

If the agent's program is in the snapshot, that copy runs. When a stopped batch is resumed or
retried on the submitter's machine, the remaining items get a new snapshot. Files that git ignores
never travel, so `workspace_copy` copies the worker's own. A repository that needs a git filter,
such as LFS, cannot travel either. Its jobs give a warning, and wait for a worker on the submitter's
machine.

On the machine that added it, a cron job uses the files as they are at each execution. Elsewhere it
uses the snapshot from `cron add`, or from the latest `cron start` or `cron run` on that machine,
and the execution's log gives the snapshot's time. A team's node that holds a conversation stays on
the machine of its first turn. A node with `worktree` gets a new snapshot with each message, and one
with `workspace` stays on the submitter's machine.

The database holds each version of a file once, until its batch, cron job or run is removed. A
worker fetches only the versions that it lacks. It keeps them in `jobs/mirrors` and `jobs/files` in
its state directory, which may be deleted while it is stopped.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import logging
import os
import zlib
from datetime import UTC, datetime
from pathlib import Path

from ..._sync import in_thread
from ...changes import objects
from ...changes.checkout import Checkout
from ...changes.workspace import Workspace
from ...changes.worktree import commit_start
from ...errors import ConfigError
from ...files import read_regular
from ...options import Trait, names_with
from ..database import Database
from ..stored import StoredOptions
from ..submission import Start, Submission
from . import repositories, storage
from .storage import Upload, manifests

_log = logging.getLogger("adk_exec")


async def send(
    db: Database,
    owner: str,
    job: StoredOptions,
    submission: Submission,
    prompt_file: str | None = None,
) -> tuple[Submission, Upload]:
    """Store the files as they are now, and describe them in the submission."""
    paths = [*job.get("files", ()), *filter(None, [prompt_file])]
    is_separate = job.get("worktree") or job.get("workspace")
    if db.is_local or not (paths or is_separate):
        return submission, Upload(db)
    checkout, start, sizes, columns = None, None, {}, {}
    if is_separate:
        needed_by = "workspace" if job.get("workspace") else "worktree"
        checkout = await Checkout.around(Path(job["run_dir"]), needed_by)
        start = await _start(checkout, job)
        if filters := await objects.filters_of(checkout, start.commit):
            _log.warning(
                "the files in %s need the git filter %s, so they cannot travel, and only a "
                "worker on this machine can run the job",
                *(checkout.path, filters[0]),
            )
            return dataclasses.replace(submission.bound_here(), start=None, files={}), Upload(db)
        start = dataclasses.replace(start, programs=await _programs(checkout, start.commit, job))
        ids, roots = await objects.needed_for(checkout, start.commit, start.base, is_known=False)
        sizes = await objects.sizes(checkout, ids)
        columns = {"base": start.base, "commit": start.commit, "roots": roots}
    size = sum(sizes.values()) + sum(map(_size, paths))
    storage.check_size(size, "the job's starting files", "have git ignore what it does not need")
    files = {path: await in_thread(_read, path) for path in paths}
    if checkout and start:
        await repositories.keep(checkout, owner, start.commit)
    upload = await storage.upload(db, owner, checkout, sizes, dict(files.values()), **columns)
    names = {path: id for path, (id, _) in files.items()}
    return dataclasses.replace(submission, start=start, files=names, bound_to=None), upload


async def adopt(db: Database, owner: str, start: Start | None) -> None:
    """Have the job's changes come back to the clone that is now at its repository's path."""
    if start is None or await repositories.submitters(owner, start.repository):
        return
    with contextlib.suppress(ConfigError):  # `collect` says where the changes must go instead.
        checkout = await Checkout.at(Path(start.repository))
        is_start = (manifests.c.owner == owner) & (manifests.c.commit == start.commit)
        await storage.fetch(db, checkout, is_start)
        await objects.require_whole(checkout, start.commit)
        await repositories.keep(checkout, owner, start.commit)


async def _start(checkout: Checkout, job: StoredOptions) -> Start:
    top, taken = str(checkout.path), datetime.now(UTC).isoformat(timespec="seconds")
    if not job.get("workspace"):
        snapshot = await commit_start(checkout)
        return Start(top, snapshot.commit, snapshot.commit, [*snapshot.repositories], None, taken)
    workspace = Workspace(Path(job["run_dir"]), job["workspace"])
    await workspace.locate()
    async with repositories.workspace_lock(workspace, job["workspace"]):
        try:
            await workspace.open(is_nested=False)
        except OSError as error:
            raise ConfigError(f"cannot prepare {workspace.path}: {error}") from None
        finally:
            closed = await workspace.finish(())
    if not ((changes := closed.changes) and changes.base and changes.commit):
        raise ConfigError("; ".join(closed.notes))
    return Start(top, changes.base, changes.commit, [], changes.branch, taken)


async def _programs(checkout: Checkout, commit: str, job: StoredOptions) -> dict[str, str]:
    """By its absolute path, a worker would find the copy in its own clone, which may be stale."""
    found = {}
    for option in job.keys() & names_with(Trait.PROGRAM):
        given = Path(job[option][0]).expanduser() if os.sep in job[option][0] else None
        path = given and Path(job["run_dir"], given).parent.resolve() / given.name
        if path and path.is_relative_to(checkout.path):
            name = f":(top,literal){path.relative_to(checkout.path)}"
            if await checkout.git("ls-tree", "--full-tree", commit, "--", name):
                found[option] = f"./{os.path.relpath(path, job['run_dir'])}"
    return found


def _size(path: str) -> int:
    with contextlib.suppress(OSError):  # `_read` gives the cause.
        return Path(path).stat().st_size
    return 0


def _read(path: str) -> tuple[str, bytes]:
    try:
        data = read_regular(Path(path))
    except OSError as error:
        raise ConfigError(f"cannot send {path} with the job: {error.strerror}") from None
    return f"file-{hashlib.sha256(data).hexdigest()}", zlib.compress(data)
