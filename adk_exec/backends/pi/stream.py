"""Reading pi's session events, which its json and rpc modes share."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...errors import CrashError, shorten
from ...events import Event, Notice, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...results import Denial
from ...usage import Charge, Tokens
from ..base import Backend, Record
from ..failures import provider_failure
from ..turn import Failure, Turn
from .permissions import OUTSIDE

_STATUS = re.compile(r"(?:[\w ]+ error \()?(\d{3})\b")
_WITHHELD = re.compile(r"Tool (bash|powershell|edit|write) not found")
_BOOKKEEPING = {
    "entry_appended",
    "message_end",
    "message_start",
    "message_update",
    "queue_update",
    "session_info_changed",
    "thinking_level_changed",
    "tool_execution_update",
    "turn_end",
    "turn_start",
}


class PiStream(Backend):
    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._has_lifecycle = False
        self._is_streaming = False  # Deltas carry the text, which `message_end` repeats.
        self._last: Record = {}

    def translate(self, record: Record) -> Iterable[Event]:
        report = self.report
        match record:
            case {"type": "session", "id": str(session)}:
                yield self.started(session)
            case {"type": "agent_start"}:  # Once more for each retry.
                self._has_lifecycle, self._last = True, {}
                report.ended, report.failure, report.message = False, None, None
            case {"type": "message_update", "assistantMessageEvent": {"delta": str(text)} as part}:
                if kind := {"text_delta": Text, "thinking_delta": Reasoning}.get(part["type"]):
                    self._is_streaming = True
                    yield kind(text)
            case {"type": "message_start", "message": {"role": "assistant"}}:
                self._is_streaming, self._last = False, {}
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                yield from self._message(message)
            case {"type": "tool_execution_start", "toolCallId": str(call), "toolName": str(name)}:
                self._last = {}
                yield ToolCall(call, name, dict(record.get("args") or {}))
            case {"type": "tool_execution_end", "toolCallId": str(call)}:
                yield self._tool_result(call, record)
            case {"type": "agent_end"}:
                self._judge()
                report.ended = not record.get("willRetry")
            # The older pi says that it will go on only after `agent_end`.
            case {"type": "auto_retry_start"} | {"type": "compaction_start", "reason": "overflow"}:
                report.ended = False
                yield Notice(f"pi is retrying after {record.get('errorMessage', 'an overflow')}")
            case {"type": "agent_settled", "aborted": True}:
                report.fail(Failure(CrashError, "its turn was aborted"))
            case {"type": "agent_settled" | "auto_retry_end" | "compaction_end"}:
                if report.failure and not (record.get("willRetry") or record.get("success")):
                    report.ended = True
                yield from self._charge(record.get("result") or {})
            case {"type": str(kind)} if kind in _BOOKKEEPING or kind == "compaction_start":
                pass
            case _:
                yield Unknown(record)

    def _message(self, message: Record) -> Iterable[Event]:
        self._last = message
        if not self._is_streaming:
            if thought := _joined(message, "thinking"):
                yield Reasoning(thought)
            if text := _joined(message, "text"):
                yield Text(text)
        self._is_streaming = False
        # Early releases print messages alone. There, only words show that the turn is complete.
        is_final = message.get("stopReason", "stop") != "toolUse"
        has_words = _joined(message, "text") or message.get("errorMessage")
        if not self._has_lifecycle and is_final and has_words:
            self._judge()
        yield from self._charge(message)

    def _judge(self) -> None:
        """pi exits with 0 whatever happened: its last message says how the turn went."""
        report, last = self.report, self._last
        match last.get("stopReason", "stop") if last else None:
            case "stop":
                report.ended, report.failure, report.message = True, None, _joined(last, "text")
            case "error":
                words = str(last.get("errorMessage") or "it reported an error")
                status = _STATUS.match(words)
                report.fail(provider_failure(words, int(status[1]) if status else None))
            case "length":
                report.fail(Failure(CrashError, "the model's reply was cut off (length)"))
            case reason:
                words = last.get("errorMessage") or reason or "no final message"
                report.fail(
                    Failure(CrashError, f"it stopped before its turn was complete: {words}")
                )

    def _tool_result(self, call: str, record: Record) -> ToolResult:
        output, is_error = _joined(record.get("result") or {}, "text"), bool(record.get("isError"))
        if is_error and (withheld := _WITHHELD.fullmatch(output)):
            self.report.denials.append(Denial(withheld[1]))
        elif is_error and output.startswith(OUTSIDE):
            path = output.removeprefix(OUTSIDE)
            self.report.denials.append(Denial(record["toolName"], shorten(path, 120)))
        return ToolResult(call, output, is_error)

    def _charge(self, source: Record) -> Iterable[Event]:
        """For a message, or for the summary of a compaction, which names no model."""
        usage = source.get("usage") or {}
        names = ("input", "cacheRead", "cacheWrite", "output", "reasoning")
        tokens = Tokens(*(int(usage.get(name) or 0) for name in names))
        if tokens.total:
            model, provider = ((self._last | source).get(key) for key in ("model", "provider"))
            cost = (usage.get("cost") or {}).get("total") or None  # 0 where it knows no price.
            yield self.used(*self.report.charges, Charge(tokens, model, provider, cost))


def _joined(message: Record, kind: str) -> str:
    content = message.get("content") or ()
    if isinstance(content, str):
        return content if kind == "text" else ""
    return "\n".join(part[kind] for part in content if part.get("type") == kind)
