"""Reading the records of `opencode run`, and its database for what they leave out."""

from __future__ import annotations

from collections.abc import Iterable

from ...errors import CrashError
from ...events import Event, Reasoning, Text, ToolCall, ToolResult, Unknown
from ...protocols.json_lines import Record
from ..parser import Parser
from ..turn import Failure, Turn
from . import equipment, errors, outcome, permissions
from .outcome import Step
from .transcript import Transcript, database_of


class OpenCodeParser(Parser):
    def __init__(self, turn: Turn, name: str) -> None:
        super().__init__(turn, name)
        self._transcript = Transcript(database_of(turn.env))
        self._steps = [Step()]

    def translate(self, record: Record) -> Iterable[Event]:
        if isinstance(session := record.get("sessionID"), str) and not self.report.has_started:
            yield self.started(session)
        match record:
            case {"type": "step_start"}:  # After an error too, if it recovers.
                self._begin_step(record.get("part", {}).get("messageID", ""))
            case {"type": "text", "part": {"metadata": {"compaction_continue": True}}}:
                self._step.is_summary = self._step.replaces_prompt = True
                self._settle(is_over=False)
            case {"type": "text", "part": {"text": str(text)}}:
                if not self._step.is_summary:
                    if not self.report.has_ended:  # A failed request's text follows its error.
                        self.report.extend_message(text)
                        self._step.text += text
                    yield Text(text)
            case {"type": "reasoning", "part": {"text": str(text)}}:
                yield Reasoning(text)
            case {"type": "tool_use", "part": {"callID": str(call), "tool": name, "state": state}}:
                is_provider_s = "providerExecuted" in (record["part"].get("metadata") or ())
                if not (self._step.finish or self._step.error):
                    self._step.text = ""
                    self._step.calls_tools |= not is_provider_s
                yield from self._tool(call, name, state)
            case {"type": "step_finish", "part": dict(counts)}:
                yield from self._finish_step(counts)
            case {"type": "error", "error": dict(error)}:
                self._fail_step(error)
            case _:
                yield Unknown(record)

    def on_exit(self, exit_code: int | None, stderr: str) -> None:
        report = self.report
        if exit_code in (0, 1) and not (report.has_ended or report.skipped_oversize_line):
            self._settle(is_over=True)
        # It exits with 1 after any error, even an overflow that it recovered from.
        has_compacted = any(step.is_summary for step in self._steps)
        self.excuses_exit_code = exit_code == 1 and has_compacted and report.has_ended
        if exit_code and stderr.startswith("opencode run ["):  # Its help, and no cause.
            words = [*(self.options.cmd or ())[1:], *(self.options.extra_args or ())]
            flags = ", ".join(word.partition("=")[0] for word in words if word.startswith("-"))
            suspect = flags or "its version"
            self.report.fail(Failure(CrashError, f"it refused its arguments; check {suspect}"))

    def _tool(self, call: str, name: str, state: Record) -> Iterable[Event]:
        given, error = dict(state.get("input") or {}), str(state.get("error") or "")
        if name == "invalid":  # Its stand-in for a tool that was not offered.
            name, error, given = given.get("tool", name), given.get("error", ""), {}
        if denial := permissions.denial(name, given, error):
            self.report.denials.append(denial)
        yield ToolCall(call, name, given)
        yield ToolResult(call, error or str(state.get("output") or ""), bool(error))

    @property
    def _step(self) -> Step:
        return self._steps[-1]

    def _begin_step(self, message: str = "") -> None:
        last = self._step
        if last.finish or last.error:
            is_summary = (last.error or {}).get("name") == errors.OVERFLOW
        else:  # The first request, or one that is being retried.
            is_summary = self._steps.pop().is_summary
        self._steps.append(Step(is_summary=is_summary or self._transcript.is_summary(message)))
        self.report.reopen(afresh=True)

    def _fail_step(self, error: Record) -> None:
        if self._step.finish or self._step.error:  # It failed at once, and so had no `step_start`.
            has_answered = isinstance(outcome.judge(self._steps), str)
            self._begin_step()
            self._step.is_summary |= has_answered  # It has nothing else to ask for then.
        self._step.error = error
        self._settle(is_over=error.get("name") != errors.OVERFLOW or self._step.is_summary)

    def _finish_step(self, part: Record) -> Iterable[Event]:
        step = self._step
        step.finish = str(part.get("reason") or "unknown")
        self._settle(is_over=not step.is_summary)
        if part.get("tokens"):
            info = self._transcript.message(part.get("messageID", ""))
            source = info.get("providerID"), info.get("modelID")
            if not all(source):
                source = (equipment.model(self.turn) or "").partition("/")[::2]
            yield self.record_usage(*self.report.charges, outcome.charge(part, *source))

    def _settle(self, *, is_over: bool) -> None:
        if self.report.ends_process:
            return
        self.report.reopen(afresh=True)
        if is_over and (found := outcome.judge(self._steps)) is not None:
            outcome.settle(self.report, found)
        outcome.stop_if_futile(self.report, self._steps)
