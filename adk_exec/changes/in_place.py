"""The changes of a run in the user's own checkout.

Tracking touches neither the index nor `HEAD`, and the agent cannot hide an edit by committing it or
by adding an ignore rule. What a check wrote stays in the files, although it is not among the
changes. Tracked runs in one checkout take turns.

A warning names the ignored files that are gone, since a revert cannot restore them. The `.adk`
folders in which `adk web` stores its sessions are never among the changes.

A killed run cannot be reverted, because its edits cannot be told from the user's later ones. It is
listed as `killed`, and `changes show` gives the git commands that bring back the earlier files.
"""

from __future__ import annotations

import collections
import contextlib
import hashlib
import itertools
import os
import stat
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from .. import settings
from ..errors import ConfigError
from ..files import locked
from . import stashes, store
from .checkout import Checkout, in_adk_folder
from .git_settings import GitSettings, folders_of
from .recording import describe_changes, record_changes
from .snapshots import Snapshots
from .tracker import Tracker, new_id
from .uncommitted import abbreviate, is_generated, was_written
from .value import Changes, CloseResult

_MOST_IGNORED_FILES_NOTED = 10_000


class InPlace(Tracker):
    def __init__(
        self,
        run_dir: Path,
        agent: str,
        is_contract_file: Callable[[Path], bool],
        earlier: tuple[str, str] | None = None,
    ) -> None:
        """`is_contract_file` recognises those that other runs in the checkout have written.

        The files that differ between the two `earlier` commits count as this run's work too.
        """
        super().__init__(run_dir)
        self._earlier = earlier
        self._id, self._is_contract_file = new_id(agent), is_contract_file
        self._held = contextlib.AsyncExitStack()
        self._our_folders: tuple[str, ...] = ()
        self._users_files: dict[tuple[int, int], str] = {}
        self._moved: dict[str, str] = {}
        """The new name of each ignored file that was moved, by its old one."""

    async def locate(self) -> None:
        self._checkout = await Checkout.around(self.run_dir, "track_changes")
        self.path = self._checkout.path
        self.lock_id = f"checkout-{hashlib.sha256(bytes(self.path)).hexdigest()[:16]}"

    async def open(self, *, is_nested: bool) -> None:
        checkout = self._checkout
        await self._held.enter_async_context(locked(store.lock_path(self._id)))
        folder = self._held.enter_context(tempfile.TemporaryDirectory(prefix="adk-exec-"))
        snapshots = Snapshots(checkout, Path(folder), await GitSettings.of(checkout))
        for ours in (settings.home().resolve(), Path(tempfile.gettempdir()).resolve()):
            if self.path in ours.parents and not self.run_dir.is_relative_to(ours):
                self._our_folders += (f"{ours.relative_to(self.path)}/",)
        snapshots.state.excluded, snapshots.has_users_files = [*self._our_folders], True
        await snapshots.start()
        state, head = snapshots.state, await checkout.resolve("HEAD")
        if not {*state.excluded}.isdisjoint(folders_of(f"{self.run_dir.relative_to(self.path)}/")):
            self.notes.append(f"git ignores {self.run_dir}, so the changes lack what is in it")
        noted = itertools.islice(self._files_in(state.excluded), _MOST_IGNORED_FILES_NOTED)
        self._users_files = {(found.st_ino, found.st_mtime_ns): name for name, found in noted}
        snapshots.is_left_out = self._is_left_out
        tree = state.work
        if self._earlier:
            changed = await snapshots.index.differences(*self._earlier)
            tree = await snapshots.index.tree_with({n: old for n, (old, _) in changed.items()})
        self._base = await checkout.commit(tree, "Work in progress", head)
        self._stashes, self._began_ns = await stashes.read(checkout), time.time_ns()
        self._opened = snapshots
        # Now, as the agent may run git gc, and we may be killed.
        about = (str(self.path), self._base, self._base)
        await store.save(checkout, store.Record(self._id, "in-place", *about, is_unfinished=True))

    def _files_in(self, names: Collection[str]) -> Iterator[tuple[str, os.stat_result]]:
        """Those nearest the top come first."""
        waiting = collections.deque(name.removesuffix("/") for name in names)
        while waiting:
            name = waiting.popleft()
            if is_generated(name) or f"{name}/" in self._our_folders:
                continue
            with contextlib.suppress(OSError):
                yield name, (found := os.lstat(path := f"{self.path}/{name}"))
                if stat.S_ISDIR(found.st_mode):
                    waiting += (f"{name}/{each}" for each in os.listdir(path))  # noqa: PTH208

    def _is_left_out(self, name: str) -> bool:
        """An ignored file that the agent has moved would seem new, and a revert would delete it."""
        path = f"{self.path}/{name}"
        with contextlib.suppress(OSError):
            found = os.lstat(path)
            was = self._users_files.get((found.st_ino, found.st_mtime_ns))
            if was and not os.path.lexists(self.path / was):
                self._moved[was] = name
                return True
        is_contract_file = name.endswith("put.json") and self._is_contract_file(Path(path))
        return is_contract_file or in_adk_folder(name)

    async def _commit(self, tree: str) -> str:
        return await self._snapshots.checkout.commit(tree, f"Work of {self._id}", self._base)

    async def _changes(self) -> Changes:
        snapshots = self._snapshots
        commit, nested = await self._commit(snapshots.state.work), self._nested
        return await describe_changes(snapshots.checkout, self.path, self._base, commit, nested)

    @property
    def _nested(self) -> list[str]:
        state = self._snapshots.state
        made = (name for name in state.written_repositories if (self.path / name).exists())
        gone = (name for name in state.other_repositories if not (self.path / name).exists())
        return sorted({*made, *gone})

    async def finish(self, conflicts: Collection[str]) -> CloseResult:
        try:
            return self._closed(await self._record(conflicts) if self._opened else None)
        except (ConfigError, OSError) as error:
            return self._closed(None, f"cannot tell what has changed in {self.path}: {error}")
        finally:
            await self._held.aclose()

    async def _record(self, conflicts: Collection[str]) -> Changes:
        await self._restore_stashes(self._checkout)
        await self._settle(undo_checks=False)
        index, state = self._snapshots.index, self._snapshots.state
        tree = state.work
        if conflicts:
            users = {str((self.run_dir / name).relative_to(self.path)) for name in conflicts}
            entries = {
                n: own for n, (own, _) in (await index.differences(tree, state.disk)).items()
            }
            changed = await index.differences(self._base, tree)
            entries |= {name: old for name, (old, _) in changed.items() if name in users}
            tree = await index.tree_with(entries)
        changes = await record_changes(
            index.checkout,
            id=self._id,
            kind="in-place",
            repository=self.path,
            base=self._base,
            commit=await self._commit(tree),
            nested=self._nested,
            checks=self.checks,
        )
        if not changes.files:
            store.remove(self._id)
            await index.checkout.git("update-ref", "-d", store.refs_of(self._id) + self._base)
        self._note_ignored_files()
        return changes

    def _note_ignored_files(self) -> None:
        """No snapshot holds what git ignored at the start."""
        unmoved = {*self._users_files.values()} - {*self._moved}
        gone = {name for name in unmoved if not os.path.lexists(f"{self.path}/{name}")}
        moved = {*self._moved.values()}
        written = {
            name
            for name in self._snapshots.no_longer_ignored - {*self._snapshots.state.contract_files}
            if not (name.endswith("/") or name.startswith(self._our_folders))
            and was_written(self.path / name, self._began_ns)
        }
        found = {
            "ignored files of yours were moved to {}; the changes lack them": moved,
            "ignored files of yours are gone, and a revert cannot restore them: {}": gone,
            "git ignored {} when the run began, so the changes lack its new content": written,
        }
        for note, names in found.items():
            if names:
                self.notes.append(note.format(abbreviate([*map(repr, sorted(names))])))
