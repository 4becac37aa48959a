"""What `allow` means for an ACP agent."""

from __future__ import annotations

from ...host import SERVER_NAME, PermissionRequest
from ...protocols.acp.calls import Call
from ...protocols.acp.session import Choice, SessionError
from ...protocols.json_lines import Record, dict_at, dicts_in
from ..approvals import READING, is_permitted
from ..turn import Turn

# Best first. "default" asks before each change, while a model can often leave "plan" by itself.
_READING_MODES = ("read-only", "default", "ask", "plan")
_WORKING_MODES = ("default", "build", "agent", "code", "auto")
_UNRESTRICTED_MODES = ("yolo", "bypassPermissions", "full-access", "agent-full-access")
# It asks nothing either, but it also keeps prompting the model, so it is never chosen.
_AUTOPILOT = "autopilot"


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


def must_ask(turn: Turn) -> bool:
    """Whether there is any call that we might refuse."""
    return turn.allow != "yolo" or turn.options.on_permission is not None


def has_shell(turn: Turn) -> bool:
    """Whether there is any command that we might grant."""
    may_be_granted = turn.options.on_permission or turn.options.allowed_commands
    return not turn.options.is_read_only and bool(turn.allow == "yolo" or may_be_granted)


def fitting_mode(mode: Choice, turn: Turn) -> str | None:
    """The mode to change to, if any. The protocol gives modes no meaning, so this goes by name.

    Raises SessionError if the agent would stay in a mode that allows too much.
    """
    offered, current = {_name(each): each for each in mode.offered}, _name(mode.current or "")
    is_unrestricted = current in (*_UNRESTRICTED_MODES, _AUTOPILOT)
    working = _WORKING_MODES if current in _READING_MODES else ()
    wanted: tuple[str, ...]
    if not must_ask(turn):
        wanted = (*_UNRESTRICTED_MODES, *working)
    elif turn.options.is_read_only or turn.options.on_permission:
        # A working mode may edit without asking, and nobody could approve an edit in "plan".
        asking = _READING_MODES if turn.options.is_read_only else ("default", "read-only")
        wanted = (*asking, *(_WORKING_MODES if is_unrestricted else working))
    else:
        wanted = (*_WORKING_MODES, *_READING_MODES) if is_unrestricted else ("default", *working)
    chosen = next((offered[name] for name in wanted if name in offered), None)
    if chosen is None and is_unrestricted and must_ask(turn):
        raise SessionError(
            f"the agent is in its mode {current}, where it asks nothing, and none of its other "
            "modes is known to be narrower; change its settings, or use --allow yolo"
        )
    return chosen


def _name(mode: str) -> str:
    """Some agents identify a mode by an address that ends in its name."""
    return mode.rpartition("#")[2]
