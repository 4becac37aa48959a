"""Following a checkout's files, and telling the agents' writes from those of checks and set-up.

Nothing here depends on the checkout's own index, HEAD or ignore rules after the start, so it does
not matter what an agent does to those.
"""

from __future__ import annotations

import contextlib
import dataclasses
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field
from pathlib import Path
from typing import Literal

from .._sync import in_thread
from ..errors import ConfigError
from ..records import read_record, write_record
from .checkout import Checkout, Snapshot, in_adk_folder, in_reserved_folder
from .git_settings import GitSettings, folders_of, is_generated_folder
from .index import Index
from .uncommitted import is_generated, was_written

Writer = Literal["agent", "checks", "set-up"]


def state_file(git_dir: Path) -> Path:
    """In a worktree's own git directory, so that it goes when the worktree does."""
    return git_dir / "adk-exec/snapshots.json"


@dataclasses.dataclass
class State:
    """What a worktree stores beside its private index. A folder's name ends with a slash."""

    disk: str = ""
    """The tree of the files at the last snapshot."""
    work: str = ""
    """That tree without what checks and set-up wrote."""
    taken_ns: int = 0
    writer: Writer = "agent"
    """Who has been writing since then."""
    excluded: list[str] = field(default_factory=list)
    """What no tree holds: the ignored files of the user, of checks and of set-up, and copies."""
    ignored: list[str] = field(default_factory=list)
    set_up_files: list[str] = field(default_factory=list)
    contract_files: list[str] = field(default_factory=list)
    submodules: list[str] = field(default_factory=list)
    other_repositories: list[str] = field(default_factory=list)
    """The other nested repositories that no agent made."""
    written_repositories: list[str] = field(default_factory=list)
    is_sparse: bool = False


