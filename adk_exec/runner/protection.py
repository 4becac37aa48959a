"""Files that the agent may not change. They are judged by their bytes, and never through git.

A glob starts in the run directory. `tests` and `tests/**` cover everything in that folder, `*.toml`
covers only the run directory itself, and `**/conftest.py` covers every folder but `node_modules`
and `.venv`. Contents, links and executable bits are compared, and put back before the checks run
and however the run ends.

- The agent is told what was put back. If the checks pass anyway, it gets one more turn to correct
  its answer, provided that a fix is left.
- The files are kept as the run found them, so one agent can write tests in a workspace and the next
  be held to them. A warning names those that an earlier run changed.
- What a protected link leads to is protected too. If that is outside the run directory, a glob that
  starts with the link is refused, and any other gets a warning.
- A check fails if a protected file changes while it runs. Files that a check adds among them are
  removed.
- The user's edits during a run cannot be told from the agent's, so neither is deleted. The other
  version is moved to `saved/` in the state directory, and a warning says where.
- If adk-exec itself is killed, the next protected run in that directory refuses to start while the
  files differ. Its message says where the originals are.
"""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from .. import settings
from ..changes.checkout import ADK_FOLDER
from ..changes.uncommitted import CACHES, abbreviate, is_generated
from ..contract.files import PRIVATE, unique_name
from ..errors import ConfigError, RunDirError
from ..files import locked_now, write_atomically
from ..frozen import frozen
from ..globs import Globs

_SKIPPED = {".git", PRIVATE, ADK_FOLDER}


class _State(NamedTuple):
    kind: int
    content: str
    """A file's digest, or a link's target."""
    is_executable: bool


@frozen
class Violation:
    changed: tuple[str, ...]
    added: tuple[str, ...]
    saved_in: Path
    """Where the versions that were replaced or removed now are. They may have been the user's."""


