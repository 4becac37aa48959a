"""Taking this machine out of a text, and putting another in."""

from __future__ import annotations

import contextlib
import getpass
import json
import os
import re
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ... import settings
from ..._secrets import Masker
from ...options import Options
from ...runner.plan import Plan

_OPENING, _ESCAPED = "<adk:", "<adk:>"
_MASK, _VARIABLE = "***", "ENV_"
_RANDOM_FOLDER = r"/(?:pytest-of-[^/\s]+/pytest-\d+(?:/popen-gw\d+)?|(?:tmp|adk-exec-)[a-z0-9_]{8})"
_SAME_EVERYWHERE = ("/", "/tmp", "/var/tmp", "/usr", "/usr/local", "localhost")
_BEFORE_PATH = r"(?:(?<![\w.~-])|(?<=\\[nrt])|(?<=\dm)|(?<=\b[ab])|(?<=-[A-Z]))"
_AFTER = r"(?![\w-]|\.\w)"


def with_strings(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {with_strings(k, change): with_strings(v, change) for k, v in data.items()}
    if isinstance(data, list | tuple):
        return [with_strings(item, change) for item in data]
    return change(data) if isinstance(data, str) else data


def add_dirs(plan: Plan) -> list[Path]:
    return [path.expanduser().resolve() for path in plan.options.add_dirs or ()]


class Portable:
    """The secrets, paths and names of one run. Make it anew once the run has its worktree."""

    def __init__(
        self,
        plan: Plan,
        named: Mapping[str, Path],
        scratch: Path | None = None,
        options: Options | None = None,
    ) -> None:
        """`options` are those of one attempt, as a fallback may have secrets of its own."""
        options = options or plan.options
        secrets = (*plan.options.secrets, *options.secrets)
        # A variable such as PYTHONPATH may name the run directory, which has a placeholder.
        others = (s for s in secrets if not (s[:1] == "/" and os.path.isdir(s)))  # noqa: PTH112
        self.masker = Masker(others, settings.environment())
        variables = {
            _VARIABLE + name: value
            for name, value in sorted(options.environment().items())
            if re.fullmatch(r"\w+", name) and value != _MASK and self.masker.masked(value) == _MASK
        }
        self._variable_of = {value: name for name, value in variables.items()}
        # Of two names for one path, the first is used.
        paths = {
            "RUN_DIR": plan.run_dir,
            "WORK_DIR": plan.location.run_dir,
            **{f"ADD_DIR_{n}": path for n, path in enumerate(add_dirs(plan), start=1)},
            **named,
            "SCRATCH": scratch or Path(tempfile.gettempdir(), "adk-exec-scratch"),
            "STATE_DIR": settings.home(),
            "HOME": Path.home(),
            "TMP": Path(tempfile.gettempdir()),
            "PYTHON": Path(sys.prefix),
            "CWD": Path.cwd(),
        }
        self._values = variables
        found: dict[str, str] = {}
        for name, path in paths.items():
            for real in (str(path.resolve()), str(path.absolute())):
                for suffix, spelling in _spellings(real).items():
                    self._values.setdefault(name + suffix, spelling)
                    if real not in _SAME_EVERYWHERE and not (suffix == "_SLUG" and len(real) < 12):
                        found.setdefault(spelling, name + suffix)
        self._own_paths = [*found]
        # A path such as /app is also the end of many that are not ours.
        rules = [
            (len(text), _BEFORE_PATH * (text.count("/") < 2) + re.escape(text) + _AFTER, name)
            for text, name in found.items()
        ]
        for parent in {self._values["TMP"], tempfile.gettempdir(), "/tmp", "/var/tmp"}:
            pattern = _BEFORE_PATH + re.escape(parent) + _RANDOM_FOLDER + _AFTER
            rules.append((len(parent) + 1, pattern, "TMP"))
        self._needles = [*found, "/pytest-of-", "/tmp", "/adk-exec-"]
        self._paths = [rule[1:] for rule in sorted(rules, key=lambda rule: -rule[0])]
        self._names = {"HOST": socket.gethostname(), "USER": _user()}
        self._values |= self._names
        self._needles += filter(None, self._names.values())

    def scrub(self, text: str, *, is_output: bool = False) -> str:
        """`is_output` is for what programs printed, where a name such as "root" is no word."""
        text = self._without_secrets(text)
        if not any(needle in text for needle in self._needles):
            return text
        host, user = (re.escape(name) for name in self._names.values())
        rules = [*self._paths, (rf"(?<![\w.-]){user}@{host}{_AFTER}", "USER>@<adk:HOST")]
        for placeholder, name in self._names.items():
            is_word = name.isalpha() or name.isdigit() or len(name) < 4
            if len(name) > 1 and name not in _SAME_EVERYWHERE and (is_output or not is_word):
                rules.append((rf"(?:(?<![\w-])|(?<=\\n)){re.escape(name)}(?![\w-])", placeholder))
        pattern = "|".join(f"({pattern})" for pattern, _ in rules)
        return re.sub(pattern, lambda m: f"{_OPENING}{rules[(m.lastindex or 0) - 1][1]}>", text)

    def _without_secrets(self, text: str) -> str:
        """A variable's value is replaced by its name, so that a replay can put it back."""
        masked = self.masker.masked(text)
        if masked != text and self._variable_of:
            values = sorted(self._variable_of, key=len, reverse=True)
            pieces = re.split(f"({'|'.join(map(re.escape, values))})", text)
            between = [*map(self.masker.masked, pieces[::2])]
            if _MASK.join(between) == masked:  # Or else a value is a part of a longer secret.
                pieces[::2] = [piece.replace(_OPENING, _ESCAPED) for piece in between]
                pieces[1::2] = [f"{_OPENING}{self._variable_of[value]}>" for value in pieces[1::2]]
                return "".join(pieces)
        return masked.replace(_OPENING, _ESCAPED)

    def is_private(self, text: str) -> bool:
        """Whether it holds a secret or one of the paths, whatever is around that."""
        return self.masker.masked(text) != text or any(path in text for path in self._own_paths)

    def scrub_data(self, data: Any, *, is_output: bool = False) -> Any:
        return with_strings(data, lambda text: self.scrub(text, is_output=is_output))

    def fill(self, text: str) -> str:
        """Raises LookupError for a path that this run has no value for."""
        values = self._values | {"": _OPENING}

        def value_of(found: re.Match[str]) -> str:
            name = found[1]
            return values.get(name, _MASK) if name.startswith(_VARIABLE) else values[name]

        return re.sub(rf"{_OPENING}(\w*)>", value_of, text)

    def fill_data(self, data: Any) -> Any:
        return with_strings(data, self.fill)

    def here(self, recorded: Any) -> Any:
        """As it would have been recorded on this machine, where other paths may coincide."""
        with contextlib.suppress(LookupError):
            return self.scrub_data(self.fill_data(recorded))
        return recorded


def _spellings(path: str) -> dict[str, str]:
    """The slug is how some CLIs name a project's folder in their own state."""
    slug = re.sub(r"[^A-Za-z0-9]", "-", path)
    url = quote(path, errors="replace")
    return {"": path, "_JSON": json.dumps(path)[1:-1], "_URL": url, "_SLUG": slug}


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's uid may have no name.
        return "unknown-user"
