"""Google's Antigravity CLI. Written from its documentation, and tested only on fakes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping

from ..errors import (
    CapacityError,
    ConfigError,
    CrashError,
    QuotaError,
    RunTimeoutError,
    TruncatedError,
)
from ..events import Event, Text, ToolCall, ToolResult, Unknown
from ..options import Options
from ..process import Command
from ..results import Denial
from ..usage import Charge, Tokens
from .base import Backend, Capabilities, Installation, Record
from .failures import ErrorPatterns, provider_failure
from .turn import Failure, Turn

_MODES = {"read-only": "plan", "edit": "accept-edits"}
_BYPASS = "--dangerously-skip-permissions"
_A_YEAR = "8760h"  # Left alone it gives up after five minutes, but the deadline is ours to keep.
_GAVE_UP = re.compile(r"^\[agy\] (print timeout .*)", re.M)
_STATUS = re.compile(r"\(code (\d{3})\)")
_ERRORS: ErrorPatterns = {
    r"no capacity|capacity_exhausted|high traffic": CapacityError,
    r"resource_exhausted|exhausted your capacity": QuotaError,
}


def failure_of(words: str) -> Failure:
    status = _STATUS.search(words)
    return provider_failure(words, status and int(status[1]), _ERRORS)


class Antigravity(Backend):
    name = "antigravity"
    tui = "adk_exec.backends.antigravity_tui:AntigravityTui"
    installation = Installation(
        "agy",
        "see https://antigravity.google/docs/cli/install",
        overrides=("ANTIGRAVITY_CLI_BIN", "AGY_CLI_BIN"),
        credential_variables=("GEMINI_API_KEY",),
        credential_files=(".gemini/antigravity-cli/antigravity-oauth-token",),
        config_files=(".gemini/antigravity-cli/settings.json",),
    )
    capabilities = Capabilities(options=frozenset({"model", "reasoning_effort"}))

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._model = self.options.model
        self._calls: set[str] = set()
        self._steps: dict[str, Tokens] = {}
        self._speaking: Record | None = None
        """The latest update of the step whose text is the message."""

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        return "google"

    def command(self) -> Command:
        turn, arguments = self.turn, self.arguments()
        # Its -p takes the prompt in argv. Only this pair of formats reads it from stdin.
        for flag in ("--input-format", "--output-format"):
            if arguments.given(flag) not in (None, "stream-json"):
                raise ConfigError(f"antigravity reads a prompt only with {flag} stream-json")
            arguments.value("stream-json", flag)
        arguments.value(_A_YEAR, "--print-timeout")
        if turn.allow == "yolo":
            arguments.switch(_BYPASS, "--mode")
        else:
            arguments.value(_MODES[turn.allow], "--mode", _BYPASS)
        for folder in filter(None, [turn.run_dir, turn.readable]):
            arguments.add("--add-dir", str(folder))
        arguments.value(self.options.model, "--model")
        arguments.value(self.options.reasoning_effort, "--effort")
        arguments.value(turn.session_id, "--conversation")
        return Command(arguments.ending_with(), spool=True)

    def standard_input(self) -> str:
        return json.dumps({"event": "user", "message": {"content": self.prompt()}}) + "\n"

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"event": "init", "conversation_id": str(session)}:
                self._model = (record.get("init") or {}).get("model") or self._model
                yield self.started(session)
            case {"event": "step_update", "step_update": dict(step)}:
                yield from self._step(step, record)
            case {"event": "result", "result": dict(result)}:
                yield from self._result(result)
            case _:
                yield Unknown(record)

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
            yield self.used(Charge(sum(self._steps.values(), Tokens()), self._model, "google"))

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
        report.ended, report.session_id = True, result.get("conversation_id") or report.session_id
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
            yield self.used(Charge(_tokens(result["usage"]), self._model, "google"))

    def conclude(self, exit_code: int | None, stderr: str) -> None:
        if gave_up := _GAVE_UP.search(stderr):  # It may call the partial answer a success.
            self.report.fail(Failure(RunTimeoutError, gave_up[1]))
        elif exit_code in (1, 3) and not self.report.ended:
            failure = failure_of("\n".join(stderr.strip().splitlines()[-3:]))
            if failure.error is not CrashError:
                self.report.fail(failure)


def _tokens(usage: Record) -> Tokens:
    kinds = ("input", "cache_read", "output", "thinking")
    given, cached, said, thought = (int(usage.get(f"{kind}_tokens", 0)) for kind in kinds)
    return Tokens(given, cached, output=said, reasoning=thought)
