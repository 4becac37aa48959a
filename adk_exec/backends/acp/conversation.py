"""One turn in the protocol, on a process that may be kept for more."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
from collections.abc import Iterable

from ...events import Event, Notice, Reasoning, Text, Unknown
from ...results import Denial
from ...usage import Charge
from ..base import Backend, Channel, Record
from ..turn import Turn
from . import permissions
from .calls import Call, Calls
from .faults import Fault, Gone, stop_failure
from .manners import Manners
from .meter import Meter
from .session import Session
from .shapes import part

_BOOKKEEPING = {
    "available_commands_update",
    "config_option_update",
    "current_mode_update",
    "session_info_update",
    "usage_update",
    "user_message_chunk",
}


class Conversation(Backend):
    """Unless told otherwise it acts like a headless CLI, whose questions nobody answers."""

    shows_thoughts = True
    _channel: Channel
    _session: Session

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.manners, self.calls = Manners(turn), Calls(self.label)
        self._meter = Meter(turn)
        self._for_link: Record | None = None
        self._message_id: object = None
        self._has_prompted = self._is_over = False

    async def configure(self, session: Session) -> None:
        """Set up a session that has just been opened."""

    def blocks(self) -> list[Record]:
        return self.manners.text(self.prompt())

    def label(self, call: Call) -> str:
        """A call's name in events."""
        return call.name or call.kind

    async def is_allowed(self, call: Call) -> bool:
        return self.turn.allow == "yolo"

    def denial(self, call: Call) -> Denial:
        return Denial(self.label(call), str(call.input.get("filePath", "")))

    def standard_input(self) -> str:
        return ""  # The prompt can be sent only once the agent has named its session.

    async def converse(self, channel: Channel) -> None:
        self._channel = channel
        try:
            async with contextlib.AsyncExitStack() as cold:
                await self._connect(channel.cleanup if self.turn.is_warm else cold)
                await self._open()
                await self._take_turn()
        except Fault as fault:  # With no session ready, the process is of no more use.
            self.report.abandon(fault.read_with(self.manners.error_patterns))
        except Gone:
            pass  # Its exit code and its last words tell why.
        finally:
            self._is_over = True
            if not self.turn.is_warm:
                channel.end_input()
            if not self.report.ended:  # What it said so far was progress, however it looks.
                self.report.message = None

    async def _connect(self, life: contextlib.AsyncExitStack) -> None:
        memory = self._channel.memory
        if self._channel.is_new:
            # The SDK takes over a second to import: do that off the loop, while the agent starts.
            await asyncio.to_thread(importlib.import_module, ".link", __package__)
            from .link import Link

            memory["session"] = Session(Link(self._channel.send_record, self))
            life.push_async_callback(memory["session"].close)
        self._session = memory["session"]
        self._session.link.client = self

    async def _open(self) -> None:
        session, turn = self._session, self.turn
        is_open = session.id == turn.session_id
        if not is_open:
            await session.open(turn.run_dir, turn.session_id, self.manners.servers())
        await self._channel.emit(self.started(session.id))
        if not is_open:
            await self.configure(session)

    async def _take_turn(self) -> None:
        session, report = self._session, self.report
        self._meter.continue_from(session.cost)
        self.manners.begin(session.id)
        response: Record = {}
        self._has_prompted, failure = True, None
        try:
            response = await session.prompt(self.blocks())
            failure = stop_failure(str(response.get("stopReason")))
        except Fault as fault:
            failure = fault.read_with(self.manners.error_patterns)
        finally:  # A turn that is cut short has cost something too.
            report.charges = self._charges(response)
        for update in self.manners.unsent():
            for event in self._call_events(update):
                await self._channel.emit(event)
        report.ended = True
        if failure := self.manners.failure(failure):
            report.fail(failure)
        self.manners.conclude(report)
        if report.charges:
            await self._channel.emit(self.used(*report.charges))

    def _charges(self, response: Record) -> list[Charge]:
        session = self._session
        model = session.model.current if session.model else None
        told, recorded = self._meter.charges(response, session.id, model), self.manners.charges()
        session.cost = self._meter.total
        return max(recorded, told, key=lambda charges: (_tokens(charges), len(charges)))

    async def receive(self) -> Record | None:
        while self._for_link is None:
            if self.report.abandoned or (line := await self.next_line(self._channel)) is None:
                return None
            if self._is_over:  # The session is closing, and nobody is listening.
                self.read(line)
            else:
                await self.take(line, self._channel)
        message, self._for_link = self._for_link, None
        return message

    async def permit(self, request: Record) -> Record:
        withdrawn = {"outcome": {"outcome": "cancelled"}}
        if not self._session.is_prompting:
            return withdrawn
        call = self.calls.updated(part(request, "toolCall"), is_asking=True)
        # Never "always": an agent may store that, and the next run may allow less.
        granted = permissions.option(request, "allow_once")
        if granted and await self.is_allowed(call):
            # A person may have answered too late.
            return granted if self._session.is_prompting and not self._is_over else withdrawn
        self._deny(call, self.denial(call))
        return permissions.option(request, "reject_once") or withdrawn

    def _deny(self, call: Call, denial: Denial) -> None:
        if not call.is_denied:
            call.is_denied = True
            self.report.denials.append(denial)

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"id": _, "method": "session/request_permission"}:
                self._for_link = record
                if self._session.is_prompting:
                    call = self.calls.updated(part(record, "params", "toolCall"), is_asking=True)
                    yield from self.calls.events(call, is_asking=True)
            case {"id": _, "method": str()} | {"id": _, "result": _} | {"id": _, "error": _}:
                self._for_link = record
            case {"method": "session/update", "params": {"update": dict(update)} as params}:
                is_ours = params.get("sessionId") == (self._session.id or self.turn.session_id)
                if is_ours and update.get("sessionUpdate") == "usage_update":
                    self._meter.note(update, is_history=not self._has_prompted)
                if self._session.is_prompting and is_ours:
                    for amended in self.manners.amended(update):
                        yield from self._update(amended, record)
                    self.manners.review(self.report)
                elif self._session.is_prompting:
                    yield Unknown(record)
            case _:
                yield Unknown(record)

    def _update(self, update: Record, record: Record) -> Iterable[Event]:
        match update["sessionUpdate"], part(update, "content").get("text"):
            case "agent_message_chunk", str(text):
                if self.manners.marks_messages and update.get("messageId") != self._message_id:
                    self._message_id, self.report.message = update.get("messageId"), None
                self.report.extend_message(text)
                yield Text(text)
            case "agent_thought_chunk", str(text):
                yield from [Reasoning(text)] * self.shows_thoughts
            case "tool_call", _:
                self.report.message = None
                yield from self._call_events(update)
                yield from self._usage_so_far()
            case "tool_call_update", _:
                yield from self._call_events(update)
            case "notice", _:
                yield Notice(update["title"])
            case kind, _ if kind not in _BOOKKEEPING:
                yield Unknown(record)

    def _call_events(self, update: Record) -> Iterable[Event]:
        self.report.worked |= update["sessionUpdate"] == "tool_call"
        call = self.calls.updated(update)
        if isinstance(denial := update.get("denial"), Denial):
            self._deny(call, Denial(self.label(call), denial.detail))
        return self.calls.events(call)

    def _usage_so_far(self) -> Iterable[Event]:
        """So that a budget can stop a long turn."""
        if (charges := self.manners.charges()) != self.report.charges:
            yield self.used(*charges)


def _tokens(charges: list[Charge]) -> int:
    return sum(charge.tokens.total for charge in charges)
