"""Holding gemini to an `allow` level, in whichever mode it runs."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from ...errors import ConfigError
from ...files import read_regular
from ...options import Allow
from ...results import Denial
from ..arguments import Arguments
from ..turn import Turn
from . import policy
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
_PLAIN_ASSIGNMENT = r"""(?am)^[ \t\ufeff]*(?:export +)?(\w+) *= *["']?([\w./-]+)"""
_SAFE_FROM_A_REPOSITORY = (  # What gemini itself takes from a folder that it does not trust.
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
)


def distrust(turn: Turn) -> dict[str, str]:
    """The variables that keep a repository's config out of a read-only run."""
    if not turn.options.is_read_only:
        return {}
    # It decides on hooks and MCP servers before it sees --skip-trust, but on .env after.
    blanked = dotenv_names(turn) - {*turn.env, *_SAFE_FROM_A_REPOSITORY}
    # Its loader leaves alone a variable that exists, even an empty one.
    return dict.fromkeys(blanked, "") | {"GEMINI_CLI_TRUST_WORKSPACE": "false"}


def dotenv_names(turn: Turn) -> set[str]:
    return set(_ASSIGNED.findall(_dotenv(turn)))


def dotenv_login(turn: Turn) -> dict[str, str]:
    """What gemini would take from it even in a folder that it does not trust."""
    found = dict(re.findall(_PLAIN_ASSIGNMENT, _dotenv(turn)))
    return {n: found[n] for n in _SAFE_FROM_A_REPOSITORY if n in found and n not in turn.env}


def _dotenv(turn: Turn) -> str:
    """The nearest .env file. The files in the home directory are the user's."""
    for folder in (turn.run_dir, *turn.run_dir.parents):
        if folder == turn.home:
            break
        for name in (".gemini/.env", ".env"):
            with contextlib.suppress(OSError):
                return read_regular(folder / name).decode(errors="replace")
    return ""


def repository_settings(run_dir: Path, home: Path) -> Path | None:
    """In ACP mode gemini reads this file again after --skip-trust, which undoes `distrust`."""
    settings = run_dir / ".gemini/settings.json"
    return settings if settings.exists() and run_dir.resolve() != home.resolve() else None


def permit(arguments: Arguments, turn: Turn) -> None:
    for folder in map(str, turn.extra_dirs):
        if "," in folder or folder != folder.strip():
            raise ConfigError(f"gemini cannot add {folder!r}: it splits at commas and trims spaces")
    for path in filter(None, [turn.attachments_dir, *turn.extra_dirs]):
        arguments.add(f"--include-directories={path}")
    mode = arguments.given("--approval-mode", "--yolo", "-y")
    if mode is None:
        # In the other modes it edits without asking, whatever the policy says.
        arguments.add(
            "--approval-mode",
            "default" if "replace" in policy.asked_tools(turn) else _MODES[turn.allow],
        )
        withhold(arguments, turn, turn.allow)
    elif mode != "plan":
        withhold(arguments, turn, "yolo")
    elif turn.tool_server or turn.mcp_servers:
        _add_policy(arguments, turn, [])


def withhold(arguments: Arguments, turn: Turn, allow: Allow) -> None:
    """Take away the tools that this level lacks, whatever the user's settings grant."""
    _add_policy(arguments, turn, _denied(turn, allow))


def _denied(turn: Turn, allow: Allow) -> list[str]:
    if not (asked := policy.asked_tools(turn)):
        return _DENIED[allow]
    # It passes on none of a sub-agent's questions, so one would wait for ever.
    return [*(tool for tool in _DENIED[allow] if tool not in asked), policy.SUB_AGENT]


def _add_policy(arguments: Arguments, turn: Turn, denied: list[str]) -> None:
    # The flag replaces the user's own policies, so those are named again.
    given = arguments.given("--policy")
    theirs = own_policies(turn.env) if given is None else []
    ours = policy.write(turn, denied, given.split(",") if given else theirs)
    arguments.add(*(f"--policy={path}" for path in (ours, *theirs)))


def denial(turn: Turn, tool: str, error: str) -> Denial | None:
    """What a failed call was denied, if that is why it failed."""
    if turn.allow == "none":
        return Denial(tool)
    if tool in _denied(turn, turn.allow) and not (turn.allow == "yolo" and tool in _PLANNING):
        return Denial(tool)
    if turn.allow == "edit" and error.startswith(_OUTSIDE):
        return Denial(tool, "outside the working directory")
    return None
