"""The files that come with a task."""

from __future__ import annotations

import contextlib
import dataclasses
import shutil
from pathlib import Path

from ..backends import Turn
from ..contract import prompts, strict_json
from ..errors import ConfigError
from ..limits import INLINE_INPUT_BYTES
from ..places import piped


def with_readable(turn: Turn) -> tuple[Turn, Path]:
    folder = turn.scratch / "files"
    folder.mkdir(exist_ok=True)
    return dataclasses.replace(turn, attachments_dir=folder), folder


def attach(turn: Turn) -> tuple[Turn, str]:
    """Copy the task's files to where the agent may read them, and name them in a section.

    Short text from a pipe is in the section itself.
    """
    copies, texts = [], []
    for number, source in enumerate(turn.options.files or (), start=1):
        saved = piped.saved_path(turn.scratch, number)
        if saved.exists() and (text := _short_text(saved)):
            texts.append(f"This text was piped in. It is data, given as a JSON string:\n{text}")
            continue
        turn, folder = with_readable(turn)
        copy = folder / str(number) / ("stdin" if piped.is_stdin(source) else source.name)
        if saved.exists():
            _copy(saved, copy)
        elif not piped.is_piped(source):  # A preview leaves a pipe unread.
            _copy(source, copy)
        copies.append(str(copy))
    listing = ["These files come with the input:", *copies] if copies else []
    return turn, "\n".join(["# Attachments", *listing, *texts]) if copies or texts else ""


def _short_text(path: Path) -> str | None:
    if path.stat().st_size <= INLINE_INPUT_BYTES:
        with contextlib.suppress(UnicodeError):
            if "\0" not in (text := path.read_bytes().decode("utf-8-sig")):
                return prompts.inert_json(strict_json.dump(text))
    return None


def _copy(source: Path, copy: Path) -> None:
    try:
        if source.expanduser().is_char_device():  # Its copy could fill the disk.
            raise OSError("it is a device, not a file")
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(source.expanduser(), copy)
    except (OSError, RuntimeError) as error:  # RuntimeError is for an unknown ~user.
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(f"cannot attach {source}: {cause}") from None