class ProtectedFiles:
    """Its methods read every file, so call them in a thread.

    The originals are copied to the state directory, where they outlast a run that is killed.
    """

    def __init__(self, root: Path, globs: Sequence[str], exempt: Collection[Path]) -> None:
        self._root, self._exempt = root, [str(path) for path in exempt]
        self.globs = list(globs)
        """Those that were given, and the targets of the links that they cover."""
        self._states: dict[str, _State] = {}
        self._links_on_the_way: set[str] = set()
        self._lock = contextlib.ExitStack()
        self._folder = settings.state_directory("protected") / unique_name()
        self._is_restored = True

    def record(self) -> list[str]:
        """Note the files as they are, and give a warning for each gap in their protection."""
        _refuse_after_killed_run(self._root)
        given = {one: self._through_links(one) for one in self.globs}
        self.globs += [one for one in given.values() if one not in given]
        self._links_on_the_way = {n for n in self._links_on_the_way if not Globs(given).cover(n)}
        self.globs += map(glob.escape, self._links_on_the_way)
        self._folder.mkdir()
        self._lock.enter_context(locked_now(self._folder / "lock"))
        while new := [name for name in self._matching() if name not in self._states]:
            for name in new:
                self._record(name)
        record = {"root": str(self._root), "globs": self.globs, "exempt": self._exempt}
        record_json = json.dumps({"format": 1, **record, "states": self._states})
        write_atomically(self._folder / "record.json", record_json.encode())
        warnings = [
            f"protect matches no file with {one}, so it only keeps new ones out; "
            "start it with **/ for any folder"
            for one, resolved in given.items()
            if not any(map(Globs([one, resolved]).cover, self._states))
        ]
        links = (name for name, state in self._states.items() if state.kind == stat.S_IFLNK)
        if outside := [n for n in links if not (is_generated(n) or self._target_of(n))]:
            warnings.append(f"protect covers the links {abbreviate(outside)}, not their targets")
        return warnings

    def _through_links(self, one: str) -> str:
        """The same glob, with the links that it starts with replaced by their targets."""
        parts, resolved = one.split("/"), one
        for end in range(1, len(parts) + 1):
            if (self._root / (link := "/".join(parts[:end]))).is_symlink():
                if not (target := self._target_of(link)):
                    raise ConfigError(
                        f"protect cannot cover {one}, as the link {link} leads out of "
                        f"{self._root}; use a run_dir that holds its target"
                    )
                self._links_on_the_way.add(link)
                resolved = "/".join([glob.escape(target), *parts[end:]])
        return resolved

    def _target_of(self, name: str) -> str | None:
        """The name with its links resolved, or None if they lead out of the directory."""
        target = Path(os.path.realpath(self._root / name))
        return str(target.relative_to(self._root)) if target.is_relative_to(self._root) else None

    def _record(self, name: str) -> None:
        path, copy = self._root / name, self._folder / "files" / name
        self._states[name] = state = _state_of(path)
        is_covered_link = state.kind == stat.S_IFLNK and name not in self._links_on_the_way
        if is_covered_link and (target := self._target_of(name)):
            self.globs.append(glob.escape(target))  # Or an edit there would go unseen.
        if state.content and not _is_cache(name):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy, follow_symlinks=False)

    def close(self) -> None:
        with self._lock:
            if self._is_restored:
                shutil.rmtree(self._folder, ignore_errors=True)

    def restore(self, *, remove_new: bool = True) -> Violation | None:
        self._is_restored = False
        changed, added = self._differences()
        # A tool makes these again, and one that the agent left could stand in for a source file.
        for name in filter(_is_cache, [*changed, *added]):
            if name in added or self._has_entry(name):
                (self._root / name).unlink()
            self._states.pop(name, None)
        changed = [name for name in changed if not _is_cache(name)]
        added = [name for name in added if remove_new and not _is_cache(name)]
        violation = None
        if changed or added:
            saved_in = settings.state_directory("saved", unique_name())
            for name in added:
                _move(self._root / name, saved_in / name)
            for name in changed:
                self._put_back(name, saved_in)
            violation = Violation(tuple(changed), tuple(added), saved_in)
        self._is_restored = True
        return violation

    def _differences(self) -> tuple[list[str], list[str]]:
        found = {name: _state_of(self._root / name) for name in self._matching()}
        changed = [name for name, state in self._states.items() if found.get(name) != state]
        return changed, [name for name in found if name not in self._states]

    def _has_entry(self, name: str) -> bool:
        path = self._root / name
        return path.parent.resolve() == path.parent and (path.is_symlink() or path.is_file())

    def _put_back(self, name: str, saved_in: Path) -> None:
        path, copy, state = self._root / name, self._folder / "files" / name, self._states[name]
        if not (os.path.lexists(copy) and _state_of(copy) == state):
            raise RunDirError(f"the protected file {path} was changed, and our copy of it is lost")
        for parent in reversed(PurePosixPath(name).parents[:-1]):
            folder = self._root / parent
            if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
                _move(folder, saved_in / parent)  # Never write through it.
            folder.mkdir(exist_ok=True)
        if os.path.lexists(path):
            _move(path, saved_in / name)
        shutil.copy(copy, path, follow_symlinks=False)

    def _matching(self) -> Iterator[str]:
        """Links are entries in their own right, and are never followed."""
        globs, folders = Globs(self.globs), [""]
        for folder in folders:
            with os.scandir(self._root / folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
            for entry in entries:
                name = folder + entry.name
                if entry.name in _SKIPPED or entry.path in self._exempt:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders += [f"{name}/"] * globs.may_cover_below(name)
                elif globs.cover(name):
                    yield name


def _refuse_after_killed_run(root: Path) -> None:
    """What its agent left would pass for the originals, and the user may have edited it since."""
    for path in settings.state_directory("protected").glob("*/record.json"):
        with contextlib.suppress(FileNotFoundError), locked_now(path.with_name("lock")) as lock:
            record = json.loads(path.read_bytes())
            if lock is None or (record["root"] != str(root) and Path(record["root"]).exists()):
                continue
            earlier = ProtectedFiles(root, record["globs"], record["exempt"])
            earlier._states = {name: _State(*state) for name, state in record["states"].items()}
            changed, added = earlier._differences() if record["root"] == str(root) else ([], [])
            if names := [name for name in (*changed, *added) if not _is_cache(name)]:
                raise RunDirError(
                    f"an earlier run in {root} ended before it could put back its protected "
                    f"files, and these differ: {abbreviate(names)}. Restore them from "
                    f"{path.with_name('files')}, or remove {path.parent} to accept them"
                )
            shutil.rmtree(path.parent)


def _is_cache(name: str) -> bool:
    return not CACHES.isdisjoint(name.split("/"))


def _state_of(path: Path) -> _State:
    mode = path.lstat().st_mode
    content = os.readlink(path) if stat.S_ISLNK(mode) else ""  # noqa: PTH115 - as it was written
    if stat.S_ISREG(mode) and os.access(path, os.R_OK):
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
    return _State(stat.S_IFMT(mode), content, stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR))


def _move(path: Path, target: Path) -> None:
    if not (path.is_symlink() or path.is_file() or path.is_dir()):
        path.unlink()  # A pipe or a socket holds nothing.
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target.with_name(f"{target.name}.2") if os.path.lexists(target) else target)
