"""Which version and commit of adk-exec this is, and when it was built.

setup.py loads this file by path, before anything is installed, so it imports only the stdlib.
"""

import json
import os
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

__all__ = ["BuildInfo", "build_info"]

STAMP_NAME = "build_stamp.json"
UNKNOWN = "unknown"

_PACKAGE = Path(__file__).resolve().parent


class BuildInfo(NamedTuple):
    """``commit`` ends in ``-dirty`` if tracked files had changed. ``date`` is ISO 8601, UTC."""

    version: str
    commit: str
    date: str


def build_info() -> BuildInfo:
    """Describe this copy. A checkout was never built, so it gives the date of its commit."""
    try:
        version = metadata.version("adk-exec")
    except metadata.PackageNotFoundError:
        version = UNKNOWN
    return BuildInfo(version, *_commit_and_date())


def write_stamp(package: Path) -> None:
    """Record this source's commit and the build date in a built copy of the package."""
    epoch = os.environ.get("SOURCE_DATE_EPOCH") or datetime.now(UTC).timestamp()
    stamp = {"commit": _commit_and_date()[0], "date": _iso_date(float(epoch))}
    (package / STAMP_NAME).unlink(missing_ok=True)  # It may be a hard link to the source's stamp.
    (package / STAMP_NAME).write_text(json.dumps(stamp) + "\n")


def _commit_and_date() -> tuple[str, str]:
    if (_PACKAGE / STAMP_NAME).exists():
        stamp = json.loads((_PACKAGE / STAMP_NAME).read_text())
        return stamp["commit"], stamp["date"]
    # Left to itself, git would search upwards and describe whatever repository holds this copy.
    if not (_PACKAGE.parent / ".git").exists():
        return UNKNOWN, UNKNOWN
    try:
        commit, epoch = _git("log", "-1", "--no-show-signature", "--format=%H %ct").split()
        changes = _git("status", "--porcelain", "--untracked-files=no")
    except (OSError, subprocess.CalledProcessError):
        return UNKNOWN, UNKNOWN
    return commit[:12] + ("-dirty" if changes else ""), _iso_date(float(epoch))


def _git(*arguments: str) -> str:
    # A git hook's variables would name the caller's repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return subprocess.check_output(
        ["git", "--no-optional-locks", *arguments],
        cwd=_PACKAGE.parent,
        env=environment,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        text=True,
        errors="replace",
    )


def _iso_date(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
