"""Where pi keeps the user's files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..arguments import Arguments
from ..config_files import home_of


def agent_folder(arguments: Arguments, env: Mapping[str, str], run_dir: Path) -> Path:
    own = arguments.given("--agent-dir") or env.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"
    return located(own, env, run_dir)


def located(path: str, env: Mapping[str, str], run_dir: Path) -> Path:
    is_in_home = path == "~" or path.startswith("~/")
    return home_of(env).resolve() / path[2:] if is_in_home else run_dir / path
