"""Reading an ACP agent's updates during one prompt."""

from __future__ import annotations

from collections.abc import Iterable

from ...events import Event, Notice, Reasoning, Text, Unknown
from ...protocols.acp.calls import Call, Calls
from ...protocols.json_lines import Record, dict_at
from ...results import Denial
from ..parser import Parser
from ..turn import Turn
from .quirks import AgentQuirks

_BOOKKEEPING = {
    "available_commands_update",
    "config_option_update",
    "current_mode_update",
    "session_info_update",
    "usage_update",
    "user_message_chunk",
}


class AcpParser(Parser):
    def __init__(self, turn: Turn, name: str) -> None:
        super().__init__(turn, name)
        self.quirks, self.calls = AgentQuirks(turn), Calls(self.label)
        self.shows_thoughts, self.labels_by_kind = True, False
        self._message_id: object = None

    def label(self, call: Call) -> str:
        """A call's name in events."""
        return call.kind if self.labels_by_kind else call.name or call.kind

    def deny(self, call: Call, detail: str) -> None:
        if not call.is_denied:
            call.is_denied = True
            self.report.denials.append(Denial(self.label(call), detail))

    def translate(self, record: Record) -> Iterable[Event]:
        for amended in self.quirks.amended(record["params"]["update"]):
            yield from self._update(amended, record)
        self.quirks.review(self.report)

    def _update(self, update: Record, record: Record) -> Iterable[Event]:
        match update["sessionUpdate"], dict_at(update, "content").get("text"):
            case "agent_message_chunk", str(text):
                if self.quirks.has_message_ids and update.get("messageId") != self._message_id:
                    self._message_id, self.report.message = update.get("messageId"), None
                self.report.extend_message(text)
                yield Text(text)
            case "agent_thought_chunk", str(text):
                yield from [Reasoning(text)] * self.shows_thoughts
            case "tool_call", _:
                self.report.message = None
                yield from self.call_events(update)
                yield from self._usage_so_far()
            case "tool_call_update", _:
                yield from self.call_events(update)
            case "notice", _:
                yield Notice(update["title"])
            case kind, _ if kind not in _BOOKKEEPING:
                yield Unknown(record)

    def call_events(self, update: Record) -> Iterable[Event]:
        self.report.called_a_tool |= update["sessionUpdate"] == "tool_call"
        call = self.calls.updated(update)
        if isinstance(denial := update.get("denial"), Denial):
            self.deny(call, denial.detail)
        return self.calls.events(call)

    def _usage_so_far(self) -> Iterable[Event]:
        """So that a budget can stop a long turn."""
        if (charges := self.quirks.charges()) != self.report.charges:
            yield self.record_usage(*charges)
