"""The sandbox's copy of the work directory: filling it, and bringing its changes back."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import io
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import IO

from ...errors import CrashError, LimitError, RunDirError
from ...limits import DOCUMENT_BYTES, MB
from . import rules
from .gitignore import ignored
from .local_files import Folder, State
from .remote_main import order
from .upload import Parcel

Call = Callable[[str, IO[bytes], IO[bytes], int], Awaitable[None]]
Wanted = dict[str, State | None]
"""Each file's new state, or None if it was deleted."""


class Mirror:
    def __init__(self, call: Call, root: Path, scratch: Path, *, with_git: bool) -> None:
        self._call, self._root, self._scratch, self._with_git = call, root, scratch, with_git
        self._folder = Folder(root)
        self._agreed: dict[str, State] = {}
        """Each file as it last was on both sides."""
        self._seen: dict[str, State] = {}
        """Each file as it last was in the sandbox."""
        self._first: dict[str, State] | None = None
        self._contract: list[Path] = []
        self._private: list[Path] = []
        self._refused: dict[str, str] = {}
        self._bytes_left, self._files_left = rules.RETURN_BYTES, rules.RETURN_FILES
        stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
        self._aside = f"{rules.OURS}/conflicts/{stamp}"
        self._ignored_folder = f"{rules.OURS}/ignored/{stamp}"
        self._ignored: dict[str, State] = {}
        """New files that git ignores, yet to be fetched."""
        self._kept_ignored: set[str] = set()
        self.conflicts: dict[str, str] = {}

    @property
    def changed(self) -> list[str]:
        first = self._first or {}
        names = {n for n in {*first, *self._agreed} if first.get(n) != self._agreed.get(n)}
        return sorted(name for name in names | self.conflicts.keys() if not rules.is_git(name))

    @property
    def notes(self) -> list[str]:
        by_reason = defaultdict(list)
        for name, reason in self._refused.items():
            by_reason[reason].append(name)
        notes = [f"{_some(names)} did not come back: {why}" for why, names in by_reason.items()]
        if self._kept_ignored:
            names, folder = sorted(self._kept_ignored), self._root / self._ignored_folder
            notes.append(f"git ignores {_some(names)}; such new files are kept in {folder}")
        for name, kept in self.conflicts.items():
            theirs = f"the agent's version is {kept!r}" if kept else "the agent deleted it"
            notes.append(f"conflict: {name!r} also changed here and is left as it is; {theirs}")
        return notes

    async def send(self, homes: list[Path], private: list[Path], contract: list[Path]) -> None:
        """`private` are the agent's credentials and settings; `contract`, its input and output."""

        def pack(parcel: Parcel) -> IO[bytes]:
            if self._first is None:
                self._first = parcel.add_work(self._root, with_git=self._with_git)
                self._agreed, self._seen = dict(self._first), dict(self._first)
            for home in homes:
                parcel.folder(home)
            # A login that is there stays, as the CLI may have renewed it. Another agent's goes.
            for path in {*self._private} - {*private}:
                if not path.is_relative_to(self._root):
                    parcel.remove(path)
            for path in {*private} - {*self._private}:
                parcel.add(path, follow=True)
            parcel.add_all(self._scratch)
            for path in contract:
                parcel.remove(path)
                parcel.add(path, follow=True)
            self._private, self._contract = private, contract
            return parcel.seal()

        with tempfile.TemporaryFile() as file:
            await self._call("put", await asyncio.to_thread(pack, Parcel(file)), io.BytesIO(), 0)

    async def fetch(self) -> None:
        answer_path, reply = self._contract[-1] if self._contract else None, io.BytesIO()
        asking = order([str(self._root), answer_path and str(answer_path)])
        await self._call("survey", io.BytesIO(asking), reply, 4 * DOCUMENT_BYTES)
        files, answer = rules.read_survey(reply.getvalue())
        if answer_path and answer and answer.kind == "file":
            await self._fetch_answer(answer_path, answer)
        wanted = await asyncio.to_thread(self._permitted, files)
        # The agent's .gitignore files have a say in which of its new files come back.
        ignore_files = {n: s for n, s in wanted.items() if n.rpartition("/")[2] == ".gitignore"}
        too_much = await self._bring(await self._unignored(ignore_files))
        rest = {name: state for name, state in wanted.items() if name not in ignore_files}
        too_much += await self._bring(await self._unignored(rest))
        await self._bring_ignored()
        self._seen = files
        if too_much:
            limit = f"{rules.RETURN_BYTES // MB} MB in {rules.RETURN_FILES:,} files"
            raise LimitError(f"{_some(too_much)} did not come back: a run may return {limit}")

    async def _fetch_answer(self, path: Path, state: State) -> None:
        if state.size > DOCUMENT_BYTES:
            raise LimitError(f"{path.name} is larger than the limit of {DOCUMENT_BYTES // MB} MB")
        data = io.BytesIO()
        await self._call("get", io.BytesIO(order([str(path)])), data, state.size)
        try:
            Folder(path.parent).write(path.name, state._replace(mode=state.mode & 0o666), data)
        except OSError as error:
            raise RunDirError(f"cannot write {path}: {error.strerror}") from None

    def _permitted(self, files: dict[str, State]) -> Wanted:
        ours = {os.path.relpath(path, self._root) for path in (*self._contract, *self._private)}
        wanted: Wanted = {}
        for name in sorted({*files, *self._seen} - ours):
            state, before = files.get(name), self._seen.get(name)
            if state == before or (self._root / name).is_relative_to(self._scratch):
                continue
            self._refused.pop(name, None)
            if name.startswith(".git/objects/") and before:
                continue  # An object never changes, and a commit made here may still need it.
            if why := rules.objection(self._root, name, state, with_git=self._with_git):
                self._refused |= {name: why} if state or name in self._agreed else {}
            elif state or name in self._agreed or name in self.conflicts:
                wanted[name] = state
        return wanted

    async def _unignored(self, wanted: Wanted) -> Wanted:
        new = [name for name in wanted if name not in self._agreed and not rules.is_git(name)]
        left = await asyncio.to_thread(ignored, self._root, new)
        self._refused |= dict.fromkeys(sorted(left), "git ignores such files")
        for name in left:
            if (state := wanted[name]) and not rules.is_made_again(name):
                self._ignored[name] = state
        return {name: state for name, state in wanted.items() if name not in left}

    async def _bring(self, wanted: Wanted) -> list[str]:
        """Returns the names that are over the limits. Small files go first, to save the most."""
        present = {name: state for name, state in wanted.items() if state}
        coming, too_much = self._within_limits(present)
        # A rename must not become a deletion.
        moved = {state.content for state in self._ignored.values() if not self._has_room(state)}
        gone = [] if too_much else [name for name in wanted if name not in present]
        gone = [n for n in gone if n not in self._agreed or self._agreed[n].content not in moved]
        with tempfile.TemporaryFile() as data:
            await self._download(coming, data)
            await asyncio.to_thread(self._land_all, gone, coming, data, self._land)
        return too_much

    async def _bring_ignored(self) -> None:
        """Into a folder of ours, as in place they could replace a file that was never uploaded."""

        def keep(name: str, state: State | None, data: IO[bytes]) -> None:
            with contextlib.suppress(OSError):  # It then stays among those that did not come back.
                if state:
                    self._set_aside(f"{self._ignored_folder}/{name}", state, data)
                    self._kept_ignored.add(name)
                    del self._refused[name]

        (coming, _), self._ignored = self._within_limits(self._ignored), {}
        with tempfile.TemporaryFile() as data:
            await self._download(coming, data)
            await asyncio.to_thread(self._land_all, [], coming, data, keep)

    def _has_room(self, state: State) -> bool:
        return state.size <= self._bytes_left and self._files_left > 0

    def _within_limits(self, present: dict[str, State]) -> tuple[dict[str, State], list[str]]:
        coming, too_much = {}, []
        for name, state in sorted(present.items(), key=lambda item: item[1].size):
            if not self._has_room(state):
                too_much.append(name)
                continue
            coming[name] = state
            self._bytes_left, self._files_left = self._bytes_left - state.size, self._files_left - 1
        return coming, too_much

    async def _download(self, coming: dict[str, State], data: IO[bytes]) -> None:
        if sizes := {name: state.size for name, state in coming.items() if state.kind == "file"}:
            asking = order([str(self._root / name) for name in sizes])
            await self._call("get", io.BytesIO(asking), data, sum(sizes.values()))

    def _land_all(
        self,
        gone: list[str],
        coming: dict[str, State],
        data: IO[bytes],
        land: Callable[[str, State | None, IO[bytes]], None],
    ) -> None:
        offset, problems = 0, []
        # Deletions first: a file may have given way to a folder, or a folder to a file.
        for name, state in (*((name, None) for name in gone), *coming.items()):
            data.seek(offset)
            offset += state.size if state and state.kind == "file" else 0
            try:
                land(name, state, data)
            except OSError as error:
                problems.append(f"{name!r}: {error.strerror}")
        if problems:
            raise CrashError(f"cannot bring back {'; '.join(problems[:5])}")

    def _land(self, name: str, state: State | None, data: IO[bytes]) -> None:
        here = self._folder.state(name)
        if self.conflicts.pop(name, None):
            self._folder.remove(f"{self._aside}/{name}")
        if here != state:
            if here != self._agreed.get(name):
                if state != self._agreed.get(name):
                    kept = f"{self._aside}/{name}"
                    self.conflicts[name] = self._set_aside(kept, state, data) if state else ""
                return
            if state:
                self._folder.write(name, state, data)
            elif name.startswith(".git/"):
                (self._root / name).unlink()  # git needs its folders, even empty ones.
            else:
                self._folder.remove(name)
        if state:
            self._agreed[name] = state
        else:
            self._agreed.pop(name, None)

    def _set_aside(self, kept: str, state: State, data: IO[bytes]) -> str:
        if self._folder.state(ignore_file := f"{rules.OURS}/.gitignore") is None:
            self._write_text(ignore_file, b"*\n")
        if state.kind == "link":  # From there it would lead elsewhere, so its target is the text.
            self._write_text(kept, os.fsencode(state.content))
        else:
            self._folder.write(kept, state, data)
        return str(self._root / kept)

    def _write_text(self, name: str, text: bytes) -> None:
        state = State("file", hashlib.sha256(text).hexdigest(), 0o644, len(text))
        self._folder.write(name, state, io.BytesIO(text))


def _some(names: Iterable[str]) -> str:
    first, *others = names
    return f"{first[:200]!r}" + (f" and {len(others):,} more" if others else "")
