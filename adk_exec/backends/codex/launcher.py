"""Starting codex without npm's launcher, which costs a start of Node and only finds the binary."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..turn import Turn


def bypassed(argv: Sequence[str], turn: Turn) -> Sequence[str]:
    """The same command, on the binary if it is in a layout that we know."""
    if turn.options.cmd or turn.options.is_remote:
        return argv
    found = shutil.which(argv[0], path=turn.env.get("PATH", ""))
    script = Path(found).resolve() if found and Path(found).is_absolute() else Path()
    if script.parts[-4:] != ("@openai", "codex", "bin", "codex.js"):
        return argv
    for scope in (script.parents[1] / "node_modules/@openai", script.parents[2]):
        # A binary with this file finds its own helpers. Several are for several platforms.
        if manifests := [*scope.glob("codex-*/vendor/*/codex-package.json")]:
            binary = manifests[0].with_name("bin") / "codex"
            is_usable = len(manifests) == 1 and os.access(binary, os.X_OK)
            return [str(binary), *argv[1:]] if is_usable else argv
    return argv