class Snapshots:
    def __init__(self, checkout: Checkout, folder: Path, git_settings: GitSettings) -> None:
        self.index = Index(checkout, folder / "index")
        self.git_settings = git_settings
        self.state = State()
        self.is_left_out: Callable[[str], bool] = lambda name: False
        """Asked about each file that has been written."""
        self.has_users_files = False
        """Whether what is excluded may be the user's only copy, and so never an agent's work."""
        self.no_longer_ignored: set[str] = set()
        """The excluded files that git would now commit."""
        self._ignore_rules: str | None = None

    @property
    def checkout(self) -> Checkout:
        return self.index.checkout

    def load(self) -> None:
        stored = read_record(path := state_file(self.checkout.git_dir))
        try:
            self.state = State(**stored)  # type: ignore[arg-type]
        except TypeError:
            raise ConfigError(f"{path} is missing or damaged; remove it") from None

    def save(self) -> None:
        write_record(state_file(self.checkout.git_dir), vars(self.state))

    async def start(self, *, is_clean: bool = False, with_hidden_edits: bool = True) -> None:
        """Take the first snapshot. `is_clean` says that git has just checked out the files."""
        index, state = self.index, self.state
        status, state.submodules, state.is_sparse = await index.copy(
            is_clean=is_clean, with_hidden_edits=with_hidden_edits
        )
        is_excluded = self._exclusion()
        untracked = (n for n in status.new if not (is_excluded(n) or in_adk_folder(n)))
        new = {name: index.is_readable(name) for name in untracked}
        state.excluded += [*status.ignored, *(name for name in new if not new[name])]
        state.other_repositories = [name for name in new if name.endswith("/")]
        written = (*status.changed, *(name for name in new if new[name]))
        state.disk = state.work = await index.stage(written, status.deleted, state.submodules)
        state.taken_ns = time.time_ns()

    async def take(self) -> None:
        """Put down all that has happened since the last snapshot to `state.writer`."""
        index, state = self.index, self.state
        self._ignore_rules = rules = self._ignore_rules or state.disk
        index.checkout = await self.git_settings.pinned()
        if state.is_sparse:
            await index.reveal_written_files()
        if state.writer == "agent" and not self.has_users_files:
            state.excluded = await in_thread(self._still_excluded)
        status, is_excluded = await index.status(), self._exclusion()
        self.no_longer_ignored |= {*filter(is_excluded, (*status.new, *status.only_in_head))}
        new, ignored, forced = (
            [name for name in names if not is_excluded(name)]
            for names in (status.new, status.ignored, status.only_in_head)
        )
        if state.writer == "agent":
            new += await self.git_settings.newly_ignored(index, rules, ignored, is_excluded)
            new += (name for name in forced if _is_ignored(name, ignored) and index.is_file(name))
        new = [name for name in new if not self.is_left_out(name)]
        changed, deleted = (
            [n for n in names if n not in state.contract_files and not self.is_left_out(n)]
            for names in (status.changed, status.deleted)
        )
        files = (name for name in new if not name.endswith("/"))
        disk = await index.stage((*changed, *files), deleted, state.submodules)
        repositories = {name for name in new if name.endswith("/")}
        if state.writer == "agent":
            repositories |= await in_thread(self._written_repositories)
            state.work = await self._with_edits(disk)
            state.written_repositories = sorted({*state.written_repositories, *repositories})
        else:
            if state.writer == "set-up":
                wrote = await index.differences(state.disk, disk)
                state.set_up_files = sorted({*state.set_up_files, *wrote})
            made = sorted(repositories - {*state.written_repositories})
            state.other_repositories += made
            state.excluded += [*made, *{*ignored} - {*state.ignored}]
        state.disk, state.ignored, state.taken_ns = disk, ignored, time.time_ns()

    async def written_by_checks(self) -> dict[str, str]:
        """Each such file that git does not ignore, with the entry that it has in the work."""
        state, kept = self.state, {*self.state.set_up_files}
        others = await self.index.differences(state.work, state.disk)
        return {name: own for name, (own, _) in others.items() if name not in kept}

    async def restore(self, entries: Mapping[str, str]) -> None:
        if entries:
            tree = await self.index.tree_with(entries)
            await self.index.git("read-tree", "-m", "-u", self.state.disk, tree)
            self.state.disk = tree

    def _still_excluded(self) -> list[str]:
        """A copy or a check's output is the agent's once the agent has written to it."""
        state, top = self.state, self.checkout.path
        return [
            name
            for name in state.excluded
            if name in state.other_repositories
            or is_generated(name)
            or is_generated_folder(top / name)
            or not was_written(top / name, state.taken_ns)
        ]

    def _exclusion(self) -> Callable[[str], bool]:
        names = {*self.state.excluded, *self.state.contract_files}
        return lambda name: (
            name in names or not names.isdisjoint(folders_of(name)) or in_reserved_folder(name)
        )

    def _written_repositories(self) -> set[str]:
        state = self.state
        names = {*(f"{name}/" for name in state.submodules), *state.other_repositories}
        names -= {*state.written_repositories}
        return {name for name in names if was_written(self.checkout.path / name, state.taken_ns)}

    async def _with_edits(self, disk: str) -> str:
        """The work so far, with the edits that led from the last snapshot to `disk`."""
        state = self.state
        if state.work == state.disk:
            return disk
        if not (edits := await self.index.differences(state.disk, disk)):
            return state.work
        folders = {folder for name in edits for folder in folders_of(name)}
        entries = {}
        for name, (own, _) in (await self.index.differences(state.work, state.disk)).items():
            if name in edits:
                entries[name] = await self._merged(own, *edits[name])
            elif f"{name}/" not in folders and not any(f[:-1] in edits for f in folders_of(name)):
                entries[name] = own  # It would otherwise displace a file or folder of the agent's.
        return await self.index.tree_with(entries)

    async def _merged(self, own: str, before: str, after: str) -> str:
        """An edit of a file that another had written, without that one's lines if they differ."""
        modes, objects = zip(*(entry.split() for entry in (own, before, after)), strict=True)
        if not all(mode.startswith("100") for mode in modes):
            return after
        # A conflict, or a binary file, leaves the whole file as the agent's.
        with tempfile.TemporaryDirectory() as folder, contextlib.suppress(ConfigError):
            paths = [Path(folder, name) for name in ("own", "before", "after")]
            for path, blob in zip(paths, await self.checkout.read_blobs(objects), strict=True):
                path.write_bytes(blob or b"")
            await self.checkout.git("merge-file", *paths)
            merged = await self.checkout.git("hash-object", "-w", "--no-filters", paths[0])
            return f"{modes[0] if modes[1] == modes[2] else modes[2]} {merged}"
        return after


async def commit_files(
    checkout: Checkout, message: str, *, with_hidden_edits: bool = False
) -> Snapshot:
    """Commit the files as they are, without moving HEAD or changing the index.

    A worktree of ours gives only its agents' work, as the end of a run there would.
    """
    with tempfile.TemporaryDirectory() as folder:
        snapshots = Snapshots(checkout, Path(folder), await GitSettings.of(checkout))
        if with_hidden_edits and (stored := state_file(checkout.git_dir)).exists():
            snapshots.load()
            shutil.copy2(stored.with_name("index"), folder)
            await snapshots.take()
            nested = snapshots.state.written_repositories
        else:
            await snapshots.start(with_hidden_edits=with_hidden_edits)
            nested = [*snapshots.state.submodules, *snapshots.state.other_repositories]
    commit = await checkout.commit(snapshots.state.work, message, await checkout.resolve("HEAD"))
    return Snapshot(commit, tuple(name.removesuffix("/") for name in nested))


def _is_ignored(name: str, ignored: Iterable[str]) -> bool:
    return not {name, *folders_of(name)}.isdisjoint(ignored)
