"""Reading cursor's stream-json output."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from ...errors import CrashError
from ...events import Event, Notice, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...protocols.json_lines import Record
from ...results import Denial
from ...usage import Charge, Tokens
from ..failures import by_kind, provider_failure
from ..parser import Parser
from ..turn import Failure

_REFUSALS = ("rejected", "permissionDenied", "writePermissionDenied")
_NO_SANDBOX = "Sandbox mode is enabled but not available"
# Its own advice, `agent sandbox disable`, would lose to our flag.
_SANDBOX_ADVICE = (
    "its sandbox cannot start on this system, as happens where AppArmor restricts user "
    "namespaces. Give --extra-args=--sandbox=disabled, so that it runs only the commands on its "
    "own allowlist, or --allow yolo where full access is safe"
)
_ERRORS = by_kind(
    context_limit=r"conversation (is )?too long",
    capacity=r"high (demand|load)|\[unavailable\]",
    quota=r"hit your .{0,30}limit|out of usage|resource_exhausted",
    auth=r"agent login",
)


class CursorParser(Parser):
    model: str | None = None
    is_partial = _has_spoken = False

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                self.model = self.model or record.get("model")
                yield self.started(session)
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                is_delta = "timestamp_ms" in record and "model_call_id" not in record
                text = "".join(block["text"] for block in blocks if block["type"] == "text")
                if text and (is_delta or not self.is_partial):  # Else it repeats the deltas.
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
            detail = refusal.get("command") or refusal.get("path") or ""
            self.report.denials.append(Denial(name, str(detail)))
        is_error = bool(result) and "success" not in result
        return ToolResult(call, json.dumps(result.get("success", result)), is_error)

    def _result(self, record: Record) -> Iterable[Event]:
        report, text = self.report, record.get("result")
        report.end()
        report.session_id = record.get("session_id") or report.session_id
        if record.get("is_error") or record.get("subtype") != "success":
            words = record.get("error") or text or "it reported an error"
            report.fail(provider_failure(words, None, _ERRORS))
        elif text and isinstance(text, str) and not self._has_spoken:
            report.message = text  # Only then, as it runs progress and answer together.
        if usage := record.get("usage"):
            kinds = ("input", "cacheRead", "cacheWrite", "output")
            tokens = Tokens(*(int(usage.get(f"{kind}Tokens", 0)) for kind in kinds))
            yield self.record_usage(Charge(tokens, self.model, "cursor"))

    def on_exit(self, exit_code: int | None, stderr: str) -> None:
        """A failed run has no result record: its cause is the last thing on stderr."""
        if exit_code and not self.report.has_started and _NO_SANDBOX in stderr:
            self.report.fail(Failure(CrashError, _SANDBOX_ADVICE))
        elif exit_code == 1 and not self.report.has_ended:
            lines = stderr.strip().splitlines()
            # An error's details follow it, on many lines.
            starts = [n for n, line in enumerate(lines) if re.match(r"\w*Error: ", line)]
            failure = provider_failure("\n".join(lines[max(starts, default=-3) :]), None, _ERRORS)
            if failure.error is not CrashError:
                self.report.fail(failure)
