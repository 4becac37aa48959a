"""Google's Gemini CLI."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Mapping

from ..errors import AuthError, CrashError, InputError, shorten
from ..events import Event, Notice, Text, ToolCall, ToolResult, Unknown
from ..limits import MB
from ..options import Options
from ..process import Command
from ..results import Denial
from ..usage import Charge, Tokens
from .arguments import Arguments
from .base import Backend, Capabilities, Installation, Record
from .dotenv import blanked
from .failures import provider_failure
from .turn import Failure, Turn

_MODES = {"read-only": "default", "edit": "auto_edit", "yolo": "yolo"}
# Leaving plan mode switches to yolo, so no approval mode is a boundary without this.
_ESCAPES = ["enter_plan_mode", "exit_plan_mode", "run_shell_command"]
_DENIED = {"edit": _ESCAPES, "read-only": [*_ESCAPES, "write_file", "replace", "save_memory"]}
_OUTSIDE = "Path not in workspace"
_SAFE_FROM_A_REPOSITORY = (  # What gemini itself takes from a folder that it does not trust.
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
)
_STDIN_BYTES = 8 * MB
_ESCAPE_NOTE = "One backslash was put before each at sign above. It is not part of the text."
_HELP = "\nUsage: gemini "
_NO_AUTH_METHOD = 41
_STATUS_OF_EXIT = {status % 256: status for status in (401, 403, 429, 503)}
_LAST_WORDS = re.compile(
    r"^An unexpected critical error occurred:\s*(.*?)(?: \(Status: (\d+)\))?$", re.M
)
_VALUE_START = re.compile(r'^[{\["]', re.M)


class Gemini(Backend):
    name = "gemini"
    installation = Installation(
        "gemini",
        "npm install -g @google/gemini-cli",
        credential_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
        credential_files=(".gemini/oauth_creds.json", ".gemini/google_accounts.json"),
        config_files=(".gemini/settings.json",),
    )
    capabilities = Capabilities(longest_line=2000)

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._calls: dict[str, str] = {}
        self._prompt = ""
        self._format = "stream-json"

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        return "google"

    def command(self) -> Command:
        self._prompt = self.prompt()
        if len(self._prompt.encode(errors="replace")) > _STDIN_BYTES:
            raise InputError(
                f"the prompt is over {_STDIN_BYTES // MB} MB, and gemini would drop the rest; "
                "attach the text as a file"
            )
        arguments = self.arguments()
        usual = "text" if self.options.need_events is False else "stream-json"
        self._format = arguments.given("--output-format", "-o") or usual
        self.is_plain = self._format != "stream-json"
        arguments.value(self._format, "--output-format", "-o")
        self.permit(arguments)
        arguments.value(self.options.model, "--model", "-m")
        self.choose_session(arguments)
        return Command(arguments.ending_with(), self.distrust(), spool=True)

    def distrust(self) -> dict[str, str]:
        """The variables that keep a repository's config out of a read-only run."""
        if self.turn.allow != "read-only":
            return {}
        # It decides on hooks and MCP servers before it sees --skip-trust, but on .env after.
        blanks = blanked(self.turn, (".gemini/.env", ".env"), _SAFE_FROM_A_REPOSITORY)
        return blanks | {"GEMINI_CLI_TRUST_WORKSPACE": "false"}

    def permit(self, arguments: Arguments) -> None:
        arguments.switch("--skip-trust")
        if self.turn.readable:
            arguments.add(f"--include-directories={self.turn.readable}")
        if arguments.given("--approval-mode", "--yolo", "-y") is not None:
            return
        arguments.add("--approval-mode", _MODES[self.turn.allow])
        if denied := _DENIED.get(self.turn.allow):
            policy = self.turn.scratch / "policy.toml"
            rule = f'toolName = {json.dumps(denied)}\ndecision = "deny"\npriority = 999'
            policy.write_text(f"[[rule]]\n{rule}\n")
            arguments.add(f"--policy={policy}")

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
                yield Text(text)
            case {"type": "message"}:
                pass
            case {"type": "tool_use", "tool_id": str(call), "tool_name": str(name)}:
                self._calls[call] = name
                yield ToolCall(call, name, dict(record.get("parameters") or {}))
            case {"type": "tool_result", "tool_id": str(call)}:
                name, error = self._calls.pop(call, ""), record.get("error") or {}
                if error and name in _DENIED.get(self.turn.allow, ()):
                    self.report.denials.append(Denial(name))
                elif self.turn.allow == "edit" and error.get("message", "").startswith(_OUTSIDE):
                    self.report.denials.append(Denial(name, "outside the working directory"))
                output = str(record.get("output") or error.get("message", ""))
                yield ToolResult(call, output, record.get("status") != "success")
            case {"type": "error", "message": str(message)}:
                self.complaint = message
                yield Notice(message)
            case {"type": "result"}:
                self.report.ended = True
                if record.get("status") != "success":
                    words = (record.get("error") or {}).get("message") or self.complaint
                    self.report.fail(provider_failure(words or "it reported an error"))
                models = (record.get("stats") or {}).get("models") or {}
                yield self.used(
                    *(_charge(name, s) for name, s in models.items() if s["total_tokens"])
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
            report.fail(provider_failure(report.failure.message, _STATUS_OF_EXIT[exit_code]))
        elif exit_code and not report.failure and (found := _LAST_WORDS.findall(stderr)):
            words, status = found[-1]
            report.fail(provider_failure(words, int(status) if status else None))
        elif self._format == "json" and report.message:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                report.message = str(json.loads(report.message)["response"])
        elif self.is_plain and report.message and self.turn.is_verbatim:
            report.message = _without_progress(report.message)
        super().conclude(exit_code, stderr)


def _charge(model: str, stats: Record) -> Charge:
    given, cached, said = stats["input_tokens"], stats.get("cached", 0), stats["output_tokens"]
    thought = max(0, stats["total_tokens"] - given - said)
    tokens = Tokens(given - cached, cached, output=said + thought, reasoning=thought)
    return Charge(tokens, model, "google")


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
