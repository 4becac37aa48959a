"""Reading the records of `codex exec --json`, and the transcript for what they leave out."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable

from ...errors import ProgramNotFoundError
from ...events import Event, Notice, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...protocols.json_lines import Record
from ...results import Denial
from ...usage import Charge, Tokens
from ..parser import Parser
from ..turn import SUBSCRIPTION_ROUTE, Failure, Turn
from . import errors, permissions
from .settings import Config, codex_home
from .transcript import Transcript, tokens_of

_TOOLS = {"command_execution": "shell", "file_change": "apply_patch", "web_search": "web_search"}
_NOT_INPUT = {"id", "type", "status", "aggregated_output", "exit_code"}


class CodexParser(Parser):
    def __init__(self, turn: Turn, name: str) -> None:
        super().__init__(turn, name)
        self.open_calls: set[str] = set()
        self.transcript = Transcript(codex_home(turn.env), turn.scratch / "codex-tokens.json")
        self.hook_reason: str | None = None
        self._declined: list[Denial] = []
        self._before = Tokens()
        self._messages: list[str] = []
        """Since the last tool call or retry."""

    def begin(self, transcript: Transcript) -> None:
        transcript.begin_turn(self.turn.session_id)
        self.transcript, self._before = transcript, transcript.total

    def finish(self) -> None:
        """Correct the report of a turn that has ended by the transcript."""
        report, transcript = self.report, self.transcript
        transcript.read_new_lines(report.session_id)
        if report.failure is None:
            answer = transcript.turn.answer_in(self._messages) if report.message else []
            # Each message that follows a native schema is a whole value.
            answer = answer[-1:] if self.turn.schema else answer
            report.message = "\n\n".join(filter(str.strip, answer)) or None
            if report.message is None and (self.hook_reason or transcript.turn.was_blocked):
                report.fail(errors.blocked(self.hook_reason))
        elif transcript.turn.error_code:
            report.fail(self.failure(report.failure.message, transcript.turn.error_code))

    def note_declined(self, denial: Denial) -> None:
        """What we refused. The transcript tells only what the sandbox did."""
        self._declined.append(denial)
        self.report.denials.append(denial)

    def on_exit(self, exit_code: int | None, stderr: str) -> None:
        report = self.report
        if not report.has_started:
            permissions.raise_if_refused(stderr, self.turn)
        if not report.has_started and exit_code == 127 and self.options.is_remote:
            report.fail(Failure(ProgramNotFoundError, f"the image lacks it: {stderr.strip()}"))
        elif not report.has_ended and exit_code in (0, 1):
            refusal = re.search(errors.INPUT_TOO_LARGE, stderr)
            if words := refusal[0] if refusal else self.pending_error:
                report.fail(self.failure(words))

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"type": "thread.started", "thread_id": str(thread)}:
                yield from self.thread_started(thread)
            case {"type": "item.started" | "item.completed" as phase, "item": dict(item)}:
                yield from self._item(item, is_done=phase == "item.completed")
                yield from self.update_usage()
            case {"type": "turn.completed"}:
                self.report.end()
                total = tokens_of(record["usage"]) if "usage" in record else None
                yield from self.update_usage(total)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.report.fail(self.failure(message, record["error"].get("code")))
                yield from self.update_usage()
            case {"type": "error", "message": str(message)}:
                self.pending_error, self.report.message = message, None  # A retry starts afresh.
                yield Notice(message)
            case {"type": "turn.started" | "item.updated"}:
                pass
            case _:
                yield Unknown(record)

    def thread_started(self, thread: str) -> Iterable[Event]:
        yield self.started(thread)
        if self.options.fast and self.transcript.began_without_fast:
            yield Notice("codex cannot turn fast on in a session begun without it", "warning")

    def _item(self, item: Record, *, is_done: bool) -> Iterable[Event]:
        match item:
            case {"type": "agent_message" | "reasoning" | "error"} if not is_done:
                pass
            case {"type": "agent_message", "text": str(text)}:
                self._messages = [*self._messages, text] if self.report.message else [text]
                self.report.message = text
                yield Text(text)
            case {"type": "reasoning", "text": str(text)}:
                yield Reasoning(text)
            case {"type": "error", "message": str(message)}:
                yield Notice(message)
            case {"type": "mcp_tool_call", "server": server, "tool": tool}:
                parts = (item.get("result") or {}).get("content") or [item.get("error") or {}]
                output = "\n".join(part.get("text") or part.get("message", "") for part in parts)
                name = f"mcp__{server}__{tool}"
                yield from self._tool(item, name, item.get("arguments") or {}, output, is_done)
            case {"type": kind} if kind in _TOOLS:
                given = {key: value for key, value in item.items() if key not in _NOT_INPUT}
                output = item.get("aggregated_output") or ""
                yield from self._tool(item, _TOOLS[kind], given, output, is_done)
            case _:
                self.report.called_a_tool = True  # For all we know.
                yield Unknown(item)

    def _tool(
        self, item: Record, name: str, given: Record, output: str, is_done: bool
    ) -> Iterable[Event]:
        if item["id"] not in self.open_calls:
            self.open_calls.add(item["id"])
            yield ToolCall(item["id"], name, given)
        if is_done:
            self.open_calls.discard(item["id"])
            yield ToolResult(item["id"], output, item.get("status", "completed") != "completed")

    def update_usage(self, thread_total: Tokens | None = None) -> Iterable[Event]:
        transcript = self.transcript
        transcript.read_new_lines(self.report.session_id)
        if self.turn.allow != "yolo":
            self.report.denials = [*self._declined, *transcript.denials]
        if thread_total:
            transcript.note_total(self.report.session_id, thread_total)
        if not (tokens := transcript.total - self._before).total:
            return
        provider = transcript.provider or Config(self.options, self.turn.env).provider
        charge = Charge(tokens, transcript.model or self.options.model, provider)
        if [charge] != self.report.charges:
            yield self.record_usage(charge)

    def failure(self, message: str, code: object = None) -> Failure:
        failure = errors.failure_of(message, code)
        if self.turn.route == SUBSCRIPTION_ROUTE:
            return failure
        return dataclasses.replace(failure, subscription_limit_reason=None)
