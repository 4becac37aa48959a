"""Whether the model asked to run a command outside the sandbox.

Codex's question says so only if the model gave a reason, so the transcript is read for its call.
"""

from __future__ import annotations

import asyncio
import re
from pathlib import Path

from ...files import GrowingFile
from ...protocols.json_lines import Record, decode, dict_at, text_of
from .transcript import files_of

_ESCALATES = r"require_escalated|sandbox_permissions(?!\W+(use_default|null))"
_HEAD_BYTES = 300
_POLLS, _POLL_SECONDS = 40, 0.05


class OpenCalls:
    """The calls of one thread that can still start a command."""

    def __init__(self, home: Path, thread: str) -> None:
        self._file = next((GrowingFile(path) for path in files_of(home, thread)[-1:]), None)
        self._direct: dict[str, bool] = {}
        self._scripts: dict[str, bool] = {}
        """Each is true if it may escalate."""

    async def escalates(self, item_id: str) -> bool:
        if self._file is None:  # It is on another machine.
            return False
        for _ in range(_POLLS):  # The transcript may lag.
            for line in self._file.new_lines():
                if re.search(rb'_call(_output)?"|"task_started"', line[:_HEAD_BYTES]):
                    self._note(dict_at(decode(line.decode(errors="replace")), "payload"))
            if item_id in self._direct:
                return self._direct[item_id]
            if self._scripts:  # Nothing tells which of them a command comes from.
                return any(self._scripts.values())
            await asyncio.sleep(_POLL_SECONDS)
        return True

    def _note(self, payload: Record) -> None:
        match payload:
            case {"type": "task_started"}:
                self._direct.clear()
                self._scripts.clear()
            case {"type": "function_call", "call_id": call, "arguments": str(arguments)}:
                given = decode(arguments) or {}
                self._direct[call] = given.get("sandbox_permissions") not in (None, "use_default")
            case {
                "type": "custom_tool_call",
                "name": "exec",
                "call_id": call,
                "input": str(source),
            }:
                self._scripts[call] = bool(re.search(_ESCALATES, source))
            case {"type": "custom_tool_call_output", "call_id": call, "output": output}:
                if re.match("Script (completed|failed)", text_of(output)):
                    self._scripts.pop(call, None)
