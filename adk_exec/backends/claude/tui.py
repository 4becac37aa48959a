"""Claude Code's terminal interface."""

from __future__ import annotations

import uuid
from collections.abc import Iterable

from ...errors import RefusalError
from ...process import Command
from ...protocols.json_lines import Record, text_of
from ..tui import INTERRUPTED, End, Prompt, TranscriptEntry, Tui
from ..turn import Failure
from . import errors
from .oneshot import Claude
from .outcome import Reply

# Set when claude is the caller. They would make this one a child, with no transcript of its own.
_NESTING = ("CLAUDECODE", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_SESSION_ID")
_COMMAND = "<command-name>"


class ClaudeTui(Tui):
    ready = r"^─{10,}.*\n\u276f"
    dialogs = (
        r"Trust this .*|Do you want to .*|Choose the text style|Select login method"
        r"|Bypass Permissions mode|(?i:enter to (confirm|select)|esc to cancel)"
    )
    clear_key = "C-c"

    def __init__(self, memory: dict[str, str]) -> None:
        super().__init__(memory)
        self._reply = Reply()
        self._is_working = self._is_command = False

    def command(self, cli: Claude) -> Command:
        turn, arguments = cli.turn, cli.arguments()
        env = cli.configure(arguments)
        session = arguments.value(uuid.uuid4(), "--session-id", "--resume", "-r")
        folder = turn.run_dir / (turn.env.get("CLAUDE_CONFIG_DIR") or turn.home / ".claude")
        self.memory |= {"folder": str(folder), "pattern": f"projects/*/{session}.jsonl"}
        return Command(arguments.ending_with(), env | dict.fromkeys(_NESTING))

    def translate(self, record: Record) -> Iterable[TranscriptEntry]:
        match record:
            case {"isSidechain": True} | {"isCompactSummary": True}:
                pass
            case {"type": "user", "isMeta": True, "message": {"content": content}}:
                self._reply.take_note(text_of(content))
            case {"type": "user", "message": {"content": content}} if text := text_of(content):
                if text.startswith("[Request interrupted"):
                    yield self._end(INTERRUPTED)
                elif not (self._is_working and text.startswith(_COMMAND)):
                    self._reply, self._is_command = Reply(), text.startswith(_COMMAND)
                    self._is_working = not self._is_command
                    yield Prompt(text)
            case {"type": "user"}:  # A tool's result.
                self._reply = Reply()
            case {"attachment": {"type": "queued_command", "prompt": content}}:
                yield Prompt(text_of(content))
            case {"attachment": {"type": "hook_stopped_continuation", "message": str(words)}}:
                if not self._reply.latest:  # Or the model had finished.
                    self._reply.fault = Failure(RefusalError, f"a hook stopped it: {words}")
            case {"type": "assistant", "isApiErrorMessage": True, "message": dict(message)}:
                codes = record.get("apiError"), message.get("stop_reason"), record.get("error")
                words = text_of(message["content"])
                self._reply.fault = errors.failure(words, record.get("apiErrorStatus"), *codes)
                yield self._end(self._reply.fault)
            case {"type": "assistant", "message": {"stop_reason": "tool_use"}}:
                self._reply, self._is_working = Reply(), True
            case {"type": "assistant", "message": dict(message)}:  # One for each block.
                if not self._is_working:
                    self._reply, self._is_working = Reply(), True
                self._reply.latest += text_of(message["content"])
                self._reply.is_cut = message.get("stop_reason") == "max_tokens"
            case {"type": "system", "promptSubmitEnding": _, "content": str(text)}:
                yield Prompt(text)  # It quotes a prompt that has no record of its own.
                reason = text.partition("Original prompt:")[0].strip()
                yield self._end(Failure(RefusalError, reason))
            case {"type": "system", "subtype": "local_command", "content": str(text)}:
                if text.startswith(_COMMAND) and not self._is_working:
                    self._is_command = True
                    yield Prompt(text)
                elif self._is_command and text.startswith("<local-command-std"):
                    yield self._end(Failure(RefusalError, "it dealt with the prompt itself"))
            case {"type": "system", "subtype": "turn_duration"}:
                yield self._end(self._reply.whole(self._reply.latest))

    def _end(self, outcome: str | Failure) -> End:
        self._is_working = self._is_command = False
        return End(failure=outcome) if isinstance(outcome, Failure) else End(outcome or None)
