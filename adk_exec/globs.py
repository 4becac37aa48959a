"""Globs that are relative to a directory. One that matches a folder covers all that is in it."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Sequence

INSTALLED = {"node_modules", ".venv"}
"""`**/package.json` means the project's own files, and not those of installed packages."""


class Globs:
    def __init__(self, globs: Iterable[str]) -> None:
        self._globs = [glob.split("/") for glob in globs]

    def cover(self, name: str) -> bool:
        return any(_covers(glob, name.split("/"), is_folder=False) for glob in self._globs)

    def may_cover_below(self, folder: str) -> bool:
        return any(_covers(glob, folder.split("/"), is_folder=True) for glob in self._globs)


def _covers(glob: Sequence[str], path: Sequence[str], *, is_folder: bool) -> bool:
    if not glob or not path:
        return not glob or is_folder or all(part == "**" for part in glob)
    if glob[0] == "**":
        most = next((n for n, part in enumerate(path) if part in INSTALLED), len(path))
        rests = (path[skipped:] for skipped in range(most + 1))
        return any(_covers(glob[1:], rest, is_folder=is_folder) for rest in rests)
    # A name such as [id].test.ts is more likely meant as it stands.
    is_alike = path[0] == glob[0] or fnmatch.fnmatchcase(path[0], glob[0])
    return is_alike and _covers(glob[1:], path[1:], is_folder=is_folder)
