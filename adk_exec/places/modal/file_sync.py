"""Uploading the work directory to the sandbox, and downloading the agent's changes.

Every path is the same there as here. The files that git does not ignore go in, with those of
submodules, and `.gitignore` counts outside a repository too. Links go as links, and empty folders
are left out. input.json, output.json and attached files go in even if git ignores them.

New files that git ignores come back under `.adk-exec/ignored/`, with a warning. They never replace
a file of the user's, such as an `.env` that was not uploaded. These stay behind, with a warning:

- Ignored files in `node_modules`, `.venv` and caches, and other ignored files for which the limit
  leaves no room.
- The history of a submodule or a nested repository. Its files come back as any others do.
- Links that lead out of the run directory, devices and pipes. Nothing is written through a link,
  and a hard link comes back as a separate file.
- All of `.git`. With `modal_include_git`, which works only at the top of a repository, its objects,
  refs, logs, `HEAD` and index do come back. Its hooks and config never do.

A run may return 1,024 MB in 100,000 files. Past that, the smallest files come back, nothing is
deleted, and the run fails with `LimitError`.
"""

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

from ...changes.checkout import RESERVED_FOLDER
from ...changes.uncommitted import is_generated
from ...errors import CrashError, LimitError, RunDirError
from ...globs import Globs
from ...limits import DOCUMENT_BYTES, MB
from . import rules
from .gitignore import ignored
from .local_files import FileState, LocalFiles
from .remote_main import json_frame
from .upload import UploadBundle

RemoteCall = Callable[[str, IO[bytes], IO[bytes], int], Awaitable[None]]
FileChanges = dict[str, FileState | None]
"""Each file's new state, or None if it was deleted."""


