"""Deciding a CLI's request for permission, by the same rules for every CLI."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..host import PermissionRequest
from .turn import Turn

READING = {"read", "search", "fetch", "think"}
EDITING = {"edit", "delete", "move"}

# What a shell takes literally, or expands only to names of files. All else could run a command,
# hide one in a comment or write to a file.
_WORD = r"""(?:[\w@%+=:,./*?~^\[\]-]|\\[^\n]|'[^']*'|"(?:[^"\\$`]|\\[^\n])*")++"""
_SIMPLE_COMMAND = rf"[ \t\n]*+({_WORD}(?:[ \t]++(?!2>){_WORD})*+)(?:[ \t]++2>&1)?[ \t]*+"
_END = r"(?:&&|\|\|?|;|\n|\Z)"


async def is_permitted(turn: Turn, request: PermissionRequest) -> bool:
    """Whether a call that the CLI asks about may run."""
    if turn.options.is_read_only:
        return False
    command = request.input.get("command")
    if request.kind == "execute" and is_allowed_command(command, turn.options.allowed_commands):
        return True
    if turn.options.on_permission:
        return await turn.is_approved(request)
    return turn.allow == "yolo" or (request.kind in EDITING and can_write(turn, request.paths))


def is_allowed_command(line: object, starts: Sequence[str] | None) -> bool:
    """Whether each command in a shell's line begins with the words of one of `starts`."""
    if not (starts and isinstance(line, str) and (line := line.strip(" \t\n"))):
        return False
    allowed, position = [start.split() for start in starts], 0
    pattern = re.compile(_SIMPLE_COMMAND + _END)
    while position < len(line):
        if not (found := pattern.match(line, position)):
            return False
        words, position = shlex.split(found[1]), found.end()
        if not any(words[: len(start)] == start for start in allowed):
            return False
    return True


def can_write(turn: Turn, paths: Iterable[str]) -> bool:
    """Whether there are paths, and `edit` lets the agent write to each."""
    folders, paths = (turn.run_dir, *turn.extra_dirs), list(paths)
    return bool(paths) and all(
        any(is_inside(path, folder, base=turn.run_dir) for folder in folders) for path in paths
    )


def is_inside(
    path: str | Path, folder: Path, *, base: Path | None = None, strict: bool = False
) -> bool:
    """A relative path starts at `base`, or else at the folder. With `strict`, it must exist."""
    try:
        whole = (base or folder) / Path(path).expanduser()
        return whole.resolve(strict).is_relative_to(folder.resolve())
    except (OSError, RuntimeError, ValueError):  # A loop of links, an unknown ~user or a NUL.
        return False
