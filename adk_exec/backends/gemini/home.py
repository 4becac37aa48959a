"""A home for one gemini process, as it takes settings for a run in no other way.

It holds our files and links to all else, so sessions and logins stay in the user's folder.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from ...files import write_atomically
from ...process import Command
from ...protocols.json_lines import Record, dict_at
from ..turn import Turn
from . import instructions
from .settings import own_folder

_SETTINGS = "settings.json"
_SESSION_FOLDERS = ("tmp", "history")
# gemini replaces this list at every start, and rebuilds it from the marks in those folders.
_PROJECTS = "projects.json"
# In a container the scratch folder is read-only, and the home is not this machine's.
_REMOTE_SCRIPT = """\
own=${GEMINI_CLI_HOME:-$HOME}/.gemini; export GEMINI_CLI_HOME="$HOME/.adk-exec-gemini"
(set -e; new=$GEMINI_CLI_HOME/.gemini; rm -rf "$GEMINI_CLI_HOME"
mkdir -p "$own/tmp" "$own/history" "$new"; cp "$0"/.gemini/* "$new"
for each in "$own"/*; do [ -e "$new/${each##*/}" ] || ln -s "$each" "$new"; done) && exec "$@"
"""


class PrivateHome:
    def __init__(self, turn: Turn, settings: Record) -> None:
        self._is_remote, extra = turn.options.is_remote, turn.options.append_system_prompt
        self._own = turn.run_dir / own_folder(turn.env)
        # A new one each time, as a kept process may be using the last.
        self._path = Path(tempfile.mkdtemp(prefix="gemini-home-", dir=turn.scratch))
        self._folder = self._path / ".gemini"
        self._folder.mkdir()
        self._copies: dict[str, instructions.Instructions] = {}
        write_atomically(self._folder / _SETTINGS, json.dumps(settings).encode(), 0o600)
        if not self._is_remote:
            self._copy_instructions(settings, extra)
            self._link()
        elif extra:
            (self._folder / instructions.NAME).write_text(instructions.section(extra), "utf-8")

    def _copy_instructions(self, settings: Record, extra: str | None) -> None:
        named = dict_at(settings, "context").get("fileName")
        names = {instructions.NAME, *map(str, named if isinstance(named, list) else [named or ""])}
        for name in (name for name in names if name and "/" not in name):
            ours = extra if name == instructions.NAME else None
            if not (copy := instructions.Instructions(self._own / name, ours)).is_as_it_was:
                self._copies[name] = copy
                (self._folder / name).write_text(copy.text, "utf-8")

    def _link(self) -> None:
        for name in _SESSION_FOLDERS:
            (self._own / name).mkdir(parents=True, exist_ok=True)
        _link_entries(self._own, self._folder, {_SETTINGS, *self._copies})
        # It finds .env and .agents there, and reads "~" in its settings as that folder.
        _link_entries(self._own.parent, self._path, {".gemini", ".git"})

    def wrap(self, command: Command) -> Command:
        argv, env = command.argv, {**command.env}
        if self._is_remote:
            argv = ["sh", "-c", _REMOTE_SCRIPT, str(self._path), *argv]
        else:
            env["GEMINI_CLI_HOME"] = str(self._path)
        return Command(argv, env, spool=command.spool)

    def keep_changes(self) -> None:
        """Bring back what is new, and what has replaced a link, as a refreshed login does."""
        for path in () if self._is_remote else list(self._folder.iterdir()):
            if path.is_symlink() or path.name.startswith((_SETTINGS, _PROJECTS)):
                continue
            try:
                if copy := self._copies.get(path.name):
                    copy.keep_changes(path)
                else:
                    _bring_back(path, self._own / path.name)
            except OSError as error:
                logging.getLogger("adk_exec").warning(
                    "cannot keep gemini's %s: %s", path.name, error
                )


def _link_entries(source: Path, folder: Path, skipped: Collection[str]) -> None:
    for entry in source.iterdir():
        if entry.name not in skipped:
            (folder / entry.name).symlink_to(entry)


def _bring_back(path: Path, own: Path) -> None:
    if path.is_dir():
        shutil.copytree(path, own, symlinks=True, dirs_exist_ok=True)
    elif path.is_file():
        status = path.stat()
        with contextlib.suppress(FileNotFoundError):
            if own.stat().st_mtime_ns > status.st_mtime_ns:  # Another process has been later.
                return
        write_atomically(Path(os.path.realpath(own)), path.read_bytes(), status.st_mode & 0o777)
