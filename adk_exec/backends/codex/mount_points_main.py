"""Removes the empty folders that codex's sandbox was mounted on, if it was killed before it could.

It runs under `python -I -S`, with the arguments REGISTRY START_TIME FOLDER... For each folder,
codex's registry has a marker from each process that uses it, which says whether codex made it.
With an empty REGISTRY, the caller vouches that the folders were not there before the run.
"""

import contextlib
import fcntl
import os
import re
import sys
from pathlib import Path

_CLOCK_SLACK_SECONDS = 0.05  # A file's time comes from a coarser clock.


def markers_of(folder: Path, registry: Path) -> list[Path]:
    digest = 0xCBF29CE484222325  # 64-bit FNV-1a.
    for byte in os.fsencode(folder):
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return list(registry.glob(f"{digest:016x}/*"))


def is_abandoned(markers: list[Path], since: float) -> bool:
    """Whether codex made the folder during the run, and all who used it have ended."""
    return not any(Path("/proc", marker.name).exists() for marker in markers) and any(
        marker.read_bytes().strip() == b"synthetic" and marker.stat().st_mtime >= since
        for marker in markers
    )


def is_mounted_on(folder: Path) -> bool:
    """A codex with another registry may use it, and removing it would undo that mount."""
    escaped = re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % ord(found[0]), os.fsencode(folder))
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_listed = b" %s " % escaped in (process / "mountinfo").read_bytes()
            if is_listed and folder.parent.samefile(f"{process}/root{folder.parent}"):
                return True
    return False


def remove(folder: Path) -> None:
    with contextlib.suppress(OSError):  # It is not empty, or is no folder.
        if folder.is_dir() and not is_mounted_on(folder):
            folder.rmdir()


def main(registry: str, start_time: str, *folders: str) -> None:
    if not registry:
        for folder in map(Path, folders):
            remove(folder)
        return
    with Path(registry, "lock").open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for folder in map(Path, folders):
            markers = markers_of(folder, Path(registry))
            if is_abandoned(markers, float(start_time) - _CLOCK_SLACK_SECONDS):
                remove(folder)
                for marker in markers:
                    marker.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
