"""Reading pi's session events, which its json and rpc modes share."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...errors import RefusalError, shorten
from ...events import Event, Notice, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...results import Denial
from ...usage import Charge, Tokens
from ..base import Backend, Record
from ..turn import Failure, Turn
from . import errors
from .permissions import OUTSIDE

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
        self._has_lifecycle = self._is_running = self._will_retry = False
        self._notices: list[str] = []
        self._is_streaming = False  # Deltas carry the text, which `message_end` repeats.
        self._last: Record = {}
        self._text, self._expects_usage = "", False

    def translate(self, record: Record) -> Iterable[Event]:
        report = self.report
        match record:
            case {"type": "session", "id": str(session)}:
                yield self.started(session)
            case {"type": "agent_start"}:  # Once more for each retry.
                self._has_lifecycle, self._is_running, self._last = True, True, {}
                self._will_retry = False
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
                self._is_running = False
                self._judge()
                # A release that has this field may yet compact, or be told by a hook to go on.
                report.ended = "willRetry" not in record
            # The older pi says that it will go on only after `agent_end`.
            case {"type": "auto_retry_start"} | {"type": "compaction_start", "reason": "overflow"}:
                if report.failure:
                    report.ended, self._will_retry = False, True
                    cause = record.get("errorMessage", "compacting")
                    yield Notice(f"pi is retrying after {cause}")
            case {"type": "agent_settled", "aborted": True}:
                self._will_retry = False
                report.fail(Failure(RefusalError, f"an extension aborted its turn{self._reason()}"))
            case {"type": "agent_settled"}:
                self._will_retry = False
                self._judge()
            case {"type": "auto_retry_end" | "compaction_end"}:
                if report.failure and not (record.get("willRetry") or record.get("success")):
                    report.ended, self._will_retry = True, False
                yield from self._charge(record.get("result") or {})
            case {"type": "extension_ui_request", "method": "notify", "message": str(text)}:
                self._notices.append(text)
                yield Notice(text)
            case {"type": "message_end", "message": {"role": "custom", "display": True} as message}:
                self._notices.append(_joined(message, "text"))
            case {"type": str(kind)} if kind in _BOOKKEEPING or kind == "compaction_start":
                pass
            case _:
                yield Unknown(record)

    def _message(self, message: Record) -> Iterable[Event]:
        self._expects_usage = bool(self.report.charges)
        self._last = {}  # If this one cannot be read, no earlier one may pass for it.
        self._text, self._last = _joined(message, "text", ""), message
        if not self._is_streaming:
            if thought := _joined(message, "thinking"):
                yield Reasoning(thought)
            if self._text:
                yield Text(self._text)
        self._is_streaming = False
        # Early releases print messages alone. There, only words show that the turn is complete.
        is_final = message.get("stopReason", "stop") != "toolUse"
        has_words = self._text or message.get("errorMessage")
        if not self._has_lifecycle and is_final and has_words:
            self._judge()
        yield from self._charge(message)

    def _judge(self) -> None:
        """pi exits with 0 whatever happened: its last message says how the turn went."""
        report = self.report
        if failure := errors.failure(self._last, expects_usage=self._expects_usage):
            report.fail(failure)
        else:
            report.ended, report.failure, report.message = True, None, self._text

    def handled_locally(self, stderr: str = "") -> None:
        self.report.session_id = self.turn.session_id  # It saves none before the first reply.
        words = "an extension took the prompt, and the model was never asked"
        self.report.abandon(Failure(RefusalError, words + self._reason(stderr)))

    def _reason(self, stderr: str = "") -> str:
        said = "\n".join([*self._notices, stderr]).strip()
        return said and f": {said[-1000:]}"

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


def _joined(message: Record, kind: str, separator: str = "\n") -> str:
    content = message.get("content") or ()
    if isinstance(content, str):
        return content if kind == "text" else ""
    return separator.join(part[kind] for part in content if part.get("type") == kind)
