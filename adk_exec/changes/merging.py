"""A three-way merge of edits into the user's working files. It plans, and writes nothing.

It compares the files' own bytes, not the form that git stores, so that it keeps what a filter or
a conversion of line endings would drop.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ..errors import ConfigError
from .checkout import Checkout, git, split_names
from .snapshots import commit_files
from .versions import Edit, differences
from .working_files import File, WorkingFiles, parents_of

Outcome = Literal["merged", "unneeded", "conflict"]

_NOT_BY_LINE = ("unset", "binary")  # Values of the attribute `merge`.


class _Conflict(Exception):
    pass


class Merge:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self.files = WorkingFiles(checkout.path)
        self._conflicts: set[str] = set()
        self._renames: dict[str, dict[str, str]] = {}

    def conflicts(self) -> list[str]:
        return sorted(self._conflicts | self.files.obstacles())

    async def add(self, edits: Sequence[Edit], start: str) -> list[Outcome]:
        """Plan these edits of the commit `start`, and return what came of each."""
        names = {name for edit in edits for name in edit.names}
        outcomes: list[Outcome] = []
        for edit in edits:
            try:
                if self._is_behind_link(edit.old_name, names):
                    raise _Conflict
                outcomes.append("merged" if await self._add(edit, start) else "unneeded")
            except _Conflict:
                self._conflicts |= edit.names
                outcomes.append("conflict")
        return outcomes

    def _is_behind_link(self, name: str, edited: set[str]) -> bool:
        """Such a file seems to be gone, but the user still reaches it by that name."""
        parents = (self.files[parent] for parent in parents_of(name) if parent not in edited)
        is_linked = any(parent and parent.is_link for parent in parents)
        return is_linked and os.path.lexists(self.files.top / name)

    async def _add(self, edit: Edit, start: str) -> bool:
        files, source, target = self.files, edit.old_name, edit.new_name
        if edit.old and not files[source]:
            if files[target]:  # The user's files have the rename already.
                source = target
            elif renamed := (await self._users_renames(start)).get(source):
                if source != target or not edit.new:
                    raise _Conflict
                source = target = renamed
        ours = files[source]
        merged = await self._merge(target, edit.old, ours, edit.new)
        if source != target:
            if (other := files[target]) and not _same_content(other, merged):
                raise _Conflict
            files[source] = None
        files[target] = merged
        return source != target or merged != ours

    async def _users_renames(self, start: str) -> dict[str, str]:
        if start not in self._renames:
            now = (await commit_files(self._checkout, "Work in progress")).commit
            found = await differences(self._checkout, start, now)
            self._renames[start] = {d.old_name: d.new_name for d in found if d.status == "R"}
        return self._renames[start]

    async def _merge(
        self, name: str, base: File | None, ours: File | None, theirs: File | None
    ) -> File | None:
        if base and ours and base.is_regular and ours.is_regular:
            base, theirs = _with_our_line_endings(base, ours, theirs)
        if not (ours and theirs and ours.is_regular and theirs.is_regular):
            if _same_content(ours, theirs) or _same_content(base, theirs):
                return ours
            if _same_content(ours, base):
                return theirs
            raise _Conflict
        if base and not base.is_regular:
            base = None
        if ours.data == theirs.data or (base and base.data == theirs.data):
            data = ours.data
        elif base and base.data == ours.data:
            data = theirs.data
        elif base:
            data = await self._merge_lines(name, base.data, ours.data, theirs.data)
        else:
            raise _Conflict
        mode = ours.mode  # git knows only the executable bit, so the user's other bits stay.
        if theirs.is_executable not in (bool(base and base.is_executable), ours.is_executable):
            mode = mode | 0o100 | (mode & 0o044) >> 2 if theirs.is_executable else mode & ~0o111
        return File(data, mode)

    async def _merge_lines(self, name: str, base: bytes, ours: bytes, theirs: bytes) -> bytes:
        query = ("check-attr", "-z", "--stdin", "merge")
        if split_names(await self._checkout.git(*query, stdin=f"{name}\0"))[2] in _NOT_BY_LINE:
            raise _Conflict
        with tempfile.TemporaryDirectory() as folder:
            versions = {"ours": ours, "base": base, "theirs": theirs}
            for version, data in versions.items():
                Path(folder, version).write_bytes(data)
            try:
                await git("-C", folder, "merge-file", "--quiet", *versions)
            except ConfigError:  # It fails on a conflict, and on a binary file.
                raise _Conflict from None
            return Path(folder, "ours").read_bytes()


def _same_content(one: File | None, other: File | None) -> bool:
    if not (one and other):
        return one is other
    return (one.is_link, one.is_regular, one.data) == (other.is_link, other.is_regular, other.data)


def _line_ending(file: File) -> bytes | None:
    """None unless it is text whose lines all end alike."""
    if not file.is_regular or b"\0" in file.data or b"\n" not in file.data:
        return None
    return {0: b"\n", file.data.count(b"\n"): b"\r\n"}.get(file.data.count(b"\r\n"))


def _with_our_line_endings(base: File, ours: File, theirs: File | None) -> tuple[File, File | None]:
    """Where git converts line endings, it may write a file with others than the user's has."""
    usual, wanted = _line_ending(base), _line_ending(ours)
    if not usual or not wanted or usual == wanted:
        return base, theirs
    if theirs and _line_ending(theirs) == usual:
        theirs = File(theirs.data.replace(usual, wanted), theirs.mode)
    return File(base.data.replace(usual, wanted), base.mode), theirs
