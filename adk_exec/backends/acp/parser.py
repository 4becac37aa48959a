"""Reading an ACP agent's updates during one prompt, and what it used."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable

from ...events import Event, Notice, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...protocols.acp.calls import Call, updated
from ...protocols.json_lines import Record, dict_at
from ...results import Denial
from ...usage import Charge, Tokens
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
        self.quirks = AgentQuirks(turn)
        self.open_calls: dict[str, Call] = {}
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
                if text:  # An empty chunk only carries `_meta`, and is no answer.
                    self.report.extend_message(text)
                    yield Text(text)
            case "agent_thought_chunk", str(text):
                yield from [Reasoning(text)] * self.shows_thoughts
            case "tool_call", _:
                self.report.message = None
                yield from self.call_events(update)
                if (charges := self.quirks.charges()) != self.report.charges:
                    yield self.record_usage(*charges)  # So that a budget can stop a long turn.
            case "tool_call_update", _:
                yield from self.call_events(update)
            case "notice", _:
                words = ": ".join(filter(None, [update["title"], update.get("description")]))
                is_grave = update.get("severity") in ("warning", "error")
                yield Notice(words, "warning" if is_grave else "info")
            case kind, _ if kind not in _BOOKKEEPING:
                yield Unknown(record)

    def call_events(self, update: Record) -> Iterable[Event]:
        self.report.called_a_tool |= update["sessionUpdate"] == "tool_call"
        call = updated(self.open_calls, update)
        if isinstance(denial := update.get("denial"), Denial):
            self.deny(call, denial.detail)
        return self.progress(call)

    def progress(self, call: Call, *, is_asking: bool = False) -> Iterable[Event]:
        status = call.fields.get("status", "pending")
        # The input of a pending call may still be on its way.
        if not call.is_announced and (is_asking or status != "pending"):
            call.is_announced = True
            yield ToolCall(call.id, self.label(call), call.input)
        if status in ("completed", "failed"):
            self.open_calls.pop(call.id, None)
            yield ToolResult(call.id, call.output, status == "failed")


class UsageTracker:
    """An agent counts tokens by the turn, but cost by the session."""

    def __init__(self, turn: Turn) -> None:
        # The scratch folder outlives a process, so a repair finds where the last attempt stopped.
        # A shared one is not this session's alone.
        self._memory = None if turn.is_shared else turn.scratch / "acp-cost.json"
        self.before: float | None = None if turn.session_id else 0.0
        self._latest: float | None = None
        if self._memory and turn.session_id:
            with contextlib.suppress(FileNotFoundError):
                self.before = json.loads(self._memory.read_text()).get(turn.session_id)

    @property
    def total(self) -> float | None:
        return self.before if self._latest is None else self._latest

    def note(self, update: Record, *, is_history: bool) -> None:
        match update.get("cost"):
            case {"amount": int(total) | float(total), "currency": "USD"} if 0 <= total < 1e15:
                if is_history:
                    self.before = total
                else:
                    self._latest = total

    def charges(self, response: Record, session_id: str, model: str | None) -> list[Charge]:
        cost = None
        if self._latest is not None:
            if self._memory:
                self._memory.write_text(json.dumps({session_id: self._latest}))
            if self.before is not None and self._latest >= self.before:
                cost = round(self._latest - self.before, 10)
        usage = dict_at(response, "usage")
        if not usage and not cost:
            return []
        provider, _, name = model.partition("/") if model and "/" in model else ("", "", model)
        return [Charge(tokens_of(usage), name, provider or None, cost)]


def tokens_of(usage: Record) -> Tokens:
    names = ("input", "cachedRead", "cachedWrite", "output", "thought", "total")
    counts = (usage.get(f"{name}Tokens") for name in names)
    given, read, written, said, thought, total = (n if isinstance(n, int) else 0 for n in counts)
    if 0 < total < given + read + written + said:  # Its input includes what was cached.
        given = max(0, given - read - written)
    return Tokens(given, read, written, said + thought, thought)
