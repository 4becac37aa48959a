"""Codex's rules. A command that one allows is not asked about, and only `exec` can ignore them."""

from __future__ import annotations

import re
from pathlib import Path

from ..config_files import read_text

_SYSTEM = Path("/etc/codex")


def allowing_file(*folders: Path) -> Path | None:
    """A file, of these folders or the system's, with a rule that allows a command."""
    for path in (path for folder in (*folders, _SYSTEM) for path in folder.glob("rules/*.rules")):
        text = re.sub(r"(?m)^\s*#.*", "", read_text(path))
        limits = re.findall(r"""decision\s*=\s*["'](?:forbidden|prompt)""", text)
        if text.count("prefix_rule") > len(limits):
            return path
    return None
