"""Noticing data on stdin that a command was not asked to read."""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import sys
import termios
from collections.abc import Iterator

import click


@contextlib.contextmanager
def warning_if_unread(advice: str | None) -> Iterator[None]:
    """Look at the start and, as the writer may be slow, at the end. With no advice, never."""
    is_done = advice is None or _warn(advice)
    try:
        yield
    finally:
        if advice and not is_done:
            _warn(advice)


def _warn(advice: str) -> bool:
    if has_data := _has_data():
        click.echo(f"adk-exec: stdin has data that the agent does not get; {advice}", err=True)
    return has_data


def _has_data() -> bool:
    """It neither reads nor waits: the data may be for a `while read` loop around us."""
    with contextlib.suppress(OSError, ValueError):
        if sys.stdin and not sys.stdin.isatty():
            descriptor = sys.stdin.fileno()
            if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                return os.lseek(descriptor, 0, os.SEEK_CUR) < status.st_size
            return any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
    return False
