"""The sandbox's copy of the work directory: filling it, and bringing its changes back."""

from __future__ import annotations

import asyncio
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
from .folder import Folder, State
from .ignoring import ignored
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
        return {name: state for name, state in wanted.items() if name not in left}

    async def _bring(self, wanted: Wanted) -> list[str]:
        """Returns the names that are over the limits. Small files go first, to save the most."""
        coming, too_much = {}, []
        present = {name: state for name, state in wanted.items() if state}
        for name, state in sorted(present.items(), key=lambda item: item[1].size):
            if state.size > self._bytes_left or not self._files_left:
                too_much.append(name)
                continue
            coming[name] = state
            self._bytes_left, self._files_left = self._bytes_left - state.size, self._files_left - 1
        # A rename must not become a deletion.
        gone = [] if too_much else [name for name in wanted if name not in present]
        sizes = {name: state.size for name, state in coming.items() if state.kind == "file"}
        with tempfile.TemporaryFile() as data:
            if sizes:
                asking = order([str(self._root / name) for name in sizes])
                await self._call("get", io.BytesIO(asking), data, sum(sizes.values()))
            await asyncio.to_thread(self._land_all, gone, coming, data)
        return too_much

    def _land_all(self, gone: list[str], coming: dict[str, State], data: IO[bytes]) -> None:
        offset, problems = 0, []
        # Deletions first: a file may have given way to a folder, or a folder to a file.
        for name, state in (*((name, None) for name in gone), *coming.items()):
            data.seek(offset)
            offset += state.size if state and state.kind == "file" else 0
            try:
                self._land(name, state, data)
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
                    self.conflicts[name] = self._set_aside(name, state, data) if state else ""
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

    def _set_aside(self, name: str, state: State, data: IO[bytes]) -> str:
        if state.kind == "link":  # From there it would lead elsewhere, so its target is the text.
            target = os.fsencode(state.content)
            state = State("file", hashlib.sha256(target).hexdigest(), 0o644, len(target))
            data = io.BytesIO(target)
        self._folder.write(kept := f"{self._aside}/{name}", state, data)
        return str(self._root / kept)


def _some(names: Iterable[str]) -> str:
    first, *others = names
    return f"{first[:200]!r}" + (f" and {len(others):,} more" if others else "")
