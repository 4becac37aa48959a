"""Turns on a kept `pi --mode rpc`."""

from __future__ import annotations

import contextlib
import json
import uuid

from ...errors import AuthError, CrashError
from ...process import Command
from ..base import Channel, Record
from ..failures import provider_failure
from ..turn import Failure
from .cli import NO_KEY, Pi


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
            words = str(accepted.get("error"))
            is_auth = any(sign in words for sign in NO_KEY)
            self.report.fail(Failure(AuthError, words) if is_auth else provider_failure(words))
            return
        while not self.report.abandoned:
            # The older pi says that it will retry only after saying that it has ended.
            if self.report.ended and await self._has_settled(channel):
                return
            if (line := await self.next_line(channel)) is None:
                break
            await self.take(line, channel)
        self.report.message = None

    async def _has_settled(self, channel: Channel) -> bool:
        match await self._ask(channel, "get_state"):
            case {"data": {"isCompacting": True}}:
                return False
        return self.report.ended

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
