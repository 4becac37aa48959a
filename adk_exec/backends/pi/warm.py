"""Turns on a kept `pi --mode rpc`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from ...errors import CrashError
from ...events import Event, Notice
from ...options import Options
from ...process import Command
from ...protocols.connection import Connection
from ...protocols.json_lines import Record, dict_at, text_of
from ..arguments import Arguments
from ..turn import Failure, Steer, Turn
from . import equipment, errors, pooling
from .oneshot import Pi
from .permissions import QUESTION, needs_guard
from .questions import Questions
from .steering import Steering

_POLL_SECONDS = 0.05
_COMMAND_SECONDS = 1.0
"""How long an extension that took the prompt has to send one of its own."""
_DIALOGS = ("select", "confirm", "input", "editor")


def _their_flags(options: Options) -> Arguments:
    return Arguments(options.cmd or ("pi",), options.extra_args or ())


class WarmPi(Pi):
    connection: Connection
    is_live = True

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._questions, self._steering = Questions(turn, self.report), Steering()
        self._offering = asyncio.Lock()
        self._is_guarded = False
        # Not in `can_be_pooled`, as it depends on the run directory.
        self._may_keep_state = pooling.may_load_own_extensions(self.arguments(), turn)
        if self._may_keep_state:
            self.most_conversations = 1  # type: ignore[misc]

    @classmethod
    def warm_obstacle(cls, options: Options) -> str | None:
        theirs = _their_flags(options)
        given = (flag for flag in ("--mode", "--print", "-p") if theirs.given(flag) is not None)
        return next((f"its own {flag} flag rules out RPC mode" for flag in given), None)

    @classmethod
    def can_be_pooled(cls, options: Options) -> bool:
        return pooling.flags_allow_it(_their_flags(options))

    @classmethod
    def has_shell(cls, options: Options) -> bool:
        return pooling.may_run_commands(_their_flags(options), options)

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.add("--mode", "rpc")
        self.configure(arguments)
        return Command(arguments.ending_with(), env=equipment.unset_variables(self.turn))

    async def run_turn(self, connection: Connection) -> None:
        self.has_turn_begun = False
        is_reused = not connection.is_new and self.turn.session_id is None
        if is_reused and (fault := await self._start_session()):
            self.report.abandon(Failure(CrashError, fault))
            return
        # Its answer also marks the end of whatever the process printed between turns.
        state = dict_at(await self._ask("get_state"), "data")
        last, first = (
            connection.memory.get("last", {}),
            connection.memory.setdefault("first", state),
        )
        connection.memory["last"] = state
        if is_reused and (fault := pooling.why_not_fresh(state, last, first)):
            self.report.abandon(Failure(CrashError, fault))
            return
        self.has_turn_begun = True
        self.report.start()
        if not isinstance(session := state.get("sessionId"), str):
            self.report.abandon(Failure(CrashError, "it did not name its session"))
            return
        # An extension that cannot be loaded ends pi only as it starts, and not in a later session.
        if (connection.is_new or is_reused) and needs_guard(self.turn) and not self._is_guarded:
            self.report.abandon(Failure(CrashError, "it did not load the extension that limits it"))
            return
        await connection.emit(self.started(session))
        if self.turn.images and "image" not in dict_at(state, "model").get("input", ()):
            await connection.emit(Notice(equipment.NO_IMAGES, "warning"))
        images = [
            {"type": "image", "mimeType": image.media_type, "data": image.base64()}
            for image in self.turn.images
        ]
        attached = {"images": images} if images else {}
        try:
            accepted = await self._ask("prompt", message=self.prompt(), **attached)
            if not accepted.get("success"):
                self.report.fail(errors.from_words(str(accepted.get("error"))))
                return
            await self._read_until_idle(connection)
        except BaseException:
            self._questions.abandon()
            raise
        finally:
            self._questions.close(connection)
        await self._withdraw_steers()

    async def _start_session(self) -> str | None:
        """In place of the last, which pi releases. Gives the reason if it cannot."""
        if self._may_keep_state or self.turn.fork:
            return "this conversation needs a process of its own"
        response = await self._ask("new_session")
        is_done = response.get("success") and dict_at(response, "data").get("cancelled") is False
        return None if is_done else "it did not start a new session"

    async def steer(self, steer: Steer) -> None:
        async with self._offering:
            if self.parser.is_working:
                with self._steering.offering(steer) as message:
                    await self._ask("steer", message=message)

    async def interrupt(self) -> None:
        # All at once, so that no answer and no steer gets in between.
        self._clear_queue()
        aborted = self._send("abort")
        self._questions.close(self.connection)
        await aborted()

    async def _withdraw_steers(self) -> None:
        """pi would add one that came too late to the next prompt, which holds it already."""
        async with self._offering:
            if self._steering.is_waiting:
                self._clear_queue()
                state = dict_at(await self._ask("get_state"), "data")
                # The older pi forgets it only as its process ends.
                self.report.ends_process |= state.get("pendingMessageCount") != 0

    def _clear_queue(self) -> None:
        """It has no id, as the older pi leaves that out when it refuses a command."""
        self.connection.send_record({"type": "clear_queue"})

    async def _read_until_idle(self, connection: Connection) -> None:
        parser, idle_for = self.parser, 0.0
        while await connection.read_until(lambda: not parser.is_working):
            # Only its state tells that no compaction, retry or hook is to follow.
            state = dict_at(await self._ask("get_state"), "data")
            if parser.is_working:
                continue
            if state.get("isStreaming") or state.get("isCompacting"):
                idle_for = 0
            elif self.report.has_ended:
                return
            elif parser.has_lifecycle:
                parser.judge()
                return
            elif (idle_for := idle_for + _POLL_SECONDS) > _COMMAND_SECONDS:
                parser.handled_locally()
                return
            await self._read_until_change(connection)

    async def _read_until_change(self, connection: Connection) -> None:
        """For a moment only, as not every change of its state comes with an event."""
        parser, report, before = self.parser, self.report, self.report.outcome
        await connection.read_until(
            lambda: parser.is_working or report.outcome is not before, _POLL_SECONDS
        )

    async def _ask(self, kind: str, **fields: object) -> Record:
        return await self._send(kind, **fields)()

    def _send(self, kind: str, **fields: object) -> Callable[[], Awaitable[Record]]:
        key = f"adk-exec-{next(self.connection.request_ids)}"
        return self.connection.send_request({"type": kind, "id": key, **fields})

    def parse_line(self, line: bytes) -> list[Event]:
        events = super().parse_line(line)
        return events if self.has_turn_begun else []

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"type": "extension_ui_request", "method": kind} if kind in _DIALOGS:
                self._questions.take(record, self.connection, is_in_turn=self.has_turn_begun)
                if record.get("title") == QUESTION:
                    return ()
            case {"type": "extension_ui_request", "statusKey": key} if key == QUESTION:
                self._is_guarded = True
            case {"type": "response", "command": "clear_queue"}:
                return ()
            case {"type": "agent_start"} if self.has_turn_begun:
                self.prompt_taken.set()
            case {"type": "queue_update", "steering": list(queue)}:
                self._steering.note_queue(queue)
            case {"type": "message_end", "message": {"role": "user", "content": content}}:
                self._steering.note_message(text_of(content))
        return super().translate(record) if self.has_turn_begun else ()
