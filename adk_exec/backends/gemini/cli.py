"""One turn through gemini's headless mode."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Mapping

from ...errors import AuthError, CrashError, InputError, RefusalError, shorten
from ...events import Event, Notice, Text, ToolCall, ToolResult, Unknown
from ...limits import MB
from ...options import Options
from ...process import Command
from ..base import Backend, Capabilities, Installation, Record
from ..turn import Failure, Turn
from . import confinement, ending, errors, responses
from .transcript import Transcript, charge

_STDIN_BYTES = 8 * MB
_ESCAPE_NOTE = "One backslash was put before each at sign above. It is not part of the text."
_HELP = "\nUsage: gemini "
_NO_AUTH_METHOD = 41
_STATUS_OF_EXIT = {status % 256: status for status in (401, 402, 403, 413, 429, 500, 502, 503, 504)}
_LAST_WORDS = re.compile(
    r"^An unexpected critical error occurred:\s*(.*?)(?: \(Status: (\d+)\))?$", re.M
)
_VALUE_START = re.compile(r'^[{\["]', re.M)


class Gemini(Backend):
    name = "gemini"
    tui = "adk_exec.backends.gemini.tui:GeminiTui"
    installation = Installation(
        "gemini",
        "npm install -g @google/gemini-cli",
        credential_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
        credential_files=(".gemini/oauth_creds.json", ".gemini/google_accounts.json"),
        config_files=(".gemini/settings.json",),
        companion_variables=(
            *("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "GOOGLE_GENAI_USE_VERTEXAI"),
            *("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
        ),
        relocations=(("GEMINI_CLI_HOME", "."),),
    )
    capabilities = Capabilities(longest_line=2000)

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._calls: dict[str, str] = {}
        self._prompt = ""
        self._format = "stream-json"
        self._pieces: list[str] = []
        self._transcript = Transcript(turn.env, turn.session_id or "")
        self._hindrance: Failure | None = None
        """The last thing that a hook or a limit did, which may not have ended the turn."""
        self._has_asked = True

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        return "google"

    @classmethod
    def warm_variant(cls, options: Options) -> type[Backend] | None:
        from .warm import WarmGemini, can_serve

        return WarmGemini if can_serve(options) else None

    def command(self) -> Command:
        self._prompt = self.prompt()
        if len(self._prompt.encode(errors="replace")) > _STDIN_BYTES:
            raise InputError(
                f"the prompt is over {_STDIN_BYTES // MB} MB, and gemini would drop the rest; "
                "attach the text as a file"
            )
        arguments = self.arguments()
        # Never its plain output unasked: that runs messages together and hides failures.
        self._format = arguments.given("--output-format", "-o") or "stream-json"
        self.is_plain = self._format != "stream-json"
        arguments.value(self._format, "--output-format", "-o")
        arguments.switch("--skip-trust")
        confinement.permit(arguments, self.turn)
        responses.forget(self.turn)
        responses.record(arguments, self.turn)
        arguments.value(self.options.model, "--model", "-m")
        self.choose_session(arguments)
        return Command(arguments.ending_with(), confinement.distrust(self.turn), spool=True)

    def prompt(self) -> str:
        prompt = super().prompt()
        if not self.turn.is_verbatim or "@" not in prompt:
            return prompt
        # Only a backslash stops it attaching a file, and it leaves that in for the model to see.
        escaped = prompt.replace("@", "\\@")
        return f"{escaped}\n{_ESCAPE_NOTE}\n"

    def standard_input(self) -> str:
        return self._prompt

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"type": "init", "session_id": str(session)}:
                yield self.started(session)
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self.report.extend_message(text)
                self._pieces.append(text)
                yield Text(text)
            case {"type": "message"}:
                pass
            case {"type": "tool_use", "tool_id": str(call), "tool_name": str(name)}:
                self._calls[call], self._pieces, self._hindrance = name, [], None
                yield ToolCall(call, name, dict(record.get("parameters") or {}))
            case {"type": "tool_result", "tool_id": str(call)}:
                name, error = self._calls.pop(call, ""), record.get("error") or {}
                if error and (no := confinement.denial(self.turn, name, error.get("message", ""))):
                    self.report.denials.append(no)
                if error.get("type") == "stop_execution":
                    self.complaint = f"Agent execution stopped: {error['message']}"
                    self._hindrance = errors.failure(self.complaint)
                output = str(record.get("output") or error.get("message", ""))
                yield ToolResult(call, output, record.get("status") != "success")
            case {"type": "error", "message": str(message)}:
                self.complaint = message
                if (failure := errors.failure(message)).error is RefusalError:
                    self._hindrance, self._pieces, self.report.message = failure, [], None
                yield Notice(message)
            case {"type": "result"}:
                self.report.ended = True
                if record.get("status") != "success":
                    error = record.get("error")
                    words = error.get("message") if isinstance(error, dict) else error
                    words = words or self.complaint
                    self.report.fail(errors.failure(words or "it reported an error"))
                self._has_asked = (record.get("stats") or {}).get("total_tokens") != 0
                models = (record.get("stats") or {}).get("models") or {}
                yield self.used(
                    *(charge(name, s) for name, s in models.items() if s["total_tokens"])
                )
            case _:
                yield Unknown(record)

    def conclude(self, exit_code: int | None, stderr: str) -> None:
        report = self.report
        if exit_code == _NO_AUTH_METHOD:
            report.fail(Failure(AuthError, shorten(stderr.strip(), 1000)))
        elif exit_code and not report.began and _HELP in stderr:  # Pages of help follow the cause.
            report.fail(Failure(CrashError, stderr.partition(_HELP)[0].strip()))
        elif report.failure and exit_code in _STATUS_OF_EXIT:
            report.fail(errors.failure(report.failure.message, _STATUS_OF_EXIT[exit_code]))
        elif exit_code and not report.failure and (found := _LAST_WORDS.findall(stderr)):
            words, status = found[-1]
            report.fail(errors.failure(words, int(status) if status else None))
        elif self._format == "json" and report.message:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                report.message = str(json.loads(report.message)["response"])
        elif self.is_plain and report.message and self.turn.is_verbatim:
            report.message = _without_progress(report.message)
        super().conclude(exit_code, stderr)
        if report.ended and not report.abandoned:
            self._check_ending()

    def _check_ending(self) -> None:
        turn, report, transcript = self.turn, self.report, self._transcript
        if report.session_id != turn.session_id:
            transcript = Transcript(turn.env, report.session_id or "", from_start=True)
        transcript.catch_up()
        if not report.failure and (failure := self._hidden_failure(transcript)):
            report.fail(failure)
        if report.message and transcript.last == "reply" and not report.lost_a_line:
            report.message = ending.last_message(self._pieces, transcript.reply)
        if not self.is_plain:  # Plain output would not show its work.
            ending.settle_session(turn, report, transcript, has_spoken=bool(self._pieces))

    def _hidden_failure(self, transcript: Transcript) -> Failure | None:
        hindrance = self._hindrance
        if hindrance and (not self._pieces or transcript.last in ("request", "rollback")):
            return hindrance
        if transcript.last is None and not (self._has_asked or self._pieces or self.report.worked):
            return ending.TOO_LONG  # It deletes the transcript of a session that stayed empty.
        unsent = None if self.report.message else hindrance or ending.TOO_LONG
        return ending.failure(self.turn, transcript, unsent)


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
