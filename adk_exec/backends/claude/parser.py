"""Reading claude's stream-json output."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

from ...errors import AuthError, BudgetError, CrashError, InvalidOutputError, RefusalError, shorten
from ...events import Event, Notice, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...protocols.json_lines import Record, dict_at, text_of
from ...results import Denial
from ...usage import Charge, Tokens
from ..failures import error_of_code
from ..parser import Parser
from ..turn import Failure, Turn
from . import billing, errors
from .outcome import Reply

_ANSWER_TOOL = "StructuredOutput"
_WITHHELD = re.compile(r"No such tool available: (Bash|Write|Edit|NotebookEdit|Agent|Task)\b")
_SCHEMA_REFUSAL = re.compile(r"^Error: (--json-schema .*)", re.M)
# A Stop hook runs when the model has finished.
_FINISHED = (None, "completed", "stop_hook_prevented")


class ClaudeParser(Parser):
    def __init__(self, turn: Turn, name: str) -> None:
        super().__init__(turn, name)
        self._is_streaming = False  # Deltas carry the text, which `assistant` records repeat.
        self._answer_calls: set[str] = set()
        self._answer_pieces: list[str] = []
        self._is_answering = False
        self._schema_error = ""
        self._reply = Reply()
        self._has_asked_model = False
        self._error_code: object = None
        self._hook_reason = ""
        self._requests: list[Record] = []
        self._settled: list[Charge] = []  # A turn with a sub-agent has several results.
        self._denied_calls: set[str] = set()
        self._provider = billing.provider(turn.route, turn.env)

    def translate(self, record: Record) -> Iterable[Event]:
        is_main_agent = not record.get("parent_tool_use_id")
        match record:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                self.report.reopen()  # A background task can start another turn.
                yield self.started(session)
                if self.turn.allow == "none":
                    self._refuse_tools(record)
            case {"type": "system", "subtype": "api_retry"}:
                yield from self._retry(record)
            case {"type": "system", "subtype": "hook_response", "stdout": str(output)}:
                with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                    self._hook_reason = str(json.loads(output)["stopReason"])
            case {"type": "system", "key": "stop-hook-block-cap", "text": str(text)}:
                self._reply.fault = Failure(RefusalError, text)
            case {"type": "stream_event", "abandoned_blocks": _}:
                self._is_streaming = False  # It may ask again without a stream.
            case {"type": "stream_event", "event": dict(event)}:
                if is_main_agent:
                    yield from self._partial(event)
            case {"type": "assistant", "is_api_error_message": True}:
                if is_main_agent:
                    self._error_code = record.get("error")  # The result repeats the rest.
            case {"type": "assistant", "aborted": True, "message": {"content": [{"text": _}]}}:
                pass  # The deltas of a broken stream, again.
            case {"type": "assistant", "message": {"model": "<synthetic>"}}:
                pass  # Its own words, not the model's.
            case {"type": "assistant" | "user", "message": {"content": content}}:
                if is_main_agent:
                    self._follow_reply(record, content)
                is_speech = record["type"] == "assistant" and is_main_agent
                for block in content if isinstance(content, list) else ():
                    yield from self._block(block, is_speech and not self._is_streaming)
            case {"type": "result"}:
                yield from self._result(record)
            case {"type": "system" | "rate_limit_event" | "tool_progress"}:
                pass
            case {"type": "control_response" | "conversation_reset"}:
                pass
            case _:
                yield Unknown(record)

    def on_exit(self, exit_code: int | None, stderr: str) -> None:
        if exit_code and not self.report.has_ended and (refusal := _SCHEMA_REFUSAL.search(stderr)):
            self.report.fail(Failure(CrashError, refusal[1], blames_schema=True))

    def _refuse_tools(self, init: Record) -> None:
        """From claude's own list, in case a wrapper, a variable or a policy has added to it."""
        names = [name for name in init.get("tools") or () if name != _ANSWER_TOOL]
        names += [server.get("name") for server in init.get("mcp_servers") or ()]
        if listed := shorten(", ".join(map(str, names))):
            self.report.abandon(Failure(CrashError, f"it has tools despite allow none: {listed}"))

    def _follow_reply(self, record: Record, content: Any) -> None:
        if record["type"] == "assistant":
            self._reply.latest += text_of(content, "\n")
            self._reply.is_cut = record["message"].get("stop_reason") == "max_tokens"
        elif record.get("isSynthetic"):
            self._reply.take_note(text_of(content, "\n"))
        else:
            self._reply = Reply()

    def _retry(self, record: Record) -> Iterable[Event]:
        cause = f"{record.get('error')} (HTTP {record.get('error_status')})"
        yield Notice(f"claude is retrying after {cause}")
        # It would go on for three minutes. One retry is left to it, to refresh a token.
        if record.get("error_status") in (401, 403) and record.get("attempt", 0) >= 2:
            self.report.abandon(Failure(AuthError, f"its key or login was rejected: {cause}"))

    def _partial(self, event: Record) -> Iterable[Event]:
        if dict_at(event, "delta").get("stop_reason") == "max_tokens":
            self._reply.is_cut = bool(self._reply.latest)
        match event:
            case {"type": "message_start", "message": dict(message)}:
                self._is_streaming, self._reply.latest = False, ""
                self._requests.append({"model": message.get("model")} | message.get("usage", {}))
            case {"type": "message_delta", "usage": dict(usage)} if self._requests:
                self._requests[-1] |= {key: n for key, n in usage.items() if n is not None}
                pending = (self._charge(each, each["model"]) for each in self._requests)
                yield self.record_usage(*self._settled, *pending)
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
                    yield ToolCall(call, name, dict(dict_at(block, "input")))
            case {"type": "tool_result", "tool_use_id": str(call)}:
                output, is_error = text_of(block.get("content"), "\n"), bool(block.get("is_error"))
                if call in self._answer_calls:
                    self._schema_error = output
                    return
                if is_error and (withheld := _WITHHELD.search(output[:200])):
                    self.report.denials.append(Denial(withheld[1]))
                yield ToolResult(call, output, is_error)

    def _result(self, record: Record) -> Iterable[Event]:
        report = self.report
        report.end()
        report.session_id = record.get("session_id", report.session_id)
        is_local = record.get("num_turns") == 0 and not record.get("is_error")
        # A result that it made by itself, as for a task's notice, yields to the model's.
        if not (is_local and self._has_asked_model):
            outcome = self._local(record) if is_local else self._outcome(record)
            if isinstance(outcome, Failure):
                report.fail(outcome)
            else:
                report.message = outcome or None
        self._has_asked_model |= not is_local
        self._reply = Reply()
        for denied in record.get("permission_denials") or ():
            given = denied.get("tool_input") or {}
            self.note_denial(denied["tool_name"], given, denied.get("tool_use_id"))
        if charges := [charge for charge in self._charges(record) if charge.tokens.total]:
            self._settled, self._requests = charges, []
            yield self.record_usage(*charges)

    def note_denial(self, tool: str, given: Record, call: str | None) -> None:
        if call not in self._denied_calls:
            detail = str(given.get("command") or given.get("file_path") or "")
            self.report.denials.append(Denial(tool, shorten(detail, 120)))
        if call:
            self._denied_calls.add(call)

    def _local(self, record: Record) -> str | Failure:
        """The result of a prompt that a hook stopped, or that was a command."""
        said = str(record.get("result") or "")
        if "prompt_ending" in record:
            return Failure(RefusalError, said.partition("Original prompt:")[0].strip())
        if said and record.get("model_usage_since_last_result"):  # A skill, run by a sub-agent.
            return said
        if not (said or "local_command" in record):  # The prompt's own result may yet come.
            return ""
        return Failure(RefusalError, f"it dealt with the prompt itself. {said}".strip())

    def _outcome(self, record: Record) -> str | Failure:
        said, subtype = str(record.get("result") or ""), record.get("subtype", "success")
        ending, stop = record.get("terminal_reason"), record.get("stop_reason")
        cause = error_of_code(errors.CODES, ending) or CrashError
        if subtype == "error_max_structured_output_retries":
            return Failure(InvalidOutputError, shorten(self._schema_error, 1000))
        if subtype != "success":
            words = "; ".join(map(str, record.get("errors") or ())) or said or str(subtype)
            return Failure(BudgetError if subtype == "error_max_budget_usd" else cause, words)
        if record.get("is_error"):  # Its way of saying "an API error".
            codes = record.get("api_error"), ending, stop, self._error_code
            return errors.failure(said, record.get("api_error_status"), *codes)
        if ending not in _FINISHED:
            return Failure(cause, f"its turn ended as {ending}. {self._hook_reason}".strip())
        if error := error_of_code(errors.CODES, stop):
            return Failure(error, f"its reply ended as {stop}")
        if record.get("structured_output") is not None:
            return self._exact(record["structured_output"])
        return self._reply.whole(said)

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
        is_first = self.turn.session_id is None and self.turn.fork is None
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
