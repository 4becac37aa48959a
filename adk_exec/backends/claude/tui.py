"""Claude Code's terminal interface."""

from __future__ import annotations

import uuid
from collections.abc import Iterable

from ...errors import CrashError
from ...process import Command
from ..base import Record
from ..failures import provider_failure
from ..tui import End, Mark, Prompt, Tui, text_of
from ..turn import Failure
from .cli import Claude

# Set when claude is the caller. They would make this one a child, with no transcript of its own.
_NESTING = ("CLAUDECODE", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_SESSION_ID")


class ClaudeTui(Tui):
    ready = r"^─{10,}.*\n\u276f"
    dialogs = (
        r"Trust this .*|Do you want to .*|Choose the text style|Select login method"
        r"|Bypass Permissions mode|(?i:enter to (confirm|select)|esc to cancel)"
    )
    _end = End()

    def command(self, cli: Claude) -> Command:
        turn, arguments = cli.turn, cli.arguments()
        env = cli.configure(arguments)
        session = arguments.given("--session-id", "--resume", "-r") or str(uuid.uuid4())
        arguments.value(session, "--session-id", "--resume", "-r")
        folder = turn.run_dir / (turn.env.get("CLAUDE_CONFIG_DIR") or turn.home / ".claude")
        self.memory |= {"folder": str(folder), "pattern": f"projects/*/{session}.jsonl"}
        return Command(arguments.ending_with(), env | dict.fromkeys(_NESTING))

    def translate(self, record: Record) -> Iterable[Mark]:
        match record:
            case {"isSidechain": True} | {"isMeta": True} | {"isCompactSummary": True}:
                pass
            case {"type": "user", "message": {"content": content}} if text := text_of(content):
                if text.startswith("[Request interrupted"):
                    yield End(failure=Failure(CrashError, "the turn was interrupted"))
                else:
                    self._end = End()
                    yield Prompt(text)
            case {"attachment": {"type": "queued_command", "prompt": content}}:
                yield Prompt(text_of(content))
            case {"type": "assistant", "isApiErrorMessage": True, "message": {"content": content}}:
                failure = provider_failure(text_of(content), record.get("apiErrorStatus"))
                self._end = End(failure=failure)
                yield self._end
            case {"type": "assistant", "message": {"stop_reason": "tool_use"}}:
                self._end = End()
            case {"type": "assistant", "message": {"content": content}}:  # One for each block.
                self._end = End((self._end.message or "") + text_of(content))
            case {"type": "system", "subtype": "turn_duration"}:
                yield self._end
