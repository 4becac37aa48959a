"""A named git worktree that lasts across runs, with a branch that follows its files.

A name belongs to one checkout of the user's.

Runs that may write take turns, and the wait counts towards `timeout`. Runs with `allow="read-only"`
can go at the same time as each other, unless they have checks, set-up commands or a named session.

What a check wrote is undone after it, unless git ignores it. If adk-exec is killed, the next run
keeps the agent's work. If the folder is deleted, the next run makes it again from the branch.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import re
import shutil
import time
from collections.abc import AsyncIterator, Collection, Sequence
from pathlib import Path

from .. import settings
from .._sync import in_thread
from ..errors import ConfigError
from ..files import locked, write_atomically
from ..records import read_record, write_record
from . import stashes, store
from .checkout import Checkout
from .git_settings import GitSettings, is_generated_folder
from .recording import record_changes
from .separate import SeparateCheckout
from .snapshots import Snapshots, commit_files, state_file
from .tracker import new_id
from .uncommitted import abbreviate, is_generated
from .value import Changes, CloseResult

_CREATED_VARIABLE = "ADK_EXEC_WORKSPACE_CREATED"


@dataclasses.dataclass
class _History:
    base: str
    commit: str
    head: str | None
    """The agent's own last commit that the branch includes."""
    created_ns: int = dataclasses.field(default_factory=time.time_ns)
    copied: list[str] = dataclasses.field(default_factory=list)
    set_up: list[str] = dataclasses.field(default_factory=list)


