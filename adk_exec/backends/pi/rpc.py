"""Turns on a kept `pi --mode rpc`."""

from __future__ import annotations

import asyncio
import contextlib
import json
import uuid

from ...errors import CrashError
from ...process import Command
from ..base import Channel, Record
from ..turn import Failure
from . import errors
from .cli import Pi

_POLL_SECONDS = 0.05
_COMMAND_SECONDS = 1.0
"""How long an extension that took the prompt has to send one of its own."""
_DIALOGS = ("select", "confirm", "input", "editor")


class PiRpc(Pi):
    _has_prompted = False

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.add("--mode", "rpc")
        self.configure(arguments)
        return Command(arguments.ending_with())

    async def converse(self, channel: Channel) -> None:
        # Its answer also marks the end of whatever the process printed between turns.
        if (state := await self._ask(channel, "get_state")) is None:
            return
        match state:
            case {"data": {"sessionId": str(session)}}:
                await channel.emit(self.started(session))
            case _:
                self.report.abandon(Failure(CrashError, "it did not name its session"))
                return
        self._has_prompted = True
        accepted = await self._ask(channel, "prompt", message=self.prompt())
        if accepted and not accepted.get("success"):
            self.report.fail(errors.from_words(str(accepted.get("error"))))
            return
        if not await self._follow_turn(channel):
            self.report.message = None

    async def _follow_turn(self, channel: Channel) -> bool:
        """False if the process ended first."""
        report, idle_for = self.report, 0.0
        while not report.abandoned:
            # The older pi is idle while it waits to retry.
            if self._is_running or self._will_retry:
                if (line := await self.next_line(channel)) is None:
                    return False
                await self.take(line, channel)
                continue
            # Only its state tells that no compaction, retry or hook is to follow.
            if (response := await self._ask(channel, "get_state")) is None:
                return report.ended
            state = response.get("data")
            is_busy = isinstance(state, dict) and (
                state.get("isStreaming") or state.get("isCompacting")
            )
            if self._is_running or self._will_retry:
                continue
            if is_busy:
                idle_for = 0
            elif report.ended:
                break
            elif self._has_lifecycle:
                self._judge()
                break
            elif (idle_for := idle_for + _POLL_SECONDS) > _COMMAND_SECONDS:
                self.handled_locally()
            await asyncio.sleep(_POLL_SECONDS)
        return True

    async def next_line(self, channel: Channel) -> bytes | None:
        """An extension's dialog would wait for ever. In print mode it is cancelled too."""
        line = await super().next_line(channel)
        if line and b'"extension_ui_request"' in line[:40]:
            with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                if (asked := json.loads(line))["method"] in _DIALOGS:
                    answer = {"type": "extension_ui_response", "id": asked["id"], "cancelled": True}
                    channel.send_record(answer)
        return line

    async def _ask(self, channel: Channel, kind: str, **fields: str) -> Record | None:
        """Send a command, and follow the stream up to its response."""
        request = str(uuid.uuid4())
        channel.send_record({"type": kind, "id": request, **fields})
        while (line := await self.next_line(channel)) is not None:
            if request.encode() in line[:200] + line[-200:]:
                self.report.began = True
                with contextlib.suppress(ValueError, TypeError, RecursionError):  # Cut short.
                    return dict(json.loads(line))
            if self._has_prompted:
                await self.take(line, channel)
        return None
