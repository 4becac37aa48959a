"""One turn in the Agent Client Protocol, on a process that may be kept for more."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, ClassVar

from ...events import Event, Notice, Unknown
from ...protocols import jsonrpc
from ...protocols.acp.calls import Call, updated
from ...protocols.acp.session import Session, SessionError
from ...protocols.connection import Connection
from ...protocols.json_lines import Record, dict_at
from ...protocols.jsonrpc import RpcError
from ...usage import Charge
from ..base import Backend
from ..turn import Turn
from . import permissions
from .errors import failure_of, stop_failure
from .parser import AcpParser, UsageTracker
from .quirks import AgentQuirks

_WITHDRAWN = {"outcome": {"outcome": "cancelled"}}

Decision = Callable[[Call], Coroutine[Any, Any, bool]]


class AcpBackend(Backend):
    """Unless told otherwise it acts like a headless CLI, whose questions nobody answers."""

    parser_type = AcpParser
    is_live = True
    quirks_type: ClassVar[type[AgentQuirks]] = AgentQuirks
    shows_thoughts: ClassVar[bool] = True
    parser: AcpParser
    connection: Connection
    _session: Session

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.parser.quirks, self.parser.shows_thoughts = self.quirks_type(turn), self.shows_thoughts
        self._usage = UsageTracker(turn)
        self._has_prompted = self._has_refused = self._is_over = self._is_cancelled = False
        self._questions: set[asyncio.Task[bool]] = set()

    @staticmethod
    def conversation_of(record: Record) -> object:
        return dict_at(record, "params" if "method" in record else "result").get("sessionId")

    async def configure(self, session: Session) -> None:
        """Set up a session that has just been opened."""

    async def before_prompt(self, session: Session) -> None:
        """The last checks, in every turn. Raises SessionError."""
        if self.turn.images and not session.takes("image"):
            words = "the agent takes no image in a prompt, so it gets only the image's path"
            await self.connection.emit(Notice(words, "warning"))

    def blocks(self) -> list[Record]:
        blocks = self.parser.quirks.text(self.prompt())
        if self._session.takes("image"):
            images = self.turn.images
            blocks += [
                {"type": "image", "mimeType": i.media_type, "data": i.base64()} for i in images
            ]
        return blocks

    async def is_allowed(self, call: Call) -> bool:
        return self.turn.allow == "yolo"

    def denial_detail(self, call: Call) -> str:
        return ""

    def standard_input(self) -> str:
        return ""  # The prompt can be sent only once the agent has named its session.

    async def run_turn(self, connection: Connection) -> None:
        turn, quirks = self.turn, self.parser.quirks
        if connection.is_new:
            connection.memory["session"] = new = Session(connection, quirks.extensions)
            connection.cleanup.callback(connection.end_input)
            connection.cleanup.push_async_callback(new.release if turn.is_shared else new.close)
        self._session = session = connection.memory["session"]
        try:
            if not (is_open := session.id == turn.session_id):
                if turn.is_shared and turn.session_id:  # Its updates would not be routed to us.
                    raise SessionError("a shared process cannot load a session")
                equipment = quirks.servers(), quirks.session_settings()
                await session.open(self.working_directory, turn.session_id, *equipment)
            await connection.emit(self.started(session.id))
            if not is_open:
                await self.configure(session)
            await self.before_prompt(session)
            await self._prompt(session, quirks)
        except RpcError as error:  # With no session ready, the process is of no more use.
            self.report.abandon(failure_of(error, quirks.error_patterns))
        finally:
            self._is_over = True

    async def _prompt(self, session: Session, quirks: AgentQuirks) -> None:
        report = self.report
        if session.cost is not None:  # After the last turn on this process.
            self._usage.before = session.cost
        quirks.begin(session.id)
        response: Record = {}
        self._has_prompted = True
        self.prompt_taken.set()
        try:
            response = await session.prompt(self.blocks())
            failure = stop_failure(reason := str(response.get("stopReason")))
            if reason == "cancelled" and self._has_refused and not self._is_cancelled:
                # Our refusal ended the turn. With no answer, that is a permission error.
                failure = report.message = None
        except RpcError as error:
            failure = quirks.prompt_failure(error)
        finally:  # A turn that is cut short has cost something too.
            model = session.model.current if session.model else None
            told = self._usage.charges(response if quirks.has_turn_usage else {}, session.id, model)
            if self._is_cancelled:  # An agent may give zeros for what it does not know.
                told = [charge for charge in told if charge.tokens.total or charge.reported_cost]
            session.cost = self._usage.total
            report.charges = max(quirks.charges(), told, key=_completeness)
        for update in quirks.unreported_calls():
            for event in self.parser.call_events(update):
                await self.connection.emit(event)
        report.end()
        quirks.finish(report, failure)
        if report.charges:
            await self.connection.emit(self.record_usage(*report.charges))

    async def interrupt(self) -> None:
        self._is_cancelled = True
        self._session.cancel()
        for question in self._questions:
            question.cancel()

    async def _decide(self, call: Call, decide: Decision | None = None) -> bool | None:
        """None if the turn is interrupted first. The protocol wants each question answered."""
        if self._is_cancelled:
            return None
        self._questions.add(question := asyncio.create_task((decide or self.is_allowed)(call)))
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
        return None if question.cancelled() or self._is_cancelled else question.result()

    async def _permit(
        self, call: Call | None, request: Record, decide: Decision | None = None
    ) -> Record:
        # Never "always": an agent may store that, and the next run may allow less.
        granted = permissions.option(request, "allow_once")
        if (verdict := await self._decide(call, decide) if call and granted else False) is None:
            return _WITHDRAWN
        if verdict and granted:
            # A person may have answered too late.
            return granted if self._session.is_prompting and not self._is_over else _WITHDRAWN
        if call:
            self.parser.deny(call, self.denial_detail(call))
            # The agent may stop here, and what it has said so far was progress.
            self._has_refused, self.report.message = True, None
        return (call and permissions.option(request, "reject_once")) or _WITHDRAWN

    def translate(self, record: Record) -> Iterable[Event]:
        session, calls = self._session, self.parser.open_calls
        match record:
            case {"id": _, "method": "session/request_permission"}:
                request, asked = dict_at(record, "params"), dict_at(record, "params", "toolCall")
                call = updated(calls, asked, is_asking=True) if session.is_prompting else None
                jsonrpc.serve(self.connection, record, lambda: self._permit(call, request))
                yield from self.parser.progress(call, is_asking=True) if call else ()
            case {"id": _, "method": str()}:
                jsonrpc.refuse(self.connection, record)  # We lend no files and no terminal.
            case {"id": _, "result": _} | {"id": _, "error": _}:
                pass
            case {"method": "session/update", "params": {"update": dict(update)} as params}:
                is_ours = params.get("sessionId") == (session.id or self.turn.session_id)
                if is_ours and update.get("sessionUpdate") == "usage_update":
                    self._usage.note(update, is_history=not self._has_prompted)
                if session.is_prompting:
                    yield from super().translate(record) if is_ours else [Unknown(record)]
            case {"method": str(method)} if method.startswith(self.parser.quirks.own_methods):
                if session.is_prompting:
                    self.parser.quirks.note(dict_at(record, "params"))
            case _:
                yield Unknown(record)


def _completeness(charges: list[Charge]) -> tuple[int, int]:
    return sum(charge.tokens.total for charge in charges), len(charges)
