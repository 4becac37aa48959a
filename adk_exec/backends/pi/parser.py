"""Reading pi's session events, which its json and rpc modes share."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...errors import AuthError, CrashError, RefusalError, shorten
from ...events import Event, Notice, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...protocols.json_lines import Record, dict_at
from ...results import Denial
from ...usage import Charge, Tokens
from ..parser import Parser
from ..turn import Failure, Turn
from . import errors
from .equipment import NO_IMAGES
from .extensions import CANNOT_START
from .permissions import OUTSIDE

_WITHHELD = r"Tool (bash|powershell|edit|write) not found"
_ANY_WITHHELD = r"Tool (\S+) not found"
_ELSEWHERE = "Session found in different project: "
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


class PiParser(Parser):
    def __init__(self, turn: Turn, name: str) -> None:
        super().__init__(turn, name)
        self.saves_session = True
        self.has_lifecycle = self._is_running = self._will_retry = False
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
                self.has_lifecycle, self._is_running, self._last = True, True, {}
                self._will_retry = False
                report.reopen(afresh=True)
            case {"type": "message_update", "assistantMessageEvent": {"delta": str(text)} as part}:
                if kind := {"text_delta": Text, "thinking_delta": Reasoning}.get(part["type"]):
                    self._is_streaming = True
                    yield kind(text)
            case {"type": "message_start", "message": {"role": "assistant"}}:
                self._is_streaming, self._last = False, {}
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                yield from self._message(message)
            case {"type": "message", "message": {"role": "assistant"} as message} if (
                not self.has_lifecycle  # With one, it would repeat a `message_end`.
            ):
                yield from self._message(message)
            case {"type": "tool_execution_start", "toolCallId": str(call), "toolName": str(name)}:
                self._last = {}
                yield ToolCall(call, name, dict_at(record, "args"))
            case {"type": "tool_execution_end", "toolCallId": str(call)}:
                yield self._tool_result(call, record)
            case {"type": "agent_end"}:
                self._is_running = False
                self.judge()
                # A release that has this field may yet compact, or be told by a hook to go on.
                if "willRetry" in record:
                    report.reopen()
            # The older pi says that it will go on only after `agent_end`.
            case {"type": "auto_retry_start"} | {"type": "compaction_start", "reason": "overflow"}:
                if report.failure:
                    report.reopen()
                    self._will_retry = True
                    cause = record.get("errorMessage", "compacting")
                    yield Notice(f"pi is retrying after {cause}")
            case {"type": "agent_settled", "aborted": True}:
                self._will_retry = False
                report.fail(Failure(RefusalError, f"an extension aborted its turn{self._reason()}"))
            case {"type": "agent_settled"}:
                self._will_retry = False
                self.judge()
            case {"type": "auto_retry_end" | "compaction_end"}:
                if report.failure and not (record.get("willRetry") or record.get("success")):
                    report.end()
                    self._will_retry = False
                yield from self._charge(record.get("result") or {})
            case {"type": "extension_ui_request", "method": "notify", "message": str(text)}:
                self._notices.append(text)
                yield Notice(text, "warning" if text == NO_IMAGES else "info")
            case {"type": "message_end", "message": {"role": "custom", "display": True} as message}:
                self._notices.append(_joined(message, "text"))
            case {"type": str(kind)} if kind in _BOOKKEEPING or kind == "compaction_start":
                pass
            case _:
                yield Unknown(record)

    def on_exit(self, exit_code: int | None, stderr: str) -> None:
        if not self.saves_session:
            self.report.session_id = None  # It names one all the same.
        if self.report.has_ended:
            return
        if CANNOT_START in stderr:
            self.report.session_id = self.turn.session_id  # It saves none before the first reply.
            self.report.fail(Failure(CrashError, stderr.partition(CANNOT_START)[2].strip()))
        elif exit_code and re.search(f"{errors.NO_KEY}|Authentication failed for", stderr):
            self.report.fail(Failure(AuthError, shorten(stderr.strip(), 1000)))
        elif _ELSEWHERE in stderr:  # It asks whether to fork, and exits with 0.
            home = stderr.partition(_ELSEWHERE)[2].partition("\n")[0]
            self.report.fail(Failure(CrashError, f"the session belongs to {home}; run it there"))
        elif exit_code == 0 and self.report.has_started and not self.turn.is_warm:
            if self.has_lifecycle and not self._is_running:
                self.judge()  # Not every release says that it has settled.
            elif not (self.has_lifecycle or self._last):
                self.handled_locally(stderr)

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
        if not self.has_lifecycle and is_final and has_words:
            self.judge()
        yield from self._charge(message)

    def judge(self) -> None:
        """pi exits with 0 whatever happened: its last message says how the turn went."""
        if failure := errors.failure(self._last, expects_usage=self._expects_usage):
            self.report.fail(failure)
        else:
            self.report.answer(self._text)

    @property
    def is_working(self) -> bool:
        return self._is_running or self._will_retry  # The older pi is idle while it waits to retry.

    def handled_locally(self, stderr: str = "") -> None:
        self.report.session_id = self.turn.session_id  # It saves none before the first reply.
        words = "an extension took the prompt, and the model was never asked"
        self.report.abandon(Failure(RefusalError, words + self._reason(stderr)))

    def _reason(self, stderr: str = "") -> str:
        said = "\n".join([*self._notices, stderr]).strip()
        return said and f": {said[-1000:]}"

    def _tool_result(self, call: str, record: Record) -> ToolResult:
        output, is_error = _joined(record.get("result") or {}, "text"), bool(record.get("isError"))
        pattern = _ANY_WITHHELD if self.turn.allow == "none" else _WITHHELD
        if is_error and (withheld := re.fullmatch(pattern, output)):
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
            yield self.record_usage(*self.report.charges, Charge(tokens, model, provider, cost))


def _joined(message: Record, kind: str, separator: str = "\n") -> str:
    content = message.get("content") or ()
    if isinstance(content, str):
        return content if kind == "text" else ""
    return separator.join(part[kind] for part in content if part.get("type") == kind)
