"""What `gemini --acp` does beyond, or against, the protocol."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ...errors import ConfigError, CrashError
from ...process import Command
from ...protocols.acp.session import SessionError
from ...protocols.json_lines import Record, dict_at, dicts_in, text_of
from ...protocols.jsonrpc import RpcError
from ...usage import Charge
from ..acp.errors import STOPS
from ..acp.quirks import AgentQuirks, notice, text_content
from ..arguments import Arguments
from ..turn import Failure, Report, Turn
from . import errors, images, outcome, permissions, policy, recording, servers
from .transcript import Transcript

_NOT_OFFERED = re.compile(r'Tool ".*" not found in registry\.')
_NEWS = {  # What it sends as if the model had said or thought it.
    "agent_message_chunk": re.compile(r"\[MODE_UPDATE\] \w+$"),
    "agent_thought_chunk": re.compile(r"\[Retry \d+/\d+\] |_\[Stream interrupted"),
}
_DROPPED = Failure(CrashError, "gemini dropped a reply that was empty, malformed or blocked")
_KINDS = {"run_shell_command": "execute", "write_file": "edit", "replace": "edit"}


def set_trust(arguments: Arguments, turn: Turn, *, is_wanted: bool) -> None:
    """Trust the folder, unless a read-only run would then obey the repository."""
    settings = permissions.repository_settings(turn.run_dir, turn.home)
    if not settings or turn.allow != "read-only":
        if is_wanted:
            arguments.switch("--skip-trust")
    elif servers.of(turn):
        raise ConfigError(
            "gemini cannot be read-only and use lent tools or mcp_servers here: it would obey "
            f"{settings}; use another agent, or --allow edit if you trust the repository"
        )
    else:
        arguments.withdraw("--skip-trust", has_value=False)


class GeminiQuirks(AgentQuirks):
    has_message_ids = True
    error_patterns = errors.PATTERNS
    command_marks = ("/", "$")
    _transcript: Transcript
    _recording: recording.Recording

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._told: set[str] = set()
        self._steps = self._restarts = 0
        self._is_retrying = self._has_retried = False
        self._pieces: list[str] = []
        self._finished_pieces = 0
        self.start_log = servers.StartLog(turn)

    @classmethod
    def recognises(cls, programs: Sequence[str], argv: Sequence[str]) -> bool:
        is_gemini = any(name in ("gemini", "gemini-cli") for name in programs)
        return is_gemini and any(flag in argv for flag in ("--acp", "--experimental-acp"))

    def restricted(self, argv: list[str]) -> Command:
        arguments = Arguments(argv, ())
        # It starts no MCP server in a folder that it does not trust.
        set_trust(arguments, self.turn, is_wanted=bool(servers.of(self.turn)))
        servers.check(arguments, self.turn)
        if self.turn.allow == "read-only":
            permissions.withhold(arguments, self.turn, "read-only")
        elif arguments.given("--approval-mode") != "plan":
            permissions.withhold(arguments, self.turn, "yolo")  # It asks about the rest.
        recording.request(arguments, self.turn)
        env = permissions.distrust(self.turn) | self.start_log.env
        return Command(arguments.ending_with(), env)

    def servers(self) -> list[Record]:
        declared = super().servers()
        for header in (header for server in declared for header in server.get("headers", ())):
            header["value"] = servers.escaped(header["value"])
        return declared

    def text(self, prompt: str) -> list[Record]:
        return super().text(prompt) + images.as_resources(self.turn)

    def begin(self, session_id: str) -> None:
        self._transcript = Transcript(self.turn.env, session_id)
        if problem := self.start_log.problem():
            raise SessionError(problem)
        self._recording = recording.Recording(self.turn)

    def amended(self, update: Record) -> Iterable[Record]:
        what, text = update["sessionUpdate"], str(dict_at(update, "content").get("text"))
        yield from self._withheld(self._steps)
        if what in _NEWS and _NEWS[what].match(text):
            self._is_retrying |= bool(dict_at(update, "_meta").get("retry"))
            self._has_retried |= text.startswith("[Retry")
            yield notice(text)
        elif what == "agent_message_chunk":
            self._restarts += bool(dict_at(update, "_meta").get("reset"))
            self._pieces.append(text)
            yield update | {"messageId": f"{self._steps}.{self._restarts}"}
        elif what in ("tool_call", "tool_call_update"):
            yield self._named(update)
        else:
            if what == "usage_update":  # One comes at the end of each of the model's replies.
                self._steps, self._is_retrying = self._steps + 1, False
                self._finished_pieces = len(self._pieces)
            yield update

    def _named(self, update: Record) -> Record:
        call = str(update.get("toolCallId"))
        self._told.add(call)
        _, name, given = self._transcript.calls.get(call, (0, call.partition("__")[0], None))
        known: Record = {"name": name, "rawInput": given}
        if update.get("kind") == "execute" and name == policy.SHELL and "title" in update:
            # The title is the line that will run, and is there even if the transcript is not.
            known["rawInput"] = (given or {}) | {"command": update["title"]}
        if update.get("status") == "failed":
            error = text_of([dict_at(c, "content") for c in dicts_in(update.get("content"))])
            if name != policy.SHELL or _NOT_OFFERED.fullmatch(error):  # Not a granted one.
                known["denial"] = permissions.denial(self.turn, name, error)
        return update | known

    def _withheld(self, before: float) -> Iterable[Record]:
        """It says nothing of a call to a tool that it was not offered."""
        self._transcript.read_new_lines()
        # A copy, because handling one call reads the transcript again, and gemini is still writing.
        for call, (step, name, _) in list(self._transcript.calls.items()):
            error = self._transcript.errors.get(call, "")
            if step < before and call not in self._told and _NOT_OFFERED.fullmatch(error):
                told = {"sessionUpdate": "tool_call", "toolCallId": call, "status": "failed"}
                yield self._named(told | {"kind": _KINDS.get(name), "content": text_content(error)})

    @property
    def has_dropped_the_prompt(self) -> bool:
        """It does when a turn is cancelled before its first reply is complete."""
        return self._transcript.has_lost_its_start

    def unreported_calls(self) -> Iterable[Record]:
        return self._withheld(float("inf"))

    def charges(self) -> list[Charge]:
        self._transcript.read_new_lines()
        return self._transcript.charges()

    def prompt_failure(self, error: RpcError) -> Failure:
        # It gives 500 for any error with no status, as for an unknown model. A real one is retried.
        if error.code == 500 and not self._has_retried:
            return errors.failure(error)
        return super().prompt_failure(error)

    def finish(self, report: Report, told: Failure | None) -> None:
        super().finish(report, self._failure(told, report.message))
        if report.message and self._transcript.last == "reply":
            last = outcome.last_message(self._pieces, self._transcript.reply) or ""
            report.message = min(report.message, last, key=len) or None
        outcome.settle_session(self.turn, report, self._transcript, has_spoken=bool(self._pieces))

    def _failure(self, told: Failure | None, message: str | None) -> Failure | None:
        self._transcript.read_new_lines()
        if told == STOPS["max_tokens"]:  # It never means the reply by that.
            return outcome.TOO_LONG
        if told:
            return told
        # It reports an ordinary end when its retries run out, or a stream ends after a tool call.
        has_new_text = len(self._pieces) > self._finished_pieces
        seems_broken = self._is_retrying or (self._steps > 0 and has_new_text)
        unsent = None if has_new_text else outcome.STOPPED
        failure = outcome.failure(
            self._recording, self._transcript, message, unsent, seems_broken=seems_broken
        )
        is_dropped = failure == outcome.STOPPED and self._transcript.last == "rollback"
        return _DROPPED if is_dropped else failure