class FileSync:
    def __init__(self, call: RemoteCall, root: Path, scratch: Path, *, with_git: bool) -> None:
        self._call, self._root, self._scratch, self._with_git = call, root, scratch, with_git
        self._local = LocalFiles(root)
        self._synced: dict[str, FileState] = {}
        """Each file as it was when both sides last had the same version."""
        self._remote: dict[str, FileState] = {}
        """Each file as it last was in the sandbox."""
        self._initial: dict[str, FileState] | None = None
        self._before_agent: dict[str, FileState] | None = None
        """Each file as it was in the sandbox once the set-up commands had run."""
        self._contract: list[Path] = []
        self._private: list[Path] = []
        self._refused: dict[str, str] = {}
        self._bytes_left, self._files_left = rules.RETURN_BYTES, rules.RETURN_FILES
        stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
        self._conflicts_folder = f"{RESERVED_FOLDER}/conflicts/{stamp}"
        self._ignored_folder = f"{RESERVED_FOLDER}/ignored/{stamp}"
        self._ignored: dict[str, FileState] = {}
        """New files that git ignores, yet to be fetched."""
        self._kept_ignored: set[str] = set()
        self.conflicts: dict[str, str] = {}

    @property
    def changed(self) -> list[str]:
        initial = self._initial or {}
        names = {n for n in {*initial, *self._synced} if initial.get(n) != self._synced.get(n)}
        return sorted(name for name in names | self.conflicts.keys() if not rules.is_git(name))

    @property
    def notes(self) -> list[str]:
        by_reason = defaultdict(list)
        for name, reason in self._refused.items():
            by_reason[reason].append(name)
        notes = [
            f"{_abbreviate(names)} did not come back: {why}" for why, names in by_reason.items()
        ]
        if self._kept_ignored:
            names, folder = sorted(self._kept_ignored), self._root / self._ignored_folder
            notes.append(f"git ignores {_abbreviate(names)}; such new files are kept in {folder}")
        for name, kept in self.conflicts.items():
            detail = f"the agent's version is {kept!r}" if kept else "the agent deleted it"
            notes.append(f"conflict: {name!r} also changed here and is left as it is; {detail}")
        return notes

    async def upload(self, homes: list[Path], private: list[Path], contract: list[Path]) -> None:
        """`private` are the agent's credentials and settings; `contract`, its input and output."""
        await self._upload(homes, private, contract)
        if self._before_agent is None:
            self._before_agent = dict(self._remote)

    async def upload_for_command(self, homes: list[Path]) -> None:
        """For a command of the caller's. The agent's files stay, as it may have another turn."""
        await self._upload(homes, self._private, self._contract)

    async def restore(self, globs: list[str]) -> None:
        """Undo in the sandbox what happened to these files, even to those that git ignores."""
        before, covered = self._before_agent or {}, Globs(globs)
        ours = {os.path.relpath(path, self._root) for path in (*self._contract, *self._private)}
        differing = (n for n in {*before, *self._remote} if before.get(n) != self._remote.get(n))
        names = sorted(n for n in differing if covered.cover(n) and not rules.is_git(n))
        names = [name for name in names if name not in ours]

        def pack(bundle: UploadBundle) -> IO[bytes]:
            for name in names:
                bundle.remove(self._root / name)
                self._remote.pop(name, None)
                self._synced.pop(name, None)
            for name in (name for name in names if name in before):
                if (state := bundle.add(self._root / name)) and state == before[name]:
                    self._remote[name] = self._synced[name] = state
                elif not is_generated(name):
                    raise CrashError(f"the protected {name!r} changed, and cannot be put back")
            return bundle.finish()

        if names:
            await self._put(pack)

    async def _upload(self, homes: list[Path], private: list[Path], contract: list[Path]) -> None:
        def pack(bundle: UploadBundle) -> IO[bytes]:
            if self._initial is None:
                self._initial = bundle.add_run_dir(self._root, with_git=self._with_git)
                self._synced, self._remote = dict(self._initial), dict(self._initial)
            for home in homes:
                bundle.add_folder(home)
            # An uploaded login stays, as the CLI may have renewed it. Another agent's is removed.
            for path in {*self._private} - {*private}:
                if not path.is_relative_to(self._root):
                    bundle.remove(path)
            for path in {*private} - {*self._private}:
                bundle.add(path, follow=True)
            bundle.add_tree(self._scratch)
            for path in contract:
                bundle.remove(path)
                bundle.add(path, follow=True)
            self._private, self._contract = private, contract
            return bundle.finish()

        await self._put(pack)

    async def _put(self, pack: Callable[[UploadBundle], IO[bytes]]) -> None:
        with tempfile.TemporaryFile() as file:
            await self._call(
                "put", await asyncio.to_thread(pack, UploadBundle(file)), io.BytesIO(), 0
            )

    async def download(self) -> None:
        answer_path, reply = self._contract[-1] if self._contract else None, io.BytesIO()
        request = json_frame([str(self._root), answer_path and str(answer_path)])
        await self._call("scan", io.BytesIO(request), reply, 4 * DOCUMENT_BYTES)
        files, answer = rules.parse_scan(reply.getvalue())
        if answer_path and answer and answer.kind == "file":
            await self._download_answer(answer_path, answer)
        changes = await asyncio.to_thread(self._permitted, files)
        # These go first, as they decide which of the agent's other new files are ignored.
        ignore_files = {n: s for n, s in changes.items() if n.rpartition("/")[2] == ".gitignore"}
        over_limit = await self._apply_changes(await self._unignored(ignore_files))
        rest = {name: state for name, state in changes.items() if name not in ignore_files}
        over_limit += await self._apply_changes(await self._unignored(rest))
        await self._save_ignored()
        self._remote = files
        if over_limit:
            limit = f"{rules.RETURN_BYTES // MB} MB in {rules.RETURN_FILES:,} files"
            raise LimitError(
                f"{_abbreviate(over_limit)} did not come back: a run may return {limit}"
            )

    async def _download_answer(self, path: Path, state: FileState) -> None:
        if state.size > DOCUMENT_BYTES:
            raise LimitError(f"{path.name} is larger than the limit of {DOCUMENT_BYTES // MB} MB")
        data = io.BytesIO()
        await self._call("get", io.BytesIO(json_frame([str(path)])), data, state.size)
        try:
            LocalFiles(path.parent).write(path.name, state._replace(mode=state.mode & 0o666), data)
        except OSError as error:
            raise RunDirError(f"cannot write {path}: {error.strerror}") from None

    def _permitted(self, files: dict[str, FileState]) -> FileChanges:
        excluded = {os.path.relpath(path, self._root) for path in (*self._contract, *self._private)}
        changes: FileChanges = {}
        for name in sorted({*files, *self._remote} - excluded):
            state, before = files.get(name), self._remote.get(name)
            if state == before or (self._root / name).is_relative_to(self._scratch):
                continue
            self._refused.pop(name, None)
            if name.startswith(".git/objects/") and before:
                continue  # An object never changes, and a commit made here may still need it.
            if why := rules.reason_to_refuse(self._root, name, state, with_git=self._with_git):
                self._refused |= {name: why} if state or name in self._synced else {}
            elif state or name in self._synced or name in self.conflicts:
                changes[name] = state
        return changes

    async def _unignored(self, changes: FileChanges) -> FileChanges:
        new = [name for name in changes if name not in self._synced and not rules.is_git(name)]
        skipped = await asyncio.to_thread(ignored, self._root, new)
        self._refused |= dict.fromkeys(sorted(skipped), "git ignores such files")
        for name in skipped:
            if (state := changes[name]) and not is_generated(name):
                self._ignored[name] = state
        return {name: state for name, state in changes.items() if name not in skipped}

    async def _apply_changes(self, changes: FileChanges) -> list[str]:
        """Apply changes, smallest first to save the most. Return the names over the limits."""
        present = {name: state for name, state in changes.items() if state}
        accepted, over_limit = self._within_limits(present)
        # A rename must not become a deletion.
        moved = {state.content for state in self._ignored.values() if not self._has_room(state)}
        deleted = [] if over_limit else [name for name in changes if name not in present]
        deleted = [
            n for n in deleted if n not in self._synced or self._synced[n].content not in moved
        ]
        with tempfile.TemporaryFile() as data:
            await self._read_files(accepted, data)
            await asyncio.to_thread(self._apply_each, deleted, accepted, data, self._apply_change)
        return over_limit

    async def _save_ignored(self) -> None:
        """Save them in our folder, as in place they could replace a file that was not uploaded."""

        def keep(name: str, state: FileState | None, data: IO[bytes]) -> None:
            with contextlib.suppress(OSError):  # It then stays among those that did not come back.
                if state:
                    self._save_copy(f"{self._ignored_folder}/{name}", state, data)
                    self._kept_ignored.add(name)
                    del self._refused[name]

        (accepted, _), self._ignored = self._within_limits(self._ignored), {}
        with tempfile.TemporaryFile() as data:
            await self._read_files(accepted, data)
            await asyncio.to_thread(self._apply_each, [], accepted, data, keep)

    def _has_room(self, state: FileState) -> bool:
        return state.size <= self._bytes_left and self._files_left > 0

    def _within_limits(
        self, present: dict[str, FileState]
    ) -> tuple[dict[str, FileState], list[str]]:
        accepted, over_limit = {}, []
        for name, state in sorted(present.items(), key=lambda item: item[1].size):
            if not self._has_room(state):
                over_limit.append(name)
                continue
            accepted[name] = state
            self._bytes_left, self._files_left = self._bytes_left - state.size, self._files_left - 1
        return accepted, over_limit

    async def _read_files(self, accepted: dict[str, FileState], data: IO[bytes]) -> None:
        if sizes := {name: state.size for name, state in accepted.items() if state.kind == "file"}:
            request = json_frame([str(self._root / name) for name in sizes])
            await self._call("get", io.BytesIO(request), data, sum(sizes.values()))

    def _apply_each(
        self,
        deleted: list[str],
        accepted: dict[str, FileState],
        data: IO[bytes],
        apply: Callable[[str, FileState | None, IO[bytes]], None],
    ) -> None:
        offset, problems = 0, []
        # Deletions first: a file may have given way to a folder, or a folder to a file.
        for name, state in (*((name, None) for name in deleted), *accepted.items()):
            data.seek(offset)
            offset += state.size if state and state.kind == "file" else 0
            try:
                apply(name, state, data)
            except OSError as error:
                problems.append(f"{name!r}: {error.strerror}")
        if problems:
            raise CrashError(f"cannot bring back {'; '.join(problems[:5])}")

    def _apply_change(self, name: str, state: FileState | None, data: IO[bytes]) -> None:
        local = self._local.state(name)
        if self.conflicts.pop(name, None):
            self._local.remove(f"{self._conflicts_folder}/{name}")
        if local != state:
            if local != self._synced.get(name):
                if state != self._synced.get(name):
                    kept = f"{self._conflicts_folder}/{name}"
                    self.conflicts[name] = self._save_copy(kept, state, data) if state else ""
                return
            if state:
                self._local.write(name, state, data)
            elif name.startswith(".git/"):
                (self._root / name).unlink()  # git needs its folders, even empty ones.
            else:
                self._local.remove(name)
        if state:
            self._synced[name] = state
        else:
            self._synced.pop(name, None)

    def _save_copy(self, kept: str, state: FileState, data: IO[bytes]) -> str:
        if self._local.state(ignore_file := f"{RESERVED_FOLDER}/.gitignore") is None:
            self._write_text(ignore_file, b"*\n")
        if state.kind == "link":  # From there it would lead elsewhere, so its target is the text.
            self._write_text(kept, os.fsencode(state.content))
        else:
            self._local.write(kept, state, data)
        return str(self._root / kept)

    def _write_text(self, name: str, text: bytes) -> None:
        state = FileState("file", hashlib.sha256(text).hexdigest(), 0o644, len(text))
        self._local.write(name, state, io.BytesIO(text))


def _abbreviate(names: Iterable[str]) -> str:
    first, *others = names
    return f"{first[:200]!r}" + (f" and {len(others):,} more" if others else "")
