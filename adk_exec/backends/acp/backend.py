"""One turn of an ACP agent."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...errors import CrashError, shorten
from ...events import Event, Notice, Reasoning, Text, Unknown
from ...options import Options
from ...process import Command
from ...results import Denial
from ..base import Backend, Capabilities, Channel, Installation, Record
from ..turn import Failure, Turn
from . import permissions, prompts, selection
from .calls import Calls
from .faults import Fault, Gone
from .meter import Meter
from .registry import Registry
from .session import Session
from .shapes import part

_STOPS = {
    "max_tokens": "the model's reply was cut off",
    "max_turn_requests": "the agent reached its limit of model requests",
    "refusal": "the agent refused to go on",
    "cancelled": "the agent cancelled the turn",
}
_BOOKKEEPING = {
    "available_commands_update",
    "config_option_update",
    "current_mode_update",
    "session_info_update",
    "user_message_chunk",
}
_MODE_NEWS = re.compile(r"\[MODE_UPDATE\] \w+")  # gemini sends this as if the model had said it.


class Acp(Backend):
    name = "acp"
    installation = Installation("", "")
    capabilities = Capabilities(
        options=frozenset(
            {"model", "acp_command", "acp_agent", "acp_registry", "acp_registry_file"}
        )
    )

    _channel: Channel
    _session: Session

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._chosen = selection.selected(self.options, turn.env)
        self._registry = Registry(self._chosen, turn)
        self._calls, self._meter = Calls(), Meter(turn)
        self._for_link: Record | None = None
        self._has_prompted = False

    @classmethod
    def defaults(cls, env: Mapping[str, str]) -> dict[str, Any]:
        return selection.from_variables(env)

    @classmethod
    def program(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        return options.cmd or options.acp_command or ("",)

    async def prepare(self) -> None:
        """Fetch the registry, so that `command` need not block on it."""
        if self._chosen.acp_agent:
            await self._registry.fetch()

    def command(self) -> Command:
        start = Command(self._chosen.acp_command or ())
        if self._chosen.acp_agent:
            start = self._registry.command(self._chosen.acp_agent)
        env = {name: value for name, value in start.env.items() if name not in self.turn.env}
        env |= permissions.variables_that_make_it_ask(start.argv, self.turn)
        return Command([*start.argv, *(self.options.extra_args or ())], env)

    def standard_input(self) -> str:
        return ""  # The prompt can be sent only once the agent has named its session.

    async def converse(self, channel: Channel) -> None:
        self._registry.keep()
        # The SDK takes over a second to import: do that off the loop, while the agent starts.
        await asyncio.to_thread(importlib.import_module, ".link", __package__)
        from .link import Link

        self._channel = channel
        try:
            async with contextlib.aclosing(Link(channel.send_record, self)) as link:
                self._session = session = Session(link)
                await session.open(self.turn.run_dir, self.turn.session_id)
                await self.take_turn(session, channel)
                await session.close()
        except Fault as fault:
            self.report.fail(fault.failure)
        except Gone:
            pass  # Its exit code and its last words tell why.
        finally:
            channel.end_input()
            if not self.report.ended:  # What it said so far was progress, however it looks.
                self.report.message = None

    async def take_turn(self, session: Session, channel: Channel) -> None:
        """Run this instance's turn on an open session, which may have served others."""
        self._session, self._channel, session.link.client = session, channel, self
        await channel.emit(self.started(session.id))
        if self.options.model:
            await session.choose_model(self.options.model)
        if session.mode and (mode := permissions.fitting_mode(session.mode, self.turn)):
            await session.choose(session.mode, mode)
        response: Record = {}
        self._has_prompted = True
        try:
            response = await session.prompt(prompts.blocks(self.turn, session.abilities))
        finally:  # A turn that fails has cost something too.
            model = session.model.current if session.model else None
            self.report.charges = self._meter.charges(response, session.id, model)
        self.report.ended = True
        if (reason := str(response.get("stopReason"))) != "end_turn":
            meaning = _STOPS.get(reason, "the turn stopped early")
            self.report.fail(Failure(CrashError, f"{meaning} (stop reason: {reason})"))
        if self.report.charges:
            await channel.emit(self.used(*self.report.charges))

    async def receive(self) -> Record | None:
        while self._for_link is None:
            if self.report.abandoned or (line := await self.next_line(self._channel)) is None:
                return None
            await self.take(line, self._channel)
        message, self._for_link = self._for_link, None
        return message

    async def permit(self, request: Record) -> Record:
        withdrawn = {"outcome": {"outcome": "cancelled"}}
        if not self._session.is_prompting:
            return withdrawn
        call = self._calls.updated(part(request, "toolCall"))
        # Never "always": an agent may store that, and the next run may allow less.
        granted = permissions.option(request, "allow_once")
        if granted and permissions.is_allowed(call, self.turn):
            return granted
        self.report.denials.append(Denial(call.kind, shorten(call.title, 200)))
        return permissions.option(request, "reject_once") or withdrawn

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"id": _, "method": "session/request_permission"}:
                self._for_link = record
                if self._session.is_prompting:
                    yield from self._calls.events(record["params"]["toolCall"], is_asking=True)
            case {"id": _, "method": str()} | {"id": _, "result": _} | {"id": _, "error": _}:
                self._for_link = record
            case {"method": "session/update", "params": {"update": dict(update)} as params}:
                is_ours = params.get("sessionId") == (self._session.id or self.turn.session_id)
                if is_ours and update.get("sessionUpdate") == "usage_update":
                    self._meter.note(update, is_history=not self._has_prompted)
                elif self._session.is_prompting:
                    yield from self._update(update, record) if is_ours else [Unknown(record)]
            case _:
                yield Unknown(record)

    def _update(self, update: Record, record: Record) -> Iterable[Event]:
        match update["sessionUpdate"], part(update, "content").get("text"):
            case "agent_message_chunk", str(text) if _MODE_NEWS.fullmatch(text):
                yield Notice(text)
            case "agent_message_chunk", str(text):
                self.report.extend_message(text)
                yield Text(text)
            case "agent_thought_chunk", str(text):
                yield Reasoning(text)
            case "tool_call", _:
                self.report.worked, self.report.message = True, None
                yield from self._calls.events(update)
            case "tool_call_update", _:
                yield from self._calls.events(update)
            case kind, _ if kind not in _BOOKKEEPING:
                yield Unknown(record)

    def conclude(self, exit_code: int | None, stderr: str) -> None:
        if exit_code == 0 and not self.report.began:
            words = f"\nIt said: {stderr.strip()[-1000:]}" if stderr.strip() else ""
            advice = "check that the command starts it in ACP mode"
            self.report.fail(Failure(CrashError, f"the program ended at once; {advice}{words}"))
