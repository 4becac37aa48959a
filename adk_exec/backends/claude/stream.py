"""Reading claude's stream-json output."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

from ...errors import AuthError, BudgetError, CrashError, InvalidOutputError, QuotaError, shorten
from ...events import Event, Notice, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...results import Denial
from ...usage import Charge, Tokens
from ..base import Backend, Record
from ..failures import provider_failure
from ..turn import Failure, Turn
from . import billing

_ANSWER_TOOL = "StructuredOutput"
_WITHHELD = re.compile(r"No such tool available: (Bash|Write|Edit|NotebookEdit|Agent|Task)\b")


class ClaudeStream(Backend):
    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._is_streaming = False  # Deltas carry the text, which `assistant` records repeat.
        self._answer_calls: set[str] = set()
        self._answer_pieces: list[str] = []
        self._is_answering = False
        self._answer_complaint = ""
        self._requests: list[Record] = []
        self._settled: list[Charge] = []  # A turn with a sub-agent has several results.
        self._denied_calls: set[str] = set()
        self._provider = billing.provider(turn.route, turn.env)

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                self.report.ended = False  # A background task can start another turn.
                yield self.started(session)
            case {"type": "system", "subtype": "api_retry"}:
                yield from self._retry(record)
            case {"type": "stream_event", "event": dict(event)}:
                if not record.get("parent_tool_use_id"):
                    yield from self._partial(event)
            case {"type": "assistant", "is_api_error_message": True}:
                pass  # The result repeats it.
            case {"type": "assistant" | "user", "message": {"content": content}}:
                is_speech = record["type"] == "assistant" and not record.get("parent_tool_use_id")
                for block in content if isinstance(content, list) else ():
                    yield from self._block(block, is_speech and not self._is_streaming)
            case {"type": "result"}:
                yield from self._result(record)
            case {"type": "system" | "rate_limit_event" | "tool_progress" | "control_response"}:
                pass
            case {"type": "control_cancel_request"}:
                pass  # The question has been answered by the time we read this.
            case _:
                yield Unknown(record)

    def _retry(self, record: Record) -> Iterable[Event]:
        cause = f"{record.get('error')} (HTTP {record.get('error_status')})"
        yield Notice(f"claude is retrying after {cause}")
        # It would go on for three minutes. One retry is left to it, to refresh a token.
        if record.get("error_status") in (401, 403) and record.get("attempt", 0) >= 2:
            self.report.abandon(Failure(AuthError, f"its key or login was rejected: {cause}"))

    def _partial(self, event: Record) -> Iterable[Event]:
        match event:
            case {"type": "message_start", "message": dict(message)}:
                self._is_streaming = False
                self._requests.append({"model": message.get("model")} | message.get("usage", {}))
            case {"type": "message_delta", "usage": dict(usage)} if self._requests:
                self._requests[-1] |= {key: n for key, n in usage.items() if n is not None}
                pending = (self._charge(each, each["model"]) for each in self._requests)
                yield self.used(*self._settled, *pending)
            case {"type": "content_block_start", "content_block": dict(block)}:
                self._is_answering = block.get("name") == _ANSWER_TOOL
                if self._is_answering:
                    self._answer_pieces = []
            case {"delta": {"type": "input_json_delta", "partial_json": str(piece)}}:
                if self._is_answering:
                    self._answer_pieces.append(piece)
            case {"delta": {"type": "text_delta", "text": str(text)}}:
                self._is_streaming = True
                yield Text(text)
            case {"delta": {"type": "thinking_delta", "thinking": str(text)}}:
                self._is_streaming = True
                yield Reasoning(text)

    def _block(self, block: Record, is_news: bool) -> Iterable[Event]:
        match block:
            case {"type": "text", "text": str(text)} if is_news:
                yield Text(text)
            case {"type": "thinking", "thinking": str(text)} if is_news:
                yield Reasoning(text)
            case {"type": "tool_use", "id": str(call), "name": str(name)}:
                if name == _ANSWER_TOOL:
                    self._answer_calls.add(call)
                else:
                    yield ToolCall(call, name, dict(block.get("input") or {}))
            case {"type": "tool_result", "tool_use_id": str(call)}:
                output, is_error = _text_of(block.get("content")), bool(block.get("is_error"))
                if call in self._answer_calls:
                    self._answer_complaint = output
                    return
                if is_error and (withheld := _WITHHELD.search(output[:200])):
                    self.report.denials.append(Denial(withheld[1]))
                yield ToolResult(call, output, is_error)

    def _result(self, record: Record) -> Iterable[Event]:
        report = self.report
        report.ended = True
        report.session_id = record.get("session_id", report.session_id)
        if record.get("subtype") == "error_max_structured_output_retries":
            report.fail(Failure(InvalidOutputError, shorten(self._answer_complaint, 1000)))
        elif record.get("is_error") or record.get("subtype", "success") != "success":
            report.fail(self._failure(record))
        elif record.get("structured_output") is not None:
            report.message = self._exact(record["structured_output"])
        else:
            report.message = str(record.get("result") or "") or None
        for denied in record.get("permission_denials") or ():
            self.note_denial(
                denied["tool_name"], denied.get("tool_input") or {}, denied.get("tool_use_id")
            )
        if charges := [charge for charge in self._charges(record) if charge.tokens.total]:
            self._settled, self._requests = charges, []
            yield self.used(*charges)

    def note_denial(self, tool: str, given: Record, call: str | None) -> None:
        if call not in self._denied_calls:
            detail = str(given.get("command") or given.get("file_path") or "")
            self.report.denials.append(Denial(tool, shorten(detail, 120)))
        if call:
            self._denied_calls.add(call)

    def _failure(self, record: Record) -> Failure:
        if record.get("api_error") == "usage_limit_reached":
            return Failure(QuotaError, str(record.get("result")), "subscription-limit")
        if record.get("subtype", "success") == "success":  # Its way of saying "an API error".
            return provider_failure(str(record.get("result")), record.get("api_error_status"))
        words = "; ".join(map(str, record.get("errors") or ())) or record.get("result")
        error = BudgetError if record["subtype"] == "error_max_budget_usd" else CrashError
        return Failure(error, str(words or record["subtype"]))

    def _exact(self, value: Any) -> str:
        """The answer as the model wrote it: claude's own copy has lost a long number's digits."""
        written, copied = "".join(self._answer_pieces), json.dumps(value, ensure_ascii=False)
        with contextlib.suppress(ValueError):
            if json.loads(written, parse_int=float) == json.loads(copied, parse_int=float):
                return written
        return copied

    def _charges(self, record: Record) -> list[Charge]:
        if (own := record.get("model_usage_since_last_result")) is not None:
            return [*self._settled, *(self._model_charge(*each) for each in own.items())]
        # `modelUsage` and `total_cost_usd` count from the beginning of the session.
        is_first = self.turn.session_id is None
        if is_first and (whole := record.get("modelUsage")):
            return [self._model_charge(*each) for each in whole.items()]
        usage, cost = record.get("usage"), record.get("total_cost_usd") if is_first else None
        return [self._charge(usage, self.options.model, cost)] if usage else []

    def _charge(self, usage: Record, model: str | None, cost: float | None = None) -> Charge:
        names = ("input", "cache_read_input", "cache_creation_input", "output")
        tokens = Tokens(*(int(usage.get(f"{name}_tokens") or 0) for name in names))
        return Charge(tokens, model, self._provider, cost or None)

    def _model_charge(self, model: str, usage: Record) -> Charge:
        names = ("input", "cacheReadInput", "cacheCreationInput", "output", "thinking")
        tokens = Tokens(*(int(usage.get(f"{name}Tokens") or 0) for name in names))
        return Charge(tokens, model, self._provider, usage.get("costUSD") or None)


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return str(content or "")
