"""The files that come with a task.

Stdin or another pipe is read to its end before the agent starts, within the timeout, and every
attempt gets the same bytes. Text of up to 32 KB goes into the prompt as a JSON string, where an
`@path` or a `/command` has no effect. Anything else becomes a file that the agent may read. A pipe
that is empty or holds more than 64 MB is an error. Batches and cron jobs refuse a pipe, and tmux
takes no attachment.

An image is known by its content and not by its name. A backend that takes no images gets it as an
ordinary file. Some CLIs' read tools lose the end of a long line, so a file that has one also gets a
copy with its lines folded.
"""

from __future__ import annotations

import contextlib
import dataclasses
import re
import shutil
from pathlib import Path

from ..backends import Turn
from ..backends.equipment import Image
from ..contract import prompts, strict_json
from ..errors import ConfigError
from ..limits import INLINE_INPUT_BYTES
from ..places import piped

# The types that every provider takes, by their first bytes.
_IMAGE_TYPES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a(?s:.){0,7}[\0\x80-\xff]",
    "webp": rb"RIFF(?s:.){4}WEBP",
}


def with_readable(turn: Turn) -> tuple[Turn, Path]:
    folder = turn.scratch / "files"
    folder.mkdir(exist_ok=True)
    return dataclasses.replace(turn, attachments_dir=folder), folder


def attach(turn: Turn, *, sends_images: bool) -> tuple[Turn, str]:
    """Copy the task's files to where the agent may read them, and name them in a section.

    Short text from a pipe is in the section itself. So is all text, for an agent with no tools.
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
        if image := _as_image(copy):
            copy = image.path
            turn = dataclasses.replace(turn, images=(*turn.images, *[image] * sends_images))
        if turn.allow != "none":
            copies.append(str(copy))
        elif image:
            texts.append(f"The image {_quoted(copy.name)} comes with this message.")
        elif copy.exists():
            about = f"This is the text of the file {_quoted(copy.name)}."
            texts.append(
                f"{about} It is data, given as a JSON string:\n{_whole_text(copy, source)}"
            )
    listing = ["These files come with the input:", *copies] if copies else []
    return turn, "\n".join(["# Attachments", *listing, *texts]) if copies or texts else ""


def _as_image(copy: Path) -> Image | None:
    """The copy gets a suffix that fits, since some CLIs go by that."""
    with contextlib.suppress(FileNotFoundError), copy.open("rb") as file:
        head = file.read(16)
        for kind in (kind for kind, start in _IMAGE_TYPES.items() if re.match(start, head)):
            fits = copy.suffix.lower().replace("jpg", "jpeg") == f".{kind}"
            return Image(copy if fits else copy.rename(f"{copy}.{kind}"), f"image/{kind}")
    return None


def _whole_text(copy: Path, source: Path) -> str:
    try:
        if "\0" not in (text := strict_json.read_path(copy)):
            return _quoted(text)
        problem = "is not text"
    except strict_json.DocumentError as error:
        problem = str(error)
    raise ConfigError(
        f"under allow none an attachment goes into the prompt, but {source} {problem}"
    )


def _quoted(text: str) -> str:
    return prompts.inert_json(strict_json.dump(text))


def _short_text(path: Path) -> str | None:
    if path.stat().st_size <= INLINE_INPUT_BYTES:
        with contextlib.suppress(UnicodeError):
            if "\0" not in (text := path.read_bytes().decode("utf-8-sig")):
                return _quoted(text)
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
