"""Turning a program's name into the file to execute."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Mapping
from pathlib import Path


def find_program(name: str, run_dir: Path, env: Mapping[str, str]) -> Path:
    """Look a bare name up on PATH, and a relative path in the run directory, then in the cwd."""
    if os.sep not in name:
        if found := shutil.which(name, path=env.get("PATH", os.defpath)):
            return Path(found).absolute()
        raise FileNotFoundError(errno.ENOENT, "not found on PATH", name)
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - Path's raises for an unknown user
    candidates = dict.fromkeys([run_dir / path, path.absolute()])
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    searched = " or ".join(map(str, candidates))
    raise FileNotFoundError(errno.ENOENT, f"not found at {searched}", name)
