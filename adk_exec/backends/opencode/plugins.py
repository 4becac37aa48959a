"""A repository's plugins, which opencode imports whatever its flags and variables say."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from ...files import read_regular

_NAMES_PLUGINS = re.compile(r'"plugins?"(?!\s*:\s*\[\s*\])')
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def repository_plugins(run_dir: Path, home: Path) -> Iterator[Path]:
    """Each plugin, and each config file that names some. Those in `home` are the user's own."""
    for folder in (run_dir, *run_dir.parents):
        if folder != home:
            yield from sorted(folder.glob(".opencode/plugin/*.[jt]s"))
            yield from sorted(folder.glob(".opencode/plugins/*.[jt]s"))
            for place in (folder, folder / ".opencode"):
                yield from filter(
                    _names_plugins, (place / "opencode.json", place / "opencode.jsonc")
                )
        if (folder / ".git/HEAD").exists():
            return


def _names_plugins(config: Path) -> bool:
    try:
        text = read_regular(config).decode(errors="replace")
    except OSError:
        return False
    return bool(_NAMES_PLUGINS.search(_ESCAPE.sub(lambda code: chr(int(code[1], 16)), text)))
