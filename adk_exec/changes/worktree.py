"""A separate git worktree for one run, which starts from the user's files and ends as a branch.

After a cancellation the branch is named on stderr. After SIGKILL, or if git cannot make the commit,
the files are in the worktree with no branch.

A worktree with changes stays until it is discarded or pruned. It also stays, with a warning, if it
has work that the branch cannot hold:

- Anything in a submodule or a nested repository. We run no git command in those, so a submodule
  that the agent only checked out counts too.
- New files that git ignores, such as a log or `node_modules`. `__pycache__`, `.pytest_cache`,
  `.mypy_cache`, `.ruff_cache` and `.DS_Store` never keep a worktree.
- Commits that the agent left behind on no branch.
- An edit that is only staged, or that a git filter hides, when nothing else has changed.

Any other worktree is removed, and `Result.changes` is None. A worktree is also removed if the run
fails or is cancelled while it is being made.
"""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from .. import settings
from ..errors import ConfigError
from . import stashes, store, uncommitted
from .checkout import Checkout, Snapshot, split_names
from .recording import describe_changes, record_changes
from .separate import SeparateCheckout
from .snapshots import commit_files
from .tracker import new_id
from .uncommitted import abbreviate
from .value import Changes, CloseResult


async def commit_start(origin: Checkout) -> Snapshot:
    return await commit_files(origin, "Work in progress")


