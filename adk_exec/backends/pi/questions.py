"""Answering the dialogs of pi's extensions. Ours asks whether a tool call may run."""

from __future__ import annotations

import asyncio
import json

from ...errors import shorten
from ...host import PermissionRequest
from ...protocols.connection import Connection
from ...protocols.json_lines import Record, dict_at
from ...results import Denial
from .. import approvals
from ..config_files import parse_object
from ..turn import Report, Turn
from . import mcp
from .permissions import ALLOWED, QUESTION

_KINDS = {"bash": "execute", "write": "edit", "edit": "edit"}
"""Not powershell, whose lines `allowed_commands` would read by the wrong shell's rules."""


class Questions:
    """An instance serves one turn."""

    def __init__(self, turn: Turn, report: Report) -> None:
        self._turn, self._report = turn, report
        self._answering: dict[str, asyncio.Task[None]] = {}
        self._is_closed = False

    def take(self, dialog: Record, connection: Connection, *, is_in_turn: bool) -> None:
        key, call = dialog["id"], parse_object(str(dialog.get("placeholder")))
        if dialog.get("title") == QUESTION and call and is_in_turn and not self._is_closed:
            self._answering[key] = connection.answer(lambda: self._decide(key, call))
        else:  # It would wait for ever. Print mode cancels it too.
            connection.send_record(_response(key, cancelled=True))

    def close(self, connection: Connection) -> None:
        """Cancel the open questions, and any that follow. Their calls do not run."""
        self._is_closed = True
        while self._answering:
            key, task = self._answering.popitem()
            if task.cancel():
                connection.send_record(_response(key, cancelled=True))

    def abandon(self) -> None:
        """For a process that is about to be ended: any answer would start a model request."""
        while self._answering:
            self._answering.popitem()[1].cancel()

    async def _decide(self, key: str, call: Record) -> Record:
        tool, given = str(call.get("tool")), dict_at(call, "input")
        paths = tuple(call.get("paths") or ())
        request = PermissionRequest(tool, given, _KINDS.get(tool, "other"), paths)
        if mcp.is_lent(self._turn, tool) or await approvals.is_permitted(self._turn, request):
            return _response(key, value=ALLOWED)
        detail = paths[0] if paths else given.get("command") or json.dumps(given, default=repr)
        self._report.denials.append(Denial(tool, shorten(str(detail), 120)))
        return _response(key, cancelled=True)


def _response(key: str, **fields: object) -> Record:
    return {"type": "extension_ui_response", "id": key, **fields}
