"""Each check returns an option's value in its one form, or raises ValueError.

The error's text completes a sentence that starts with the option's name.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Set
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from ..errors import shorten
from ..host import Tool

Check = Callable[[Any], Any]

_SECONDS_IN = {
    "ns": 1e-9,
    "us": 1e-6,
    "µs": 1e-6,
    "μs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "m": 60,
    "h": 3600,
}
_ARGUMENTS = 'a list of arguments, such as ["codex", "exec"]'
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_QUOTED = r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*\""""
_DURATION_PART = rf"({_NUMBER})({'|'.join(_SECONDS_IN)})"


def _wrong(expected: str, value: object) -> ValueError:
    return ValueError(f"must be {expected}, not {shorten(repr(value), 80)}")


def _is_os_string(value: object) -> bool:
    """Whether it is text that can be a path, an argument or a variable."""
    if not isinstance(value, str | os.PathLike) or not isinstance(os.fspath(value), str):
        return False
    try:
        return b"\0" not in os.fsencode(value)
    except UnicodeEncodeError:
        return False


def text(value: object) -> str:
    if not isinstance(value, str):
        raise _wrong("a string", value)
    return value


def word(value: object) -> str:
    """A value that goes into a command line, where it must not pass for a flag."""
    if not isinstance(value, str) or not re.fullmatch(r"[^-\s\0][^\n\0]*", value.strip()):
        raise _wrong("a name that is not blank and does not start with '-'", value)
    return value.strip()


def name(value: object) -> str:
    """A name of the user's choosing, which may become a file's."""
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}", value):
        raise _wrong(
            "up to 100 letters, digits, '_', '.' and '-', with neither of the last two first", value
        )
    return value


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise _wrong("True or False", value)
    return value


class OneOf:
    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def __call__(self, value: object) -> str:
        normalised = value.strip().lower().replace("_", "-") if isinstance(value, str) else None
        if normalised not in self.choices:
            raise _wrong(f"one of {', '.join(self.choices)}", value)
        return normalised


def count(value: object) -> int:
    if isinstance(value, bool) or not re.fullmatch(r"\s*[0-9]{1,18}\s*", str(value)):
        raise _wrong("a whole number, 0 or more", value)
    return int(str(value))


def duration(value: object) -> float:
    """Seconds, from a number, a timedelta or Go's notation."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(value, str):
        normalised = value.strip().lower()
        if re.fullmatch(_NUMBER, normalised):
            seconds = float(normalised)
        elif normalised and not re.sub(_DURATION_PART, "", normalised):
            seconds = sum(
                float(n) * _SECONDS_IN[unit] for n, unit in re.findall(_DURATION_PART, normalised)
            )
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise _wrong("a number of seconds or a duration such as 90s or 1h30m", value)
    if not 0 <= seconds <= sys.float_info.max:
        raise _wrong("a finite duration, 0 or more", value)
    return float(seconds)


def instant(value: object) -> float:
    """Seconds since the epoch, from that number or from a datetime."""
    seconds = value.timestamp() if isinstance(value, datetime) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds < 1e11:
        raise _wrong("a datetime, or seconds since the epoch", value)
    return float(seconds)


def durations(value: object) -> tuple[float, ...]:
    return tuple(map(duration, _items(value, "a list of durations")))


def amount(value: object) -> float:
    is_number = isinstance(value, str) and re.fullmatch(_NUMBER, value.strip())
    number = float(str(value)) if is_number else value
    if isinstance(number, bool) or not isinstance(number, int | float) or not 0 <= number < 1e15:
        raise _wrong("a number, 0 or more, such as 2.50", value)
    return float(number)


def names(value: object) -> tuple[str, ...]:
    """A list, or one string with commas."""
    items = value.replace(",", " ").split() if isinstance(value, str) else value
    return tuple(dict.fromkeys(word(item).lower() for item in _items(items, "a list of names")))


def path(value: Any) -> Path:
    if not _is_os_string(value):
        raise _wrong("a path", value)
    return Path(value)


def _items(value: object, expected: str) -> list[Any]:
    if isinstance(value, str | bytes | Mapping | Set) or not isinstance(value, Iterable):
        raise _wrong(expected, value)
    return list(value)


def arguments(value: object) -> tuple[str, ...]:
    items = _items(value, _ARGUMENTS)
    for position, item in enumerate(items):
        if not _is_os_string(item):
            raise ValueError(f"has {shorten(repr(item), 80)} at index {position}; give a string")
    return tuple(map(os.fspath, items))


def command_starts(value: object) -> tuple[str, ...]:
    """Plain words only, since they go into a CLI's own rules, where a sign may be a wildcard."""
    starts = arguments(value)
    if not all(re.fullmatch(r"[\w@%+=:./-]+( [\w@%+=:./-]+)*", start) for start in starts):
        raise _wrong('a list of plain words, such as ["git status"]', value)
    return starts