class Workspace(SeparateCheckout):
    def __init__(
        self, run_dir: Path, name: str, copied: Sequence[str] = (), copies_from: Path | None = None
    ) -> None:
        super().__init__(run_dir, copied, copies_from)
        self._name = name
        self._is_nested = False

    async def locate(self) -> None:
        self._origin = await Checkout.around(self.run_dir, "workspace")
        folder = settings.state_directory("worktrees").resolve()
        # The digest keeps apart the names that a ref, or a file system, would take for the same.
        digest = hashlib.sha256(os.fsencode(f"{folder}\0{self._origin.path}\0{self._name}"))
        words = "-".join(re.findall("[a-z0-9]+", self._name.lower()))[:40] or "workspace"
        self._id = self.lock_id = f"{words}-{digest.hexdigest()[:10]}"
        self.path, self._branch = folder / self._id, store.BRANCH_PREFIX + self._id
        self._unfinished = folder / f".{self._id}.unfinished"
        self._git_dir = self._origin.common_dir / "worktrees" / self._id
        self._history_file = state_file(self._git_dir).with_name("workspace.json")
        # Readers share the workspace's own lock, so each step that writes our files needs another.
        self._state_lock = folder / f".{self._id}.lock"

    async def open(self, *, is_nested: bool) -> None:
        self._is_nested = is_nested
        async with locked(self._state_lock):
            has_state = self._history_file.exists() and state_file(self._git_dir).exists()
            if has_state and self.path.is_dir():
                await self._reopen()
            else:
                await self._create()
        async with self._stored_state():
            if not is_nested:
                await self._recover()
            self._enter()
            for given in self._to_copy:
                name = os.path.relpath(self._users_dir / given, self._origin.path)
                if name not in self._history.copied:
                    await self._copy(self._snapshots, *self._sources([given]))
                    self._history.copied.append(name)
                    self._snapshots.state.taken_ns = time.time_ns()
        self._stashes = await stashes.read(self._origin)

    async def _reopen(self) -> None:
        link, target = self.path / ".git", b"gitdir: %s\n" % bytes(self._git_dir)
        is_intact = link.is_file() and not link.is_symlink() and link.read_bytes() == target
        if not is_intact:  # An agent has pointed it elsewhere, or has put a repository there.
            if link.is_dir() and not link.is_symlink():
                kept = link.rename(self._history_file.with_name(new_id("git")))
                self.notes.append(f"a repository that was made in {self.path} is now {kept}")
            write_atomically(link, target)
        checkout = Checkout(self.path, self._git_dir)
        snapshots = Snapshots(checkout, self._history_file.parent, await GitSettings.of(checkout))
        snapshots.load()
        self._load_history()
        self._opened = snapshots
        with contextlib.suppress(ConfigError):  # There may be no HEAD yet.
            if not await self._origin.includes(self._history.base, "HEAD"):
                self.notes.append(
                    f"the workspace {self._name} lacks your commits since it was made; "
                    "discard it to start again from your files"
                )

    async def _create(self) -> None:
        """From its branch if only its folder is gone, and otherwise from the user's files."""
        origin, record = self._origin, store.load(self._id)
        self._sources(self._to_copy)
        tip = await origin.resolve(f"refs/heads/{self._branch}")
        await self._clear_remains()
        self._unfinished.touch()
        if record and await origin.resolve(f"{record.commit}^{{commit}}"):
            base, commit = record.base, tip or record.commit
            snapshots = await self._check_out(commit)
            await snapshots.checkout.git("reset", "--quiet", base, "--")
            if commit != base:
                self.notes.append(f"{self.path} was gone, and is made again from its last commit")
        else:
            start = await commit_files(origin, "Work in progress")
            base = commit = start.commit
            snapshots = await self._check_out(base, start.repositories)
            if tip and tip != base:
                await origin.git("branch", "--move", self._branch, other := new_id(self._branch))
                self.notes.append(f"the branch of an earlier workspace is now {other}")
        if snapshots.checkout.git_dir != self._git_dir:
            raise ConfigError(f"another worktree has the place {self._git_dir}; remove that one")
        self._history, self._opened = _History(base, commit, base), snapshots
        try:
            await self._checkpoint()
            snapshots.save()
            self._save_history()
        except BaseException:
            self._opened = None
            raise
        self._unfinished.unlink()

    async def _clear_remains(self) -> None:
        if self._unfinished.exists() and self.path.is_dir():  # No agent has been in it.
            await in_thread(shutil.rmtree, self.path)
        elif os.path.lexists(self.path):
            kept = self.path.rename(self.path.with_name(new_id(self._id)))
            self.notes.append(f"git no longer knew {self.path}, so those files are now in {kept}")
        async with locked(store.worktrees_lock_path()):
            # Not `git worktree prune`, which would also forget the user's own missing worktrees.
            shutil.rmtree(self._git_dir, ignore_errors=True)

    async def _recover(self) -> None:
        """Clear up after a run that was killed."""
        self._unfinished.unlink(missing_ok=True)
        self._remove_contract_files()
        snapshots = self._snapshots
        if snapshots.state.writer == "agent":
            return
        await snapshots.take()
        before = snapshots.state.disk
        await self._settle(undo_checks=True)
        if undone := await snapshots.index.differences(before, snapshots.state.disk):
            # The user may have edited there since, and we cannot tell that from a check's writes.
            saved = await self._keep(before)
            self.notes.append(
                f"a run was killed during its checks, so what was then written to "
                f"{abbreviate([*map(repr, undone)])} is undone; the commit {saved[:12]} has it"
            )

    async def _keep(self, tree: str, label: str = "") -> str:
        checkout = self._snapshots.checkout
        commit = await checkout.commit(tree, f"Files of {self._id}", self._history.commit)
        await checkout.git("update-ref", store.refs_of(self._id) + (label or commit), commit)
        return commit

    def _load_history(self) -> None:
        try:
            self._history = _History(**read_record(self._history_file))  # type: ignore[arg-type]
        except TypeError:
            raise ConfigError(f"{self._history_file} is missing or damaged; remove it") from None

    def _save_history(self) -> None:
        write_record(self._history_file, vars(self._history))

    @contextlib.asynccontextmanager
    async def _stored_state(self) -> AsyncIterator[None]:
        async with locked(self._state_lock):
            self._snapshots.load()
            self._load_history()
            try:
                yield
            finally:
                self._snapshots.save()
                self._save_history()

    def is_set_up(self, how: str) -> bool:
        return how in self._history.set_up

    def mark_set_up(self, how: str) -> None:
        if not self.is_set_up(how):
            self._history.set_up.append(how)
            self._save_history()

    def environment(self, unchanged: Collection[str]) -> dict[str, str]:
        # A kept process restarts when its variables change, as it must if its folder is a new one.
        created = {_CREATED_VARIABLE: str(self._history.created_ns)}
        return super().environment(unchanged) | created

    async def finish(self, conflicts: Collection[str]) -> CloseResult:
        if self._opened is None:
            await self._remove_unfinished()
            return self._closed(None)
        try:
            await self._restore_stashes(self._origin)
            async with self._stored_state():
                if self._has_reserved:
                    self._remove_contract_files()
                if self._is_nested:  # The outer run may be in its checks, and will end them.
                    await self._snapshots.take()
                else:
                    await self._settle(undo_checks=True)
                return self._closed(await self._changes(), *self._notes_on_ignored_work())
        except (ConfigError, OSError) as error:
            changes = Changes((), base=self._history.base, worktree=str(self.path))
            return self._closed(changes, f"the work is in {self.path}, not on its branch: {error}")

    def _notes_on_ignored_work(self) -> list[str]:
        names = [
            repr(name)
            for name in self._snapshots.state.ignored
            if not (name in self._snapshots.state.excluded or is_generated(name))
            and not is_generated_folder(self.path / name)
        ]
        note = "the checks may have needed what an agent wrote to the ignored"
        is_due = names and self.checks == "passed"
        return [f"{note} {abbreviate(names)}, which the changes lack"] if is_due else []

    async def _remove_unfinished(self) -> None:
        if self._unfinished.exists():
            async with locked(self._state_lock):
                with contextlib.suppress(OSError):  # The next run tries again.
                    if self._unfinished.exists() and not self._history_file.exists():
                        await self._clear_remains()
                        self._unfinished.unlink()

    async def fast_forward(self, base: str, commit: str, checks: store.Verdict | None) -> str:
        """Take over work that another machine has done, if all of ours is a part of it.

        The caller holds the lock. It returns the commit that the workspace then has.
        """
        if store.load(self._id) is None:  # `open` makes it from this record.
            if await self._origin.resolve(f"refs/heads/{self._branch}"):
                await self._origin.git("branch", "--move", self._branch, new_id(self._branch))
            await self._record(self._origin, base, commit, [])
        await self.open(is_nested=False)
        async with self._stored_state():
            snapshots, history = self._snapshots, self._history
            await snapshots.take()
            await self._checkpoint()
            if history.base == base and await snapshots.checkout.includes(commit, history.commit):
                tree = await snapshots.checkout.git("rev-parse", f"{commit}^{{tree}}")
                await self._refuse_overwriting(tree)
                await snapshots.index.git("read-tree", "-m", "-u", snapshots.state.work, tree)
                snapshots.state.disk = await snapshots.index.git("write-tree")
                snapshots.state.work, snapshots.state.taken_ns = tree, time.time_ns()
                history.commit, self.checks = commit, checks
                await self._move_branch(history.head)
                await self._checkpoint()
            return history.commit

    async def _refuse_overwriting(self, tree: str) -> None:
        """git would replace an ignored file that is in the way, and no commit has that."""
        changed = await self._snapshots.index.differences(self._snapshots.state.work, tree)
        added = {name for name, (old, _) in changed.items() if old.startswith("000000")}
        for name in added:
            path = self.path / name
            inside = path.rglob("*") if path.is_dir() and not path.is_symlink() else ()
            for other in (*(self.path / p for p in Path(name).parents), path, *inside):
                relative = str(other.relative_to(self.path))
                is_tracked = relative in changed and relative not in added
                if not is_tracked and (other.is_symlink() or other.is_file()):
                    raise ConfigError(f"the ignored file {relative!r} is in the way")

    async def _checkpoint(self) -> None:
        await self._changes()

    async def _changes(self) -> Changes:
        """HEAD and the index stay, so that `git status` and `git diff` show an agent the work."""
        checkout, state, history = self._snapshots.checkout, self._snapshots.state, self._history
        tip = await checkout.resolve(f"refs/heads/{self._branch}")
        parents, head = [tip or history.commit], await checkout.resolve("HEAD")
        if head and head != history.head:
            parents = (await checkout.git("merge-base", "--independent", *parents, head)).split()
        history.commit = await checkout.commit(state.work, f"Work in {self._name}", *parents)
        history.head = head
        if history.commit != tip:
            await self._move_branch(head)
        if state.disk != state.work:
            await self._keep(state.disk, "disk")  # Later snapshots need its files after a git gc.
        return await self._record(checkout, history.base, history.commit, await self._nested())

    async def _record(
        self, checkout: Checkout, base: str, commit: str, nested: list[str]
    ) -> Changes:
        return await record_changes(
            checkout,
            id=self._id,
            kind="workspace",
            repository=self._origin.path,
            base=base,
            commit=commit,
            branch=self._branch,
            worktree=self.path,
            name=self._name,
            nested=nested,
            checks=self.checks,
        )

    async def _move_branch(self, head: str | None) -> None:
        checkout = self._snapshots.checkout
        if head and await checkout.git("branch", "--show-current") == self._branch:
            await checkout.git("update-ref", "--no-deref", "HEAD", head)
        try:
            await checkout.git("branch", "--force", self._branch, self._history.commit)
        except ConfigError as error:  # It refuses to move the HEAD of the user's checkout.
            if (note := f"the branch {self._branch} is behind: {error}") not in self.notes:
                self.notes.append(note)
