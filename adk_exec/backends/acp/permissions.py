"""What `allow` means for an ACP agent."""

from __future__ import annotations

from collections.abc import Sequence

from ...host import SERVER_NAME, PermissionRequest
from ...protocols.acp.calls import Call
from ...protocols.acp.session import Choice
from ...protocols.json_lines import Record, dict_at, dicts_in
from ..approvals import READING, is_permitted
from ..turn import Turn

# Best first. "default" asks before each change, while a model can often leave "plan" by itself.
_READING_MODES = ("read-only", "default", "ask", "plan")
_WORKING_MODES = ("default", "build", "agent", "code", "auto")


def is_lent(call: Call) -> bool:
    return is_from_server(call, SERVER_NAME)


def is_from_server(call: Call, server: str) -> bool:
    """By what the agent itself says of the tool. The model can choose a title or an input."""
    notes = dicts_in([*dict_at(call.fields, "_meta").values()])  # Each under its maker's name.
    if servers := {*filter(None, (str(dict_at(n, "mcp").get("server_name") or "") for n in notes))}:
        return servers == {server}
    name = next(filter(None, (note.get("toolName") for note in notes)), call.name)
    return str(name).startswith(f"mcp__{server}__")


async def is_allowed(call: Call, turn: Turn) -> bool:
    if turn.tool_server and is_lent(call):
        return True
    # A leading ~ is the agent's to expand.
    paths = sorted({p if p.startswith("~") else str(turn.run_dir / p) for p in call.paths})
    request = PermissionRequest(call.name or call.title, dict(call.input), call.kind, (*paths,))
    if call.kind in READING or any(is_from_server(call, s.name) for s in turn.mcp_servers):
        return turn.options.on_permission is None or await turn.is_approved(request)
    return await is_permitted(turn, request)


def option(request: Record, kind: str) -> Record | None:
    """The response that selects the option of this kind, if there is one."""
    for offered in dicts_in(request.get("options")):
        if offered.get("kind") == kind and "optionId" in offered:
            return {"outcome": {"outcome": "selected", "optionId": offered["optionId"]}}
    return None


def fitting_mode(mode: Choice, turn: Turn) -> str | None:
    """The mode to change to, if any. The protocol gives modes no meaning, so this goes by name."""
    must_ask = turn.allow == "edit" or turn.options.on_permission
    wanted: Sequence[str] = ("default",) if must_ask else ()
    if turn.options.is_read_only:
        wanted = _READING_MODES
    elif turn.session_id and mode.current in _READING_MODES:  # Left so by a read-only turn.
        wanted = _WORKING_MODES
    return next((name for name in wanted if name in mode.offered), None)