def command(value: object) -> tuple[str, ...]:
    items = _items(value, _ARGUMENTS)
    words = arguments(items)
    if not words:
        raise ValueError('is empty; give the program and its arguments, such as ["codex", "exec"]')
    for position, item in enumerate(words):
        if not item.strip():
            raise ValueError(
                f"has an empty element at index {position}; remove it, or pass it in extra_args"
            )
    if isinstance(items[0], os.PathLike) and os.sep not in words[0]:
        return (f"./{words[0]}", *words[1:])  # Path drops the "./" that keeps it off PATH.
    return words


def command_line(value: object) -> tuple[str, ...]:
    """A command as a list, or as one string with a shell's quoting. No shell ever runs it."""
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"cannot be split into words: {error}") from None
    return command(words)


def command_lines(value: object) -> tuple[str, ...]:
    """One command line, or a list of them. In a list, one may also be a list of its words."""
    items = [value] if isinstance(value, str) else _items(value, "a command line, or a list")
    return tuple(map(_line_without_shell, items))


def _line_without_shell(value: object) -> str:
    if isinstance(value, str):  # shlex does not join a line that ends in a backslash to the next.
        value = re.sub(_QUOTED, lambda found: "" if found[0] == "\\\n" else found[0], value)
    words = command_line(value)
    if not isinstance(value, str):
        return shlex.join(words)
    # Taken for an argument, `&&` would let a command pass whose second half never ran.
    if operator := re.search(r"[;&|<>\n]+", re.sub(_QUOTED, "", value.strip())):
        raise ValueError(
            f"has {operator[0]!r}, but no shell runs it; give each command separately, "
            f"or use sh -c {shorten(shlex.quote(value.strip()), 200)}"
        )
    return value.strip()


def commands_or_functions(value: object) -> tuple[object, ...]:
    is_one = isinstance(value, str) or callable(value)
    items = [value] if is_one else _items(value, "a command line, a function, or a list of them")
    return tuple(item if callable(item) else _line_without_shell(item) for item in items)


def relative_paths(value: object) -> tuple[str, ...]:
    """One path or glob, or a list of them, none of which leaves its directory."""
    given = paths([value] if isinstance(value, str | os.PathLike) else value)
    for item in given:
        if item.is_absolute() or ".." in item.parts or not item.parts:
            raise _wrong("relative and inside the directory, such as tests/**", str(item))
    return tuple(map(str, given))


def paths(value: object) -> tuple[Path, ...]:
    value = list(value) if isinstance(value, Set) else value  # Their order means nothing.
    return tuple(map(path, _items(value, "a list of paths")))


def address(value: object) -> str:
    """No message repeats it, as it may hold a key by mistake."""
    url = value.strip().rstrip("/") if isinstance(value, str) else ""
    if not re.fullmatch(r"https?://[^\s/\0][^\s\0]*", url):
        raise ValueError("must start with http:// or https://, as in http://localhost:11434")
    if re.search(r"^\w+://[^/]*@|[?#]", url):
        raise ValueError("may have no password and no query; name the key with api_key_env")
    return url


def variable_name(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z_]\w*", value.strip(), re.ASCII):
        raise ValueError("must be the name of a variable, such as LOCAL_KEY, and not the key")
    return value.strip()


def variables(value: object) -> dict[str, str]:
    """Environment variables. No message repeats a value, which may be a secret."""
    if not isinstance(value, Mapping):
        raise ValueError("must be a dict of variable names and values")
    for name, setting in value.items():
        if not isinstance(name, str) or not re.fullmatch(r"[^=]+", name) or not _is_os_string(name):
            raise ValueError("has a name that is empty or holds '='")
        if not isinstance(setting, str) or not _is_os_string(setting):
            raise ValueError(f"needs a string, with no NUL, as the value of {name}")
    return dict(value)


def sink(value: object) -> object:
    if not callable(getattr(value, "write", None)):
        raise _wrong("an open file, or another object with a write method", value)
    return value


def tools(value: object) -> tuple[Tool, ...]:
    items = _items(value, "a list of tools")
    if not all(isinstance(item, Tool) for item in items):
        raise _wrong("a list of adk_exec.host.Tool", value)
    taken = [item.name for item in items]
    for repeated in (name for name in taken if taken.count(name) > 1):
        raise ValueError(f"has two named {repeated!r}; rename one")
    return tuple(items)


def function_or_ask(value: object) -> object:
    if isinstance(value, str) and value.strip().lower() == "ask":
        return "ask"
    if not callable(value):
        raise _wrong('a function or "ask"', value)
    return value


def function(value: object) -> object:
    if not callable(value):
        raise _wrong("a function", value)
    return value
