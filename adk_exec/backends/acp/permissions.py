"""What `allow` means for an ACP agent."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from ...errors import ConfigError
from ..base import Record
from ..turn import Turn
from .calls import Call
from .choices import Choice
from .shapes import parts

_READING = {"read", "search", "fetch", "think"}
_EDITING = {"edit", "delete", "move"}
# Best first. "default" asks before each change, while a model can often leave "plan" by itself.
_READING_MODES = ("read-only", "default", "ask", "plan")
_WORKING_MODES = ("default", "build", "agent", "code", "auto")
_OPENCODE_ASKS = {"edit": ("bash",), "read-only": ("bash", "edit")}


def is_allowed(call: Call, turn: Turn) -> bool:
    if turn.allow == "yolo" or call.kind in _READING:
        return True
    is_edit = turn.allow == "edit" and call.kind in _EDITING and bool(call.paths)
    return is_edit and all(_is_inside(path, turn.run_dir) for path in call.paths)


def _is_inside(path: str, directory: Path) -> bool:
    try:
        return (directory / Path(path).expanduser()).resolve().is_relative_to(directory.resolve())
    except (OSError, RuntimeError, ValueError):  # A loop of links, an unknown ~user or a NUL.
        return False


def option(request: Record, kind: str) -> Record | None:
    """The response that selects the option of this kind, if there is one."""
    for offered in parts(request.get("options")):
        if offered.get("kind") == kind and "optionId" in offered:
            return {"outcome": {"outcome": "selected", "optionId": offered["optionId"]}}
    return None


def fitting_mode(mode: Choice, turn: Turn) -> str | None:
    """The mode to change to, if any. The protocol gives modes no meaning, so this goes by name."""
    wanted: Sequence[str] = ("default",) if turn.allow == "edit" else ()
    if turn.allow == "read-only":
        wanted = _READING_MODES
    elif turn.session_id and mode.current in _READING_MODES:  # Left so by a read-only turn.
        wanted = _WORKING_MODES
    return next((name for name in wanted if name in mode.offered), None)


def variables_that_make_it_ask(argv: Sequence[str], turn: Turn) -> dict[str, str]:
    """opencode asks for nothing unless it is told to, and has no mode that withholds its shell."""
    if turn.allow == "yolo" or not any(Path(word).name.startswith("opencode") for word in argv):
        return {}
    try:
        rules = dict(json.loads(turn.env.get("OPENCODE_PERMISSION") or "{}"))
    except (ValueError, TypeError):
        raise ConfigError("OPENCODE_PERMISSION must hold a JSON object") from None
    # It never passes a subagent's question on, and would wait for the answer for ever.
    ours = dict.fromkeys(_OPENCODE_ASKS[turn.allow], "ask") | {"task": "deny"}
    theirs = {tool: rule for tool, rule in rules.items() if tool not in ours}  # The last rule wins.
    env = {"OPENCODE_PERMISSION": json.dumps(theirs | ours)}
    if turn.allow == "read-only":  # A repository's config can run plugins and grant tools.
        env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
    return env
