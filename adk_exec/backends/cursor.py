"""Cursor's CLI. Written from its documentation, and tested only on fakes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping

from ..errors import AuthError, CapacityError, ContextLimitError, CrashError, QuotaError
from ..events import Event, Notice, Reasoning, Text, ToolCall, ToolResult, Unknown
from ..options import Options
from ..process import Command
from ..results import Denial
from ..usage import Charge, Tokens
from .arguments import Arguments
from .base import Backend, Capabilities, Channel, Installation, Record
from .failures import ErrorPatterns, provider_failure
from .turn import Turn

_VARIANT = re.compile(r"(.+?)(?:-(?:none|low|medium|high|xhigh|extra-high))?(-fast)?")
_REFUSALS = ("rejected", "permissionDenied", "writePermissionDenied")
_ERRORS: ErrorPatterns = {
    r"conversation (is )?too long": ContextLimitError,
    r"high (demand|load)|\[unavailable\]": CapacityError,
    r"hit your .{0,30}limit|out of usage|resource_exhausted": QuotaError,
    r"agent login": AuthError,
}


class Cursor(Backend):
    name = "cursor"
    tui = "adk_exec.backends.cursor_tui:CursorTui"
    installation = Installation(
        "agent",
        "curl https://cursor.com/install -fsS | bash",
        overrides=("CURSOR_CLI_BIN",),
        credential_variables=("CURSOR_API_KEY",),
        credential_files=(".config/cursor/auth.json",),
        config_files=(".cursor/cli-config.json",),
        relocations=(("XDG_CONFIG_HOME", ".config"),),
    )
    capabilities = Capabilities(options=frozenset({"model", "reasoning_effort"}))

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._model: str | None = None
        self._is_partial = self._has_spoken = False

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        return "cursor"

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.switch("--print", "-p")
        output_format = arguments.given("--output-format") or "stream-json"
        self.is_plain = output_format == "text"
        self._is_partial = arguments.given("--stream-partial-output") is not None
        arguments.value(output_format, "--output-format")
        self.permit(arguments)
        self._model = arguments.given("--model") or self._variant()
        arguments.value(self._model, "--model")
        arguments.value(self.turn.session_id, "--resume")
        return Command(arguments.ending_with(), spool=True)

    def permit(self, arguments: Arguments) -> None:
        arguments.switch("--trust")
        if arguments.given("--force", "-f", "--yolo") is not None:
            return
        if self.turn.allow == "yolo":
            arguments.add("--force")
            return
        arguments.value("enabled", "--sandbox")
        if self.turn.allow == "read-only":  # Its plan mode would answer with a plan.
            arguments.value("ask", "--mode", "--plan")

    def _variant(self) -> str | None:
        """It has no flag for effort: that is a suffix of the model's name, or a parameter in it."""
        model, effort = self.options.model, self.options.reasoning_effort
        if not model or not effort:
            return model
        family, bracket, inside = model.removesuffix("]").partition("[")
        if bracket:
            others = [p for p in inside.split(",") if p and not p.startswith("effort=")]
            return f"{family}[{','.join([*others, f'effort={effort}'])}]"
        parts = _VARIANT.fullmatch(model)
        return f"{parts[1]}-{effort}{parts[2] or ''}" if parts else model

    async def converse(self, channel: Channel) -> None:
        if self.options.reasoning_effort and not self.options.model:
            ignored = "cursor takes an effort only as part of a model's name; give --model too"
            await channel.emit(Notice(ignored, "warning"))
        await super().converse(channel)

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                self._model = self._model or record.get("model")
                yield self.started(session)
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                is_delta = "timestamp_ms" in record and "model_call_id" not in record
                text = "".join(block["text"] for block in blocks if block["type"] == "text")
                if text and (is_delta or not self._is_partial):  # Else it repeats the deltas.
                    self._has_spoken = True
                    self.report.extend_message(text)
                    yield Text(text)
            case {"type": "thinking", "text": str(text)}:
                yield Reasoning(text)
            case {"type": "retry", "subtype": "starting"}:
                self.report.message = None  # The text of the stream that broke.
                yield Notice("cursor is retrying")
            case {"type": "user" | "thinking" | "retry" | "connection"}:
                pass
            case {"type": "tool_call", "subtype": "started" | "completed" as step}:
                yield self._tool(str(record["call_id"]), record["tool_call"], step == "started")
            case {"type": "result"}:
                yield from self._result(record)
            case _:
                yield Unknown(record)

    def _tool(self, call: str, described: Record, is_start: bool) -> Event:
        key = next((key for key in described if key.endswith("ToolCall")), "function")
        tool = described[key]
        name = tool["name"] if key == "function" else key.removesuffix("ToolCall")
        if is_start:
            given = {"arguments": tool["arguments"]} if "arguments" in tool else tool.get("args")
            return ToolCall(call, name, dict(given or {}))
        result = tool.get("result") or {}
        if refusal := next((result[key] for key in _REFUSALS if key in result), None):
            self.report.denials.append(
                Denial(name, str(refusal.get("command") or refusal.get("path") or ""))
            )
        is_error = bool(result) and "success" not in result
        return ToolResult(call, json.dumps(result.get("success", result)), is_error)

    def _result(self, record: Record) -> Iterable[Event]:
        report, text = self.report, record.get("result")
        report.ended, report.session_id = True, record.get("session_id") or report.session_id
        if record.get("is_error") or record.get("subtype") != "success":
            words = record.get("error") or text or "it reported an error"
            report.fail(provider_failure(words, None, _ERRORS))
        elif text and isinstance(text, str) and not self._has_spoken:
            report.message = text  # Only then, as it runs progress and answer together.
        if usage := record.get("usage"):
            kinds = ("input", "cacheRead", "cacheWrite", "output")
            tokens = Tokens(*(int(usage.get(f"{kind}Tokens", 0)) for kind in kinds))
            yield self.used(Charge(tokens, self._model, "cursor"))

    def conclude(self, exit_code: int | None, stderr: str) -> None:
        """A failed run has no result record: its cause is the last thing on stderr."""
        if exit_code == 1 and not self.report.ended:
            lines = stderr.strip().splitlines()
            # An error's details follow it, on many lines.
            starts = [n for n, line in enumerate(lines) if re.match(r"\w*Error: ", line)]
            failure = provider_failure("\n".join(lines[max(starts, default=-3) :]), None, _ERRORS)
            if failure.error is not CrashError:
                self.report.fail(failure)
