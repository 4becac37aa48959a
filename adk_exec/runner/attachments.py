"""The files that come with a task."""

from __future__ import annotations

import dataclasses
import shutil
from pathlib import Path

from ..backends import Turn
from ..errors import ConfigError


def with_readable(turn: Turn) -> tuple[Turn, Path]:
    folder = turn.scratch / "files"
    folder.mkdir(exist_ok=True)
    return dataclasses.replace(turn, readable=folder), folder


def attach(turn: Turn) -> tuple[Turn, str]:
    """Copy the task's files to where the agent may read them, and name them."""
    copies = []
    for number, source in enumerate(turn.options.files or (), start=1):
        turn, folder = with_readable(turn)
        copy = folder / str(number) / source.name
        try:
            if source.expanduser().is_char_device():  # Its copy could fill the disk.
                raise OSError("it is a device, not a file")
            copy.parent.mkdir(exist_ok=True)
            copies.append(shutil.copyfile(source.expanduser(), copy))
        except (OSError, RuntimeError) as error:  # RuntimeError is for an unknown ~user.
            cause = getattr(error, "strerror", None) or error
            raise ConfigError(f"cannot attach {source}: {cause}") from None
    return turn, _listing(copies)


def _listing(paths: list[Path]) -> str:
    listing = "\n".join(map(str, paths))
    return listing and f"# Attachments\nThese files come with the input:\n{listing}"
