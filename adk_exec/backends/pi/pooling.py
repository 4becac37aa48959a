"""When a used pi can start a conversation that knows nothing of the last."""

from __future__ import annotations

from ...options import Options
from ...protocols.json_lines import Record, dict_at
from ..arguments import Arguments
from ..config_files import read_object
from ..turn import Turn
from .folders import agent_folder
from .fork import SESSION_FLAGS

# Those that are about the first session alone, and those that load the user's code.
_UNPOOLED_FLAGS = (*SESSION_FLAGS, "--session-id", "--fork", "--name", "-n", "--extension", "-e")


def flags_allow_it(theirs: Arguments) -> bool:
    return theirs.given(*_UNPOOLED_FLAGS) is None


def may_run_commands(theirs: Arguments, options: Options) -> bool:
    has_own_tools = theirs.given("--tools", "-t", "--no-builtin-tools", "-nbt") is not None
    if options.allow != "none" and (options.mcp_servers or has_own_tools):
        return True
    is_asked = options.on_permission or options.allowed_commands
    return not options.is_read_only and bool(options.allow == "yolo" or is_asked)


def may_load_own_extensions(theirs: Arguments, turn: Turn) -> bool:
    """pi keeps an extension's module, and so its variables, from one session to the next."""
    if turn.options.is_read_only or theirs.given("--no-extensions", "-ne") is not None:
        return False
    for folder in (agent_folder(theirs, turn.env, turn.run_dir), turn.run_dir / ".pi"):
        settings = read_object(folder / "settings.json")
        if settings.get("extensions") or settings.get("packages"):
            return True
        if any(folder.glob("extensions/*")):
            return True
    return False


def why_not_fresh(state: Record, last: Record, first: Record) -> str | None:
    """From pi's state now, and as its last and its first conversation began."""
    counts = state.get("messageCount"), state.get("pendingMessageCount")
    if state.get("sessionId") == last.get("sessionId") or counts != (0, 0):
        return "it did not start an empty session"
    # It chooses them anew, and takes another model if it cannot find ours.
    if _choices(state) != _choices(first):
        return "its new session has another model or effort"
    return None


def _choices(state: Record) -> list[object]:
    model = dict_at(state, "model")
    return [state.get("thinkingLevel"), *map(model.get, ("provider", "id", "baseUrl"))]
