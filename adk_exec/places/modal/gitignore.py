"""Which files git ignores, in a repository or outside one."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...errors import ConfigError, shorten
from ...subprocesses import git_environment


def _git(root: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["git", "-C", root, *arguments],
            input=stdin,
            capture_output=True,
            env=git_environment() | {"LC_ALL": "C"},
        )
    except OSError as error:
        raise ConfigError(f"git cannot be started: {error.strerror}; install it") from None


def _list_names(root: Path, *arguments: str, stdin: bytes = b"") -> list[str]:
    probe = _git(root, "check-ignore", "--quiet", f"{root}/")
    is_ignored = probe.returncode == 0 and not (root / ".git").exists()
    if is_ignored or b"not a git repository" in probe.stderr:
        # No repository covers this folder, so an empty one is used to read its .gitignore files.
        with tempfile.TemporaryDirectory(prefix="adk-exec-") as empty:
            _git(root, "init", "--quiet", "--bare", empty)
            done = _git(root, f"--git-dir={empty}", "--work-tree=.", *arguments, stdin=stdin)
    else:
        done = _git(root, *arguments, stdin=stdin)
    if done.returncode not in (0, 1):
        raise ConfigError(f"git failed: {shorten(os.fsdecode(done.stderr).strip(), 1000)}")
    return [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]


def unignored(root: Path) -> Iterator[str]:
    """The files under `root`, those of submodules and nested repositories included."""
    listed = _list_names(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in dict.fromkeys(name.rstrip("/") for name in listed):
        if not (root / name).is_symlink() and (root / name / ".git").exists():
            yield from (f"{name}/{inner}" for inner in unignored(root / name))
        else:
            yield name


def ignored(root: Path, names: Iterable[str]) -> set[str]:
    """Those of the names that git would ignore. They need not exist."""
    # git refuses a path that goes through a link, and reads a leading colon as a pattern.
    folders = ((name, (root / name).parent) for name in names)
    asked = [f"./{name}\0" for name, folder in folders if os.path.realpath(folder) == str(folder)]
    if not asked:
        return set()
    found = _list_names(
        root, "check-ignore", "-z", "--stdin", "--no-index", stdin=os.fsencode("".join(asked))
    )
    return {name.removeprefix("./") for name in found}