class Worktree(SeparateCheckout):
    def __init__(
        self,
        run_dir: Path,
        agent: str,
        copied: Sequence[str],
        copies_from: Path | None,
        start: Snapshot | None,
    ) -> None:
        super().__init__(run_dir, copied, copies_from)
        self._id = self.lock_id = new_id(agent)
        self._start = start
        """The files to start from, if not the user's as they are when it is opened."""

    async def locate(self) -> None:
        self._origin = await Checkout.around(self.run_dir, "worktree")
        self.path = settings.state_directory("worktrees").resolve() / self._id

    async def open(self, *, is_nested: bool) -> None:
        sources = self._sources(self._to_copy)
        start = self._start or await commit_start(self._origin)
        self._base, self._stashes = start.commit, await stashes.read(self._origin)
        snapshots = await self._check_out(self._base, start.repositories)
        self._checked_out_ns = (snapshots.checkout.git_dir / "index").stat().st_mtime_ns
        self._enter()
        for source in sources:
            await self._copy(snapshots, source)
        if sources:
            snapshots.state.taken_ns = time.time_ns()
            self._other_writers_ns.append(range(snapshots.state.taken_ns))
        snapshots.save()
        self._opened = snapshots

    async def finish(self, conflicts: Collection[str]) -> CloseResult:
        try:
            if self._opened:
                await self._restore_stashes(self._origin)
                return await self._make_branch()
            if self.path.exists():
                await self._git_worktree("remove", "--force", self.path)
        except (ConfigError, OSError) as error:
            if self._opened is None:
                return self._closed(None, f"the unused worktree {self.path} stays: {error}")
            changes = Changes(
                (),
                base=self._base,
                worktree=str(self.path),
                id=self._id,
                repository=str(self._origin.path),
            )
            return self._closed(changes, f"the work is in {self.path}, and has no branch: {error}")
        return CloseResult()

    async def discard(self) -> None:
        """Remove all that the run has left, however far `finish` got. Raises ChangesError."""
        from . import discarding
        from .opening import explaining_failures

        if not self.path.exists():
            return
        where = (store.BRANCH_PREFIX + self._id, str(self.path))
        with explaining_failures():
            record = store.load(self._id) or store.Record(
                self._id, "worktree", str(self._origin.path), self._base, self._base, *where
            )
            await discarding.remove(self._id, record)

    async def _commit(self) -> str:
        checkout, tree = self._snapshots.checkout, self._snapshots.state.work
        return await checkout.commit(tree, f"Work of {self._id}", await checkout.resolve("HEAD"))

    async def _changes(self) -> Changes:
        commit, nested = await self._commit(), await self._nested()
        checkout, repository = self._snapshots.checkout, self._origin.path
        changes = await describe_changes(checkout, repository, self._base, commit, nested)
        return dataclasses.replace(changes, worktree=str(self.path))

    async def _make_branch(self) -> CloseResult:
        contract_files = self._snapshots.state.contract_files
        async with self._stored_state():
            self._remove_contract_files()
            await self._settle(undo_checks=True)
        checkout, path = self._snapshots.checkout, self.path
        reflog = uncommitted.Reflog(checkout)
        commit, nested = await self._commit(), await self._nested()
        unsaved = await self._unsaved_work(commit, reflog, nested, contract_files)
        notes = [f"{path} is kept, as it has {what}" for what in unsaved]
        notes += await self._repository_notes(commit, reflog)
        if commit == self._base:
            if not unsaved:
                await self._git_worktree("remove", "--force", path)
            changes = await self._record(commit, None, nested) if nested else None
            return self._closed(changes, *notes)
        branch = store.BRANCH_PREFIX + self._id
        await checkout.git("branch", branch, commit)
        with contextlib.suppress(ConfigError):  # A killed agent may have left git's lock.
            # Detached, so that a branch that the agent checked out does not move.
            await checkout.git("update-ref", "--no-deref", "HEAD", commit)
            await checkout.git("read-tree", "--reset", commit)
        changes = await self._record(commit, branch, nested)
        return self._closed(
            changes, f"the changes are on the branch {branch}, and in {path}", *notes
        )

    async def _record(self, commit: str, branch: str | None, nested: list[str]) -> Changes:
        return await record_changes(
            self._snapshots.checkout,
            id=self._id,
            kind="worktree",
            repository=self._origin.path,
            base=self._base,
            commit=commit,
            branch=branch,
            worktree=self.path,
            nested=nested,
            checks=self.checks,
        )

    async def _unsaved_work(
        self, commit: str, reflog: uncommitted.Reflog, nested: list[str], contract_files: list[str]
    ) -> list[str]:
        """What removing the worktree would destroy, although `commit` is kept."""
        checkout = self._snapshots.checkout
        ignored = await uncommitted.ignored_files(self._snapshots.index)
        found = {
            "work that no branch holds, in the submodule or nested repository": nested,
            "ignored files such as": self._by_agent(ignored),
            "commits that no branch holds:": await reflog.commits_without_branch(commit),
        }
        if not nested and uncommitted.has_submodule_history(checkout):
            history = [str(checkout.git_dir / "modules")]
            found["the history of a submodule, in"] = self._by_agent(history)
        if commit == self._base:
            listing = await checkout.git(
                "diff-index", "--cached", "--name-only", "-z", commit, "--"
            )
            ours = {*contract_files, *self._snapshots.state.set_up_files}
            found["staged changes to"] = [n for n in split_names(listing) if n not in ours]
            filtered = await uncommitted.filtered_files(checkout, self._checked_out_ns)
            found["edits that a git filter may hide, in"] = self._by_agent(filtered)
        return [f"{what} {abbreviate(items)}" for what, items in found.items() if items]

    def _by_agent(self, names: list[str]) -> list[str]:
        """Without those that were copied, or last written by a check or by set-up."""
        found = []
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                written = (self.path / name).lstat().st_ctime_ns
                if not any(written in period for period in self._other_writers_ns):
                    found.append(name)
        return found

    async def _repository_notes(self, commit: str, reflog: uncommitted.Reflog) -> list[str]:
        """Notes on branches and stashes, which outlast the worktree but are not in `commit`."""
        branches = await reflog.branches_besides(commit)
        notes = [f"the agent committed to the branch {branch}" for branch in branches]
        for stash, (parent, _) in (await stashes.read(self._snapshots.checkout)).items():
            if stash not in self._stashes and parent in {self._base, *reflog.visited}:
                notes.append(f"the stash {stash[:12]} was made during the run; see git stash list")
        return notes
