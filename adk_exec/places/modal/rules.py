"""Which changes may be downloaded. The agent controls the sandbox, so none of them is trusted."""

from __future__ import annotations

import json
import os
import re
import unicodedata
from pathlib import Path

from ...changes.checkout import RESERVED_FOLDER
from ...errors import CrashError
from ...limits import MB
from .local_files import FileState

RETURN_BYTES = 1024 * MB
RETURN_FILES = 100_000

# Only history. Much else in .git names a program to run, or another place to read settings from.
_HISTORY = re.compile(
    r"\.git/(HEAD|ORIG_HEAD|index|packed-refs|(refs|logs)/.+|objects/([0-9a-f]{2}|pack)/[^/]+)"
)


def parse_scan(data: bytes) -> tuple[dict[str, FileState], FileState | None]:
    """The states of the work directory's files, and that of the answer's file."""

    def state(fields: list[object]) -> FileState:
        match fields:
            case [str(kind), str(content), int(mode), int(size)] if size >= 0:
                return FileState(kind, content, mode & 0o777, size)
        raise ValueError

    try:
        files, answer = json.loads(data)
        return {name: state(fields) for name, fields in files.items()}, answer and state(answer)
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise CrashError("the sandbox's list of its files is unreadable") from None


def _normalised(part: str) -> str:
    """A name without the differences that some filesystems ignore, such as case."""
    if not part.isascii():
        part = "".join(character for character in part if unicodedata.category(character) != "Cf")
    return part.casefold().rstrip(". ")


def is_git(name: str) -> bool:
    return any(_normalised(part) == ".git" for part in name.split("/"))


def _is_valid_path(text: str) -> bool:
    try:
        return bool(text) and b"\0" not in os.fsencode(text)
    except UnicodeError:
        return False


def reason_to_refuse(
    root: Path, name: str, state: FileState | None, *, with_git: bool
) -> str | None:
    """Why this change must not be made, in words that follow "because"."""
    parts = name.split("/")
    if not _is_valid_path(name) or {"", ".", ".."} & set(parts):
        return "the path is not inside the work directory"
    if _normalised(parts[0]) == RESERVED_FOLDER:
        return f"{RESERVED_FOLDER} is not the agent's"
    if is_git(name):
        if not is_git(parts[0]):
            return "a nested repository's files do, but not its history"
        if not with_git:
            return "git's own files need modal_include_git"
        is_history = _HISTORY.fullmatch(name) and not is_git(name.partition("/")[2])
        if not is_history or (state and state.kind != "file"):
            return "only history comes back into .git"
    if state and state.kind == "link" and not _stays_inside(root, parts[:-1], state.content):
        return "the link leads out of the work directory, or into .git"
    if state and state.kind not in ("file", "link"):
        return "only readable files and links do"
    return None


def _stays_inside(root: Path, folders: list[str], target: str) -> bool:
    if not _is_valid_path(target) or target.startswith("/") or is_git(target):
        return False
    steps = [step for step in target.split("/") if step not in ("", ".")]
    ups = steps.count("..")
    # After a name, which may be a link or become one, there is no telling where ".." leads.
    if ups > len(folders) or steps[:ups] != [".."] * ups:
        return False
    return Path(os.path.realpath(root.joinpath(*folders, target))).is_relative_to(root)
