"""Attachments that can be read only once: stdin, and pipes such as a shell's `<(command)`."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ..errors import ConfigError
from ..limits import DOCUMENT_BYTES, MB
from ..process.readiness import readable

__all__ = ["is_piped", "is_stdin", "label"]

_STDIN = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_DESCRIPTORS = (Path("/dev/fd"), Path("/proc/self/fd"))


def is_stdin(source: str | Path) -> bool:
    """Whether it is `-`, or a path of stdin such as `/dev/stdin`."""
    return str(source) in _STDIN


def is_piped(source: Path) -> bool:
    """Whether only this process can read it, and only once."""
    with contextlib.suppress(OSError, RuntimeError):  # Attaching it will report the error.
        return is_stdin(source) or source.parent in _DESCRIPTORS or source.expanduser().is_fifo()
    return False


def label(source: Path) -> str:
    """What to call an attachment in a message."""
    return "stdin" if is_stdin(source) else str(source)


def saved_path(scratch: Path, number: int) -> Path:
    return scratch / f"piped-{number}"


async def save(sources: Iterable[Path], scratch: Path, already_read: Mapping[Path, bytes]) -> None:
    """Read each pipe among a run's files to its end, so that every attempt gets the same bytes."""
    for number, source in enumerate(sources, start=1):
        saved = saved_path(scratch, number)
        saved.unlink(missing_ok=True)  # A session's previous turn may have left one.
        if is_piped(source):
            with _attaching(source):
                saved.write_bytes(already_read.get(source) or await _read(source))


async def read_all(sources: Iterable[Path]) -> dict[Path, bytes]:
    """The bytes of each pipe among these files, for several runs to share."""
    read: dict[Path, bytes] = {}
    by_label: dict[str, bytes] = {}  # stdin has several names.
    for source in filter(is_piped, sources):
        if (name := label(source)) not in by_label:
            with _attaching(source):
                by_label[name] = bytes(await _read(source))
        read[source] = by_label[name]
    return read


@contextlib.contextmanager
def _attaching(source: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(f"cannot attach {label(source)}: {cause}") from None


async def _read(source: Path) -> bytearray:
    if not is_stdin(source):
        descriptor = os.open(source.expanduser(), os.O_RDONLY | os.O_NONBLOCK)
    elif sys.stdin:
        descriptor = os.dup(sys.stdin.fileno())
    else:
        raise ValueError("it is closed")
    data = bytearray()
    try:
        while len(data) <= DOCUMENT_BYTES:
            with contextlib.suppress(PermissionError):  # A regular file cannot be waited for.
                await readable([descriptor])
            if not (piece := os.read(descriptor, MB)):
                break
            data += piece
    finally:
        os.close(descriptor)
    if len(data) > DOCUMENT_BYTES:
        raise ValueError(f"it is larger than the limit of {DOCUMENT_BYTES // MB} MB")
    if not data:  # Its writer may have failed, and the agent would answer about nothing.
        raise ValueError("it is empty")
    return data
