"""Reading gemini's headless output, and its transcript for what that leaves out."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable

from ...errors import AuthError, CrashError, RefusalError, shorten
from ...events import Event, Notice, Text, ToolCall, ToolResult, Unknown
from ...protocols.json_lines import Record, dict_at
from ..parser import Parser
from ..turn import Failure, Turn
from . import errors, images, outcome, permissions
from .recording import Recording
from .servers import StartLog
from .transcript import Transcript, charge

_HELP = "\nUsage: gemini "
_NO_AUTH_METHOD = 41
_STATUSES = (400, 401, 402, 403, 413, 422, 429, 500, 502, 503, 504)
_STATUS_OF_EXIT = {status % 256: status for status in _STATUSES}
_LAST_WORDS = re.compile(
    r"^An unexpected critical error occurred:\s*(.*?)(?: \(Status: (\d+)\))?$", re.M
)
_VALUE_START = re.compile(r'^[{\["]', re.M)


class GeminiParser(Parser):
    def __init__(self, turn: Turn, name: str) -> None:
        super().__init__(turn, name)
        self._calls: dict[str, str] = {}
        self.format = "stream-json"
        self._pieces: list[str] = []
        self._transcript = Transcript(turn.env, turn.session_id or "")
        self._obstacle: Failure | None = None
        """The last thing that a hook or a limit did, which may not have ended the turn."""
        self._has_asked = True
        self.start_log = StartLog(turn)
        self._recording = Recording(turn)

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"type": "init", "session_id": str(session)}:
                if not self._lacks_a_server():
                    yield self.started(session)
                if self.turn.images:
                    yield Notice(images.NOT_SENT, "warning")
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self.report.extend_message(text)
                self._pieces.append(text)
                yield Text(text)
            case {"type": "message"}:
                pass
            case {"type": "tool_use", "tool_id": str(call), "tool_name": str(name)}:
                self._calls[call], self._pieces, self._obstacle = name, [], None
                yield ToolCall(call, name, dict_at(record, "parameters"))
            case {"type": "tool_result", "tool_id": str(call)}:
                name, error = self._calls.pop(call, ""), record.get("error") or {}
                if error and (no := permissions.denial(self.turn, name, error.get("message", ""))):
                    self.report.denials.append(no)
                if error.get("type") == "stop_execution":
                    self.pending_error = f"Agent execution stopped: {error['message']}"
                    self._obstacle = errors.failure(self.pending_error)
                output = str(record.get("output") or error.get("message", ""))
                yield ToolResult(call, output, record.get("status") != "success")
            case {"type": "error", "message": str(message)}:
                self.pending_error = message
                if (failure := errors.failure(message)).error is RefusalError:
                    self._obstacle, self._pieces, self.report.message = failure, [], None
                yield Notice(message)
            case {"type": "result"}:
                self.report.end()
                if record.get("status") != "success":
                    error = record.get("error")
                    words = error.get("message") if isinstance(error, dict) else error
                    words = words or self.pending_error
                    self.report.fail(errors.failure(words or "it reported an error"))
                stats = record.get("stats") or {}
                self._has_asked = stats.get("total_tokens") != 0
                models = (stats.get("models") or {}).items()
                yield self.record_usage(*(charge(m, s) for m, s in models if s["total_tokens"]))
            case _:
                yield Unknown(record)

    def on_exit(self, exit_code: int | None, stderr: str) -> None:
        report = self.report
        if report.ends_process or self._lacks_a_server():
            return
        if exit_code == _NO_AUTH_METHOD:
            report.fail(Failure(AuthError, shorten(stderr.strip(), 1000)))
        elif exit_code and not report.has_started and _HELP in stderr:  # Help follows the cause.
            report.fail(Failure(CrashError, stderr.partition(_HELP)[0].strip()))
        elif report.failure and exit_code in _STATUS_OF_EXIT:
            report.fail(errors.failure(report.failure.message, _STATUS_OF_EXIT[exit_code]))
        elif exit_code and not report.failure and (found := _LAST_WORDS.findall(stderr)):
            words, status = found[-1]
            report.fail(errors.failure(words, int(status) if status else None))
        elif self.format == "json" and report.message:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                report.message = str(json.loads(report.message)["response"])
        elif self.is_plain and report.message and self.turn.is_verbatim:
            report.message = _without_progress(report.message)
        super().on_exit(exit_code, stderr)
        if report.has_ended and not report.ends_process:
            self._check_ending()

    def _lacks_a_server(self) -> bool:
        if problem := self.start_log.problem():
            self.report.abandon(Failure(CrashError, problem))
        return bool(problem)

    def _check_ending(self) -> None:
        turn, report, transcript = self.turn, self.report, self._transcript
        if report.session_id != turn.session_id:
            transcript = Transcript(turn.env, report.session_id or "", from_start=True)
        transcript.read_new_lines()
        if not report.failure and (failure := self._hidden_failure(transcript)):
            report.fail(failure)
        if report.message and transcript.last == "reply" and not report.skipped_oversize_line:
            report.message = outcome.last_message(self._pieces, transcript.reply)
        if not self.is_plain:  # Plain output would not show its work.
            outcome.settle_session(turn, report, transcript, has_spoken=bool(self._pieces))

    def _hidden_failure(self, transcript: Transcript) -> Failure | None:
        obstacle = self._obstacle
        if obstacle and (not self._pieces or transcript.last in ("request", "rollback")):
            return obstacle
        has_worked = self._has_asked or self._pieces or self.report.called_a_tool
        if transcript.last is None and not has_worked:
            return outcome.TOO_LONG  # It deletes the transcript of a session that stayed empty.
        unsent = None if self.report.message else obstacle or outcome.TOO_LONG
        return outcome.failure(self._recording, transcript, self.report.message, unsent)


def _without_progress(text: str) -> str:
    """Plain output runs a turn's messages together; a typed answer is the JSON at its end."""
    decoder = json.JSONDecoder()
    position = 0
    while start := _VALUE_START.search(text, position):
        try:
            _, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:  # No piece of a broken value may pass for an answer.
            position = max(error.pos, start.end())
        except (ValueError, RecursionError):
            break
        else:
            if position == len(text):
                return text[start.start() :]
    return text
