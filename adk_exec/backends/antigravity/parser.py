"""Reading antigravity's stream-json output."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...errors import CrashError, RunTimeoutError, TruncatedError
from ...events import Event, Text, ToolCall, ToolResult, Unknown
from ...protocols.json_lines import Record
from ...results import Denial
from ...usage import Charge, Tokens
from ..failures import by_kind, provider_failure
from ..parser import Parser
from ..turn import Failure, Turn

_GAVE_UP = re.compile(r"^\[agy\] (print timeout .*)", re.M)
_STATUS = re.compile(r"\(code (\d{3})\)")
_ERRORS = by_kind(
    capacity=r"no capacity|capacity_exhausted|high traffic",
    quota=r"resource_exhausted|exhausted your capacity",
)


def failure_of(words: str) -> Failure:
    return provider_failure(words, _STATUS.search(words), _ERRORS)


class AntigravityParser(Parser):
    def __init__(self, turn: Turn, name: str) -> None:
        super().__init__(turn, name)
        self._model = self.options.model
        self.resumed = ""
        """The conversation that it was asked to continue."""
        self._calls: set[str] = set()
        self._steps: dict[str, Tokens] = {}
        self._speaking: Record | None = None
        """The latest update of the step whose text is the message."""

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"event": "init", "conversation_id": str(session)} if self._is_another(session):
                self._lose_conversation()
            case {"event": "init", "conversation_id": str(session)}:
                self._model = (record.get("init") or {}).get("model") or self._model
                yield self.started(session)
            case {"event": "step_update", "step_update": dict(step)}:
                yield from self._step(step, record)
            case {"event": "result", "result": dict(result)}:
                yield from self._result(result)
            case _:
                yield Unknown(record)

    def _is_another(self, session: object) -> bool:
        return bool(self.resumed and session and session != self.resumed)

    def _lose_conversation(self) -> None:
        """Given an unknown id, it only warns, and starts afresh."""
        words = f"it has no conversation {self.resumed}, and would have started a new one"
        self.report.abandon(Failure(CrashError, words, spoils_session=True))

    def _step(self, step: Record, record: Record) -> Iterable[Event]:
        index = str(step.get("step_index"))
        match step:
            case {"step_type": "agent_response"}:
                is_same = self._speaking and str(self._speaking.get("step_index")) == index
                text = str(step.get("text_delta") or "")
                if text or is_same:
                    self._speaking = step
                if text:
                    if not is_same:  # Each step is a message of its own, as after a retry.
                        self.report.message = None
                    self.report.extend_message(text)
                    yield Text(text)
            case {"step_type": "tool"}:
                yield from self._tool(index, step)
            case {"step_type": "user_input"}:
                pass
            case _:
                yield Unknown(record)
        if usage := step.get("usage"):
            self._steps[index] = _tokens(usage)
            total = sum(self._steps.values(), Tokens())
            yield self.record_usage(Charge(total, self._model, "google"))

    def _tool(self, call: str, step: Record) -> Iterable[Event]:
        tool = step.get("tool_info") or {}
        if call not in self._calls:
            self._calls.add(call)
            name = step.get("tool_name") or tool["name"]
            yield ToolCall(call, name, dict(tool.get("parameters") or {}))
        if step.get("state") in ("DONE", "ERROR"):
            error = (tool.get("error") or {}).get("message")
            is_error = bool(error) or step["state"] == "ERROR"
            yield ToolResult(call, str(error or tool.get("output") or ""), is_error)

    def _result(self, result: Record) -> Iterable[Event]:
        report, status = self.report, result.get("status")
        if self._is_another(result.get("conversation_id")):
            self._lose_conversation()
            return
        report.end()
        report.session_id = result.get("conversation_id") or report.session_id
        if status != "SUCCESS":
            report.fail(failure_of(str(result.get("error") or f"its turn ended as {status}")))
        elif self._speaking and self._speaking.get("state") == "ERROR" and report.message:
            report.fail(Failure(TruncatedError, "its last message ended in an error"))
        elif self._speaking:  # Its response would have the progress text in it too.
            report.message = (report.message or "").strip() or None
        else:
            report.message = str(result.get("response") or "").strip() or None
        for denied in result.get("denied_actions") or ():
            report.denials.append(Denial(str(denied.get("display_name") or denied["action"])))
        # These are the whole conversation's totals, so they stand in only for a first turn.
        if result.get("usage") and not self._steps and not self.turn.session_id:
            yield self.record_usage(Charge(_tokens(result["usage"]), self._model, "google"))

    def on_exit(self, exit_code: int | None, stderr: str) -> None:
        if self.resumed and f'conversation "{self.resumed}" not found' in stderr:
            self._lose_conversation()
        elif gave_up := _GAVE_UP.search(stderr):  # It may call the partial answer a success.
            self.report.fail(Failure(RunTimeoutError, gave_up[1]))
        elif exit_code in (1, 3) and not self.report.has_ended:
            failure = failure_of("\n".join(stderr.strip().splitlines()[-3:]))
            if failure.error is not CrashError:
                self.report.fail(failure)


def _tokens(usage: Record) -> Tokens:
    kinds = ("input", "cache_read", "output", "thinking")
    given, cached, said, thought = (int(usage.get(f"{kind}_tokens", 0)) for kind in kinds)
    return Tokens(given, cached, output=said, reasoning=thought)
