"""Carrying out the planned writes, all of them or none."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import stat
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from ..errors import ChangesError, ConflictError
from .working_files import File, WorkingFiles, parents_of, read_file


@contextlib.asynccontextmanager
async def written(files: WorkingFiles) -> AsyncIterator[None]:
    """Write the files, and put the old ones back if that or the block fails or is cancelled."""
    transaction = _Transaction(files)
    try:
        await transaction.write()
        yield
    except BaseException:
        transaction.roll_back()
        raise
    transaction.finish()


class _Transaction:
    """An old file is only renamed, so putting it back needs no room on the disk."""

    def __init__(self, files: WorkingFiles) -> None:
        self._files, self._top = files, files.top
        self._undo: list[Callable[[], object]] = []
        self._backups: list[Path] = []

    async def write(self) -> None:
        planned, name = self._files.planned, ""
        needed = {n.casefold() for new in planned if planned[new] for n in (*parents_of(new), new)}
        # Deletions go last unless they make room, so that SIGKILL leaves a renamed file somewhere.
        order = sorted(planned, key=lambda n: 1 if planned[n] else 2 * (n.casefold() not in needed))
        try:
            staged = {}
            for name, file in planned.items():
                if file:
                    staged[name] = self._stage(name, file)
                    await asyncio.sleep(0)
            for name in order:
                if not any(planned.get(parent) for parent in parents_of(name)):
                    self._replace(name, staged.get(name))
                    await asyncio.sleep(0)
        except OSError as error:
            raise ChangesError(
                f"cannot write {name!r}: {error.strerror}; no file was changed"
            ) from None

    def _spare_path(self, name: str) -> Path:
        """An unused name in the nearest folder that exists, and so on the same file system."""
        folder = next(filter(self._files.is_folder, reversed(parents_of(name))), "")
        return self._top / folder / f".adk-exec-{os.urandom(6).hex()}"

    def _stage(self, name: str, file: File) -> Path:
        path = self._spare_path(name)
        self._undo.append(lambda: path.unlink() if os.path.lexists(path) else None)
        if file.is_link:
            os.symlink(file.data, path)  # noqa: PTH211
        else:
            with open(path, "xb", opener=lambda p, flags: os.open(p, flags, 0o600)) as stream:
                stream.write(file.data)
            path.chmod(stat.S_IMODE(file.mode))
        return path

    def _replace(self, name: str, staged: Path | None) -> None:
        path = self._top / name
        if self._files.found(name) or self._files.is_folder(name):
            backup = self._spare_path(name)
            self._rename(path, backup)
            self._backups.append(backup)
            if not self._is_as_found(name, backup):
                raise _changed_meanwhile(name)
        if staged:
            for parent in parents_of(name):
                if (folder := self._top / parent).is_symlink():
                    raise _changed_meanwhile(parent)
                if not folder.is_dir():
                    folder.mkdir()
                    self._undo.append(folder.rmdir)
            if os.path.lexists(path):
                raise _changed_meanwhile(name)
            self._rename(staged, path)

    def _is_as_found(self, name: str, moved: Path) -> bool:
        if read_file(moved) != self._files.found(name):
            return False
        if not self._files.is_folder(name):
            return True
        now = WorkingFiles(moved.parent)
        inner = {n.removeprefix(moved.name): now[n] for n in now.files_in(moved.name)}
        expected = self._files.files_in(name)
        return inner == {n.removeprefix(name): self._files.found(n) for n in expected}

    def _rename(self, source: Path, target: Path) -> None:
        # Noted first, as KeyboardInterrupt may come between any two lines.
        self._undo.append(lambda: os.path.lexists(target) and target.rename(source))
        source.rename(target)

    def roll_back(self) -> None:
        failures = []
        for undo in reversed(self._undo):
            try:
                undo()
            except OSError as error:
                failures.append(str(error))
        if failures:
            raise ChangesError(f"some files could not be put back: {'; '.join(failures)}")

    def finish(self) -> None:
        for backup in self._backups:
            with contextlib.suppress(OSError):
                is_folder = stat.S_ISDIR(backup.lstat().st_mode)
                shutil.rmtree(backup) if is_folder else backup.unlink()
        for name in (name for name, file in self._files.planned.items() if not file):
            with contextlib.suppress(OSError):  # As git does, remove the folders left empty.
                for parent in reversed(parents_of(name)):
                    is_replaced = any(self._files[p] for p in (*parents_of(parent), parent))
                    if is_replaced or (self._top / parent).samefile("."):
                        break
                    (self._top / parent).rmdir()


def _changed_meanwhile(name: str) -> ConflictError:
    return ConflictError(f"something else has just written {name!r}; no file was changed", (name,))
