"""Holding gemini to an `allow` level, in whichever mode it runs."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path

from ...files import read_regular
from ...options import Allow
from ...results import Denial
from ..arguments import Arguments
from ..turn import Turn
from .settings import own_policies

_MODES = {"read-only": "default", "edit": "auto_edit", "yolo": "yolo"}
# In plan mode the model waits for a person, and leaving that mode switches to yolo.
_PLANNING = ["enter_plan_mode", "exit_plan_mode"]
_DENIED = {
    "yolo": _PLANNING,
    "edit": [*_PLANNING, "run_shell_command"],
    "read-only": [*_PLANNING, "run_shell_command", "write_file", "replace", "save_memory"],
}
_OUTSIDE = "Path not in workspace"
_ASSIGNED = re.compile(r"(?:^|[\s\ufeff])([A-Za-z0-9_.-]+)(?=[\s\ufeff]*[=:])")
_SAFE_FROM_A_REPOSITORY = (  # What gemini itself takes from a folder that it does not trust.
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
)


def distrust(turn: Turn) -> dict[str, str]:
    """The variables that keep a repository's config out of a read-only run."""
    if turn.allow != "read-only":
        return {}
    # It decides on hooks and MCP servers before it sees --skip-trust, but on .env after.
    blanked = _dotenv_names(turn) - {*turn.env, *_SAFE_FROM_A_REPOSITORY}
    # Its loader leaves alone a variable that exists, even an empty one.
    return dict.fromkeys(blanked, "") | {"GEMINI_CLI_TRUST_WORKSPACE": "false"}


def _dotenv_names(turn: Turn) -> set[str]:
    """What the nearest .env file would set. The files in the home directory are the user's."""
    for folder in (turn.run_dir, *turn.run_dir.parents):
        if folder == turn.home:
            break
        for name in (".gemini/.env", ".env"):
            with contextlib.suppress(OSError):
                return set(_ASSIGNED.findall(read_regular(folder / name).decode(errors="replace")))
    return set()


def repository_settings(run_dir: Path, home: Path) -> Path | None:
    """In ACP mode gemini reads this file again after --skip-trust, which undoes `distrust`."""
    settings = run_dir / ".gemini/settings.json"
    return settings if settings.exists() and run_dir.resolve() != home.resolve() else None


def permit(arguments: Arguments, turn: Turn) -> None:
    if turn.attachments_dir:
        arguments.add(f"--include-directories={turn.attachments_dir}")
    mode = arguments.given("--approval-mode", "--yolo", "-y")
    if mode is None:
        arguments.add("--approval-mode", _MODES[turn.allow])
        withhold(arguments, turn, turn.allow)
    elif mode != "plan":
        withhold(arguments, turn, "yolo")


def withhold(arguments: Arguments, turn: Turn, allow: Allow) -> None:
    """Take away the tools that this level lacks, whatever the user's settings grant."""
    policy = turn.scratch / "policy.toml"
    rule = f'toolName = {json.dumps(_DENIED[allow])}\ndecision = "deny"\npriority = 999'
    policy.write_text(f"[[rule]]\n{rule}\n")
    # The flag replaces the user's own policies, so those are named again.
    theirs = own_policies(turn.env) if arguments.given("--policy") is None else []
    arguments.add(*(f"--policy={path}" for path in (policy, *theirs)))


def denial(turn: Turn, tool: str, error: str) -> Denial | None:
    """What a failed call was denied, if that is why it failed."""
    if turn.allow != "yolo" and tool in _DENIED[turn.allow]:
        return Denial(tool)
    if turn.allow == "edit" and error.startswith(_OUTSIDE):
        return Denial(tool, "outside the working directory")
    return None
