"""Which commands only read. Codex has no read tool, and its own `commandActions` are a guess."""

from __future__ import annotations

import re
import shlex

_READERS = ("cat", "cd", "cut", "grep", "head", "ls", "nl", "pwd", "stat", "tail", "wc")
# These only read unless a word like this makes them write, or run another program.
_UNLESS = {
    "rg": r"--pre(?!tty)|--hostname-bin|--search-zip|-[a-zA-Z]*z",
    "find": r"-(exec|ok|delete|fprint|fls)",
    "sed": r"-[abnrsuzE]*[iIef]|--[ief]",
}
_LINES = r"(\d+|\$)(,(\d+|\$))?p"
_QUOTED = r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\""""


def reading_starts(line: str) -> list[str]:
    """The first words of the commands that, in this line, can only read."""
    try:
        words = shlex.split(line)
    except ValueError:
        return []
    starts = list(_READERS)
    if re.search(r"[*?\[]", re.sub(_QUOTED, "", line, flags=re.S)):
        return starts  # A pattern could match a file that is named like a flag.
    for program, flag in _UNLESS.items():
        if any(re.match(flag, word) for word in words):
            continue
        if program == "sed":
            starts += (f"sed -n {word}" for word in words if re.fullmatch(_LINES, word))
        else:
            starts.append(program)
    return starts
