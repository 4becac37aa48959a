"""Having the app server ask before it acts, and answering it."""

from __future__ import annotations

import asyncio
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from ...errors import ConfigError, shorten
from ...host import PermissionRequest
from ...protocols.connection import Connection
from ...protocols.json_lines import Record, dict_at
from ...results import Denial
from ..approvals import is_allowed_command, is_inside, is_permitted
from ..turn import Turn
from .equipment import asks_caller
from .escalation import OpenCalls
from .permissions import PROTECTED
from .reads import reading_starts
from .rules import allowing_file
from .settings import codex_home, repository_folders

PROFILE = "adk_exec"
_COMMAND = "item/commandExecution/requestApproval"
_PATCH = "item/fileChange/requestApproval"
_MCP = "mcpServer/elicitation/request"
METHODS = (_COMMAND, _PATCH, _MCP)
_SHELL = r"(.*/)?(ba|z|da)?sh"


def is_asking(turn: Turn) -> bool:
    return asks_caller(turn) or (turn.allow == "edit" and bool(turn.options.allowed_commands))


def check_repository(turn: Turn) -> None:
    if not asks_caller(turn) or turn.options.distrust_repository:
        return
    if path := allowing_file(*repository_folders(turn)):
        raise ConfigError(
            f"codex cannot honour on_permission here: {path} lets commands run unasked; "
            "set distrust_repository"
        )


def profile(sandbox: Record, roots: list[str]) -> Record:
    """The `workspace-write` sandbox with the user's settings for it, and one unreadable path.

    Without such a path, codex runs an approved command again outside the sandbox if it fails in it.
    """
    files = {"/adk-exec-keeps-the-sandbox": "deny"} | dict.fromkeys(roots, "write")
    closed = {":slash_tmp": "exclude_slash_tmp", ":tmpdir": "exclude_tmpdir_env_var"}
    files |= {folder: "read" for folder, key in closed.items() if sandbox.get(key)}
    network = {"enabled": bool(sandbox.get("network_access"))}
    return {"extends": ":workspace", "filesystem": files, "network": network}


class Questions:
    """Those of one turn, and of its sub-agents."""

    def __init__(self, turn: Turn, on_denial: Callable[[Denial], None]) -> None:
        self._turn, self._on_denial = turn, on_denial
        self.sandbox: Record = {}
        """As codex described it when it opened the thread."""
        self._patches: dict[tuple[str, str], list[Record]] = {}
        self._calls: dict[str, OpenCalls] = {}
        self._open: dict[object, asyncio.Task[None]] = {}
        self._is_closed = False

    def note(self, method: str, params: Record) -> None:
        """Take a notification. The question about a patch does not say what is in it."""
        match method, params:
            case "item/started", {"item": {"type": "fileChange"} as item}:
                self._patches[params["threadId"], item["id"]] = item["changes"]
            case "item/completed", {"item": {"type": "fileChange"} as item}:
                self._patches.pop((params["threadId"], item["id"]), None)
            case "serverRequest/resolved", {"requestId": key} if key in self._open:
                self._open.pop(key).cancel()

    def answer(self, connection: Connection, request: Record, *, is_stale: bool) -> None:
        method, params = request["method"], request["params"]

        async def response() -> Record:
            try:
                is_accepted = not (is_stale or self._is_closed) and await self._decide(
                    method, params
                )
            except (LookupError, TypeError, ValueError, OSError):  # Unanswered, it would hang.
                is_accepted = self._deny(method, "its question could not be read")
            word = "accept" if is_accepted else "decline"
            result = {"action": word, "content": {}} if method == _MCP else {"decision": word}
            return {"jsonrpc": "2.0", "id": request["id"], "result": result}

        self._open[request["id"]] = connection.answer(response)

    def close(self) -> None:
        """An answer that comes after this must not start anything."""
        self._is_closed = True
        for task in self._open.values():
            task.cancel()

    async def _decide(self, method: str, params: Record) -> bool:
        if method == _COMMAND:
            return await self._decide_command(params)
        if method == _PATCH:
            return await self._decide_patch(self._patches[params["threadId"], params["itemId"]])
        about = dict_at(params, "_meta")
        if about.get("codex_approval_kind") != "mcp_tool_call":
            return False  # A server's own form, which nobody is here to fill in.
        name = f"mcp__{params['serverName']}__{about['tool_name']}"
        request = PermissionRequest(name, dict_at(about, "tool_params"), "other")
        return await is_permitted(self._turn, request) or self._deny(name)

    async def _decide_command(self, params: Record) -> bool:
        turn, line = self._turn, _line_of(params.get("command") or "")
        given = {"command": line, "cwd": params.get("cwd")}
        given |= {"reason": params["reason"]} if params.get("reason") else {}
        if turn.allow != "yolo" and await self._escalates(params):
            # Only a decision that knows of this may allow it, and no list of commands.
            request = PermissionRequest("shell", given | {"outside_sandbox": True}, "execute")
            is_approved = await turn.is_approved(request)
            return is_approved or self._deny("shell", f"outside the sandbox: {line}")
        starts = [*reading_starts(line), *(turn.options.allowed_commands or ())]
        return (
            is_allowed_command(line, starts)
            or await is_permitted(turn, PermissionRequest("shell", given, "execute"))
            or self._deny("shell", line)
        )

    async def _escalates(self, params: Record) -> bool:
        signs = ("reason", "additionalPermissions", "networkApprovalContext")
        if params.get("kind", "command") != "command" or any(
            params.get(sign) is not None for sign in signs
        ):
            return True
        if (thread := params["threadId"]) not in self._calls:
            self._calls[thread] = OpenCalls(codex_home(self._turn.env), thread)
        return await self._calls[thread].escalates(params["itemId"])

    async def _decide_patch(self, changes: list[Record]) -> bool:
        turn = self._turn
        named = (path for c in changes for path in (c["path"], c["kind"].get("move_path")) if path)
        paths = tuple(str(turn.run_dir / path) for path in named)
        if turn.options.on_permission:
            request = PermissionRequest("apply_patch", {"changes": changes}, "edit", paths)
            is_accepted = await is_permitted(turn, request)
        else:  # An accepted patch is written wherever it points, so the sandbox's rule is ours.
            is_accepted = bool(paths) and all(map(self._is_writable, paths))
        return is_accepted or self._deny("apply_patch", ", ".join(paths))

    def _is_writable(self, path: str) -> bool:
        turn, sandbox = self._turn, self.sandbox
        roots = [turn.run_dir, *map(Path, sandbox.get("writableRoots", ()))]
        temporary = {"excludeSlashTmp": "/tmp", "excludeTmpdirEnvVar": turn.env.get("TMPDIR")}
        roots += (Path(p) for key, p in temporary.items() if p and sandbox.get(key) is False)
        is_protected = any(is_inside(path, root / name) for root in roots for name in PROTECTED)
        return not is_protected and any(is_inside(path, root) for root in roots)

    def _deny(self, tool: str, detail: str = "") -> bool:
        self._on_denial(Denial(tool, shorten(detail, 200)))
        return False


def _line_of(command: str) -> str:
    """What the model wrote, without the shell that codex puts around it."""
    match shlex.split(command):
        case [shell, "-c" | "-lc", line] if re.fullmatch(_SHELL, shell):
            return line
    return command
