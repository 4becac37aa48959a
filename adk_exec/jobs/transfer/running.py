"""Running a job in a worker from the files that came with it, and sending back its changes."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ... import settings
from ..._sync import in_thread
from ...changes import discarding, objects, store
from ...changes.checkout import Checkout, Snapshot
from ...changes.workspace import Workspace
from ...errors import ChangesError, ConfigError, ExecError, RunDirError, RunError
from ...events import Event, Notice
from ...files import locked, write_atomically
from ...places.location import StartingFiles
from ...results import Changes, Result
from ...runner import ExecRunner
from .. import stored
from ..database import Database, Row
from ..machine import host_name
from ..submission import Start, Submission
from . import repositories, storage
from .collecting import collect
from .sending import adopt
from .storage import Upload, manifests

Work = Callable[[ExecRunner, Path | None], Awaitable[Result]]
"""It gets the runner, and the path that the prompt file has here."""


class JobFiles:
    """An instance serves one run. Commit `upload.record` together with the run's outcome."""

    def __init__(
        self,
        db: Database,
        owner: str,
        submission: Submission,
        result_row: tuple[str, dict[str, Any]] | None = None,
        *,
        follows_edits: bool = False,
    ) -> None:
        """If it `follows_edits`, a run on the submitter's machine uses the files as they are.

        `result_row` is the table and key of the row whose branch changes if the work gets another.
        """
        self._result_row = result_row
        self._warnings: list[str] = []
        self._db, self._owner, self._submission = db, owner, submission
        self.is_live = not (submission.start or submission.files) or (
            follows_edits and submission.is_from_here
        )
        self._workspace: str | None = None
        self.upload = Upload(db)
        self.result: Result | None = None
        """Also after a failure, if an agent ran."""
        self.run_id: str | None = None
        self.branch: str | None = None
        """The branch that has the changes, or will have, in the submitter's repository."""

    async def run(
        self, keywords: dict[str, Any], work: Work, prompt_file: Path | None = None
    ) -> Result:
        if self._submission.files and not self.is_live:
            if files := [await self._file(path) for path in keywords.get("files", ())]:
                keywords = keywords | {"files": files}
            prompt_file = prompt_file and await self._file(str(prompt_file))
        start, starting_files, checkout, tip = self._submission.start, StartingFiles(), None, None
        if start:
            try:
                checkout, tip, keywords, starting_files = await self._prepare(start, keywords)
            except (ConfigError, OSError) as error:
                raise RunDirError(f"cannot prepare the job's files: {error}") from None
            keywords = keywords | {
                option: [path, *keywords[option][1:]] for option, path in start.programs.items()
            }
            if starting_files.copies_from:
                keywords["on_event"] = self._keeping_warnings(keywords)
        failure = None
        try:
            self.result = await work(
                ExecRunner(**keywords)._starting_from(starting_files), prompt_file
            )
            self.run_id = self.result.run_id
        except ExecError as error:
            self.run_id = error.run_id
            if not isinstance(error, RunError):
                raise
            self.result, failure = error.result, error
        if changes := self.result and self.result.changes:
            if start and checkout and tip:
                await self._send_back(start, checkout, tip, changes)
            else:
                self.branch = changes.branch
        elif start and self._warnings:
            where = {"repository": start.repository, "host": host_name()}
            about = {**where, "warnings": self._warnings}
            self.upload = await storage.upload(
                self._db, self._owner, None, {}, {}, is_uncollected=True, changes=about
            )
        if failure:
            raise failure
        assert self.result
        return self.result

    def _keeping_warnings(self, keywords: dict[str, Any]) -> Callable[[Event], object]:
        """For the submitter, as they tell of work that stays here, such as on another branch."""
        masker, listener = stored.masker(keywords), keywords.get("on_event")

        def keep(event: Event) -> object:
            if isinstance(event, Notice) and event.level == "warning":
                self._warnings.append(stored.storable(masker.masked(event.text)))
            return listener and listener(event)

        return keep

    async def _file(self, path: str) -> Path:
        id = self._submission.files[path]
        copy = settings.state_directory("jobs", "files", id) / Path(path).name
        async with locked(copy.parent.with_suffix(".lock")):
            if not copy.exists():
                async for [data] in storage.download(self._db, [id]):
                    await in_thread(write_atomically, copy, await in_thread(zlib.decompress, data))
        return copy

    async def _prepare(
        self, start: Start, keywords: dict[str, Any]
    ) -> tuple[Checkout | None, Row, dict[str, Any], StartingFiles]:
        """The repository to send changes back from, if they must be, and how to run there."""
        self._workspace = workspace = keywords.get("workspace")
        # A workspace goes on from the latest work, whichever machine did that.
        which = (manifests.c.owner == self._owner) & (
            manifests.c.recorded.is_not(None) & manifests.c.commit.is_not(None)
            if workspace
            else manifests.c.commit == start.commit
        )
        latest = sa.select(manifests.c.base, manifests.c.commit).where(which)
        if not (
            found := await self._db.arows(latest.order_by(manifests.c.recorded.desc()).limit(1))
        ):
            raise ConfigError("they are no longer in the database")
        tip = found[0]
        snapshot = Snapshot(start.commit, tuple(start.nested))
        own = None
        if self.is_live:  # Even if the repository has been cloned anew.
            await adopt(self._db, self._owner, start)
            own = await Checkout.at(Path(start.repository))
        elif self._submission.is_from_here:
            own = await repositories.submitters(self._owner, start.repository)
        if own:
            if workspace:
                await collect(self._db, self._owner, waits=True)
            starting_files = StartingFiles(None if self.is_live else snapshot)
            return own if workspace else None, tip, keywords, starting_files
        async with repositories.mirror(start) as mirror:
            await repositories.fetch_into_mirror(self._db, mirror, tip.commit, which)
        run_dir = mirror.path / Path(keywords["run_dir"]).relative_to(start.repository)
        for folder in (run_dir, *(mirror.path / name for name in start.nested)):
            folder.mkdir(parents=True, exist_ok=True)
        keywords = keywords | {"run_dir": run_dir}
        if workspace:  # Each owner has its own, as each has its own latest work.
            keywords["workspace"] = f"{workspace[:40]}-{repositories.digest(self._owner)}"
            await _reset_workspace(run_dir, keywords["workspace"], tip)
        return mirror, tip, keywords, StartingFiles(snapshot, Path(start.repository))

    async def _send_back(
        self, start: Start, checkout: Checkout, tip: Row, changes: Changes
    ) -> None:
        is_mirror = str(checkout.path) != start.repository
        try:
            if not (changes.id and changes.base and changes.commit):
                raise ConfigError("git could not commit them")
            if (record := store.load(changes.id)) is None:
                raise ConfigError("their record is gone")
            is_known = changes.base == tip.base  # Not if the user has begun the workspace anew.
            since = tip.commit if is_known else changes.base
            ids, roots = await objects.needed_for(
                checkout, changes.commit, since, is_known=is_known
            )
            sizes = await objects.sizes(checkout, ids)
            storage.check_size(sum(sizes.values()), "they", "fetch them from there")
        except (ConfigError, OSError) as error:
            raise RunDirError(
                f"the changes stay in {changes.worktree}, and cannot be sent back: {error}"
            ) from None
        self.branch = start.branch or changes.branch
        about = {
            # So that the workspace's name, as the start of an id, does not select diverted work.
            "id": f"for-{changes.id}" if self._workspace else changes.id,
            "repository": start.repository,
            "workspace": self._workspace,
            "nested": record.nested,
            "checks": record.checks.get(changes.commit),
            "host": host_name(),
            "branch": self.branch,
            "result": self._result_row,
            "warnings": [w for w in self._warnings if not (changes.branch and changes.branch in w)],
        }
        columns = {"base": changes.base, "commit": changes.commit, "roots": roots, "changes": about}
        self.upload = await storage.upload(
            self._db, self._owner, checkout, sizes, {}, is_uncollected=is_mirror, **columns
        )
        if record.kind == "worktree":
            with contextlib.suppress(ChangesError):  # It stays if it has work that no commit holds.
                await changes.adiscard()


async def _reset_workspace(run_dir: Path, name: str, tip: Row) -> None:
    """Give a mirror's workspace exactly this commit. It keeps its ignored files if it can."""
    workspace = Workspace(run_dir, name)
    await workspace.locate()
    if (record := store.load(workspace.lock_id)) and (record.base, record.commit) == tuple(tip):
        return
    async with locked(store.lock_path(workspace.lock_id)):
        with contextlib.suppress(ConfigError):
            if await workspace.fast_forward(tip.base, tip.commit, None) == tip.commit:
                return
        await discarding.remove(workspace.lock_id, store.load(workspace.lock_id))
        await workspace.fast_forward(tip.base, tip.commit, None)
