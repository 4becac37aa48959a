"""A record's file, while its run adds lines to it."""

from __future__ import annotations

import contextlib
import fcntl
import json
import logging
import os
import threading
import time
from typing import Any

from .. import settings
from .folder import Folder
from .ids import first_id_at

_MOST_UNINDEXED = 100
_MOST_UNINDEXED_SECONDS = 3600

_log = logging.getLogger(__name__)
_warned: set[str] = set()


def warn_once(error: Exception) -> None:
    """Once for each cause, and not for each of a thousand runs."""
    cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    message = f"the history in {settings.home() / 'history'} cannot be written: {cause}"
    if message not in _warned:
        _warned.add(message)
        _log.warning("%s", message)


class RecordFile:
    """It stays locked until it is closed. One that is unlocked and has no end was killed."""

    def __init__(self, folder: Folder, id: str, header: dict[str, Any]) -> None:
        self._folder, self.path, self.size = folder, folder.record(id), 0
        for name in (folder.unindexed.name, self.path.parent.name):
            settings.state_directory(folder.path.name, name)
        if not (ignore := folder.path / ".gitignore").exists():
            ignore.write_text("*\n")  # A home directory may be a repository.
        (folder.unindexed / id).touch(0o600)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
        self._descriptor = os.open(self.path, flags, 0o600)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            self.add(header)
            waiting = os.listdir(folder.unindexed)  # noqa: PTH208 - the names are enough
        except BaseException:
            os.close(self._descriptor)
            self.path.unlink(missing_ok=True)
            raise
        overdue = first_id_at(time.time() - _MOST_UNINDEXED_SECONDS)
        if len(waiting) >= _MOST_UNINDEXED or min(waiting, default=id) < overdue:
            _prune_in_background(folder)

    def add(self, entry: dict[str, Any]) -> None:
        """A whole line or, if it raises, nothing."""
        line, written = f"{json.dumps(entry)}\n".encode(), 0
        try:
            while written < len(line):
                written += os.write(self._descriptor, line[written:])
        except OSError:
            os.ftruncate(self._descriptor, self.size)
            raise
        self.size += written

    def close(self, *, has_end: bool) -> None:
        with contextlib.suppress(OSError):
            try:
                if not has_end:  # This needs no space, and tells it from a run that was killed.
                    os.fchmod(self._descriptor, 0o400)
            finally:
                os.close(self._descriptor)
        # Smaller records cannot fill the room that pruning leaves before it is due again.
        if self.size > self._folder.most_bytes / (10 * _MOST_UNINDEXED):
            _prune_in_background(self._folder)


_pruning = threading.Lock()


def _prune_in_background(folder: Folder) -> None:
    def prune() -> None:
        try:
            with _pruning:
                from .index import update  # Most runs are spared the import of sqlite3.

                update(folder)
        except Exception as error:
            warn_once(error)

    with contextlib.suppress(RuntimeError):  # Python is shutting down, or out of threads.
        threading.Thread(target=prune, name="adk-exec-history", daemon=False).start()
