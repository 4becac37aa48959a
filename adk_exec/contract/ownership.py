"""Telling an input.json or output.json that a run of ours left from a file of the user's.

We keep a fingerprint of each in the state directory. Without one, the file is the user's.
"""

from __future__ import annotations

import binascii
import contextlib
import os
import shutil
import stat
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .. import settings
from .._sync import in_daemon_thread
from ..errors import ConfigError
from ..files import read_regular
from ..limits import DOCUMENT_BYTES
from .files import explained, private_folder, unique_name

_PRUNE_ONE_IN = 64


def is_ours(path: Path) -> bool:
    """Whether a run left this file, and nobody has changed it since."""
    try:
        path = path.parent.resolve() / path.name
        return _record(path).read_bytes() == _fingerprint(path)
    except (OSError, RuntimeError):
        return False


def mark_as_ours(path: Path) -> None:
    with contextlib.suppress(OSError, ConfigError):  # The next run then saves it needlessly.
        fingerprint, record = _fingerprint(path), _record(path)
        if not record.exists():
            folder = settings.state_directory("written")
            if int(record.name, 16) % _PRUNE_ONE_IN == 0:
                _prune(folder)
        record.write_bytes(fingerprint)


def move_aside(path: Path) -> Path:
    """Move a user's file to the state directory or, if that cannot be made, to `.adk-exec/`."""
    try:
        folder = settings.state_directory("saved", unique_name())
    except ConfigError:
        folder = private_folder(path.parent, "saved-")
    with explained(f"cannot move your {path} out of the way (private_io leaves it alone)"):
        return Path(shutil.move(path, folder / path.name))


async def is_any_tracked(paths: Sequence[Path]) -> bool:
    """Whether git tracks one of these files, which are all in one directory."""
    if not (paths and any(os.path.lexists(folder / ".git") for folder in paths[0].parents)):
        return False
    directory, names = paths[0].parent, [path.name for path in paths]
    # A git hook's variables would name another index, and fsmonitor names a program to run.
    env = {k: v for k, v in settings.environment().items() if not k.startswith("GIT_")}
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "--", *names]
    try:
        listed = await in_daemon_thread(
            subprocess.run,
            command,
            cwd=directory,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError:
        return False
    return bool(listed.stdout)


def _record(path: Path) -> Path:
    return settings.home() / "written" / f"{binascii.crc32(bytes(path)):08x}"


def _fingerprint(path: Path) -> bytes:
    found = path.lstat()
    is_readable = stat.S_ISREG(found.st_mode) and found.st_size <= DOCUMENT_BYTES
    checksum = binascii.crc32(read_regular(path)) if is_readable else 0
    return b"%d %d %d\n%s" % (found.st_size, found.st_mtime_ns, checksum, bytes(path))


def _prune(folder: Path) -> None:
    for record in folder.iterdir():
        with contextlib.suppress(OSError):
            path = record.read_bytes().partition(b"\n")[2]
            if path and not os.path.lexists(path):
                record.unlink()
