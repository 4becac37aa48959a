"""Gemini CLI's terminal interface."""

from __future__ import annotations

import uuid
from collections.abc import Iterable

from ...errors import ConfigError, RefusalError, TruncatedError
from ...process import Command
from ...protocols.json_lines import Record, text_of
from ..tui import INTERRUPTED, End, Prompt, TranscriptEntry, Tui, Work
from ..turn import Failure
from . import errors, permissions
from .oneshot import Gemini
from .settings import own_folder
from .transcript import CONTEXT

_LOOP_ADVICE = "System: Potential loop detected."
_HEADLESS_IF_SET = ("CI", "GITHUB_ACTIONS")


class GeminiTui(Tui):
    # Earlier prompts are drawn as the input box is, so only its placeholder tells them apart.
    ready = r"^[ │]*[>*] +Type your message"
    dialogs = r"Do you trust .*|How would you like to authenticate|^│ +● +\d+\. .*"
    busy = r"\(esc to cancel, \d"
    _warning: Failure | None = None
    """What it said of a reply, which it records before the reply itself."""

    def command(self, cli: Gemini) -> Command:
        turn, arguments, folder = cli.turn, cli.arguments(), own_folder(cli.turn.env)
        exposed = permissions.repository_settings(turn.run_dir, folder.parent)
        if turn.allow == "read-only" and exposed and arguments.given("--skip-trust") is not None:
            raise ConfigError(f"gemini cannot be read-only with --skip-trust and {exposed}")
        permissions.permit(arguments, turn)
        arguments.value(cli.options.model, "--model", "-m")
        session = arguments.value(uuid.uuid4(), "--session-id", "--resume", "-r")
        pattern = f"tmp/*/chats/session-*-{session[:8]}.jsonl"
        self.memory |= {"folder": str(turn.run_dir / folder), "pattern": pattern}
        env = {**permissions.distrust(turn), **dict.fromkeys(_HEADLESS_IF_SET)}
        return Command(arguments.ending_with(), env)

    def translate(self, record: Record) -> Iterable[TranscriptEntry]:
        match record:
            case {"type": "user", "content": content}:
                text, warning, self._warning = text_of(content), self._warning, None
                is_from_a_hook = warning and warning.message.endswith(f"blocked: {text.strip()}")
                if not text or is_from_a_hook or text.startswith(_LOOP_ADVICE):
                    yield Work()
                elif not text.startswith(CONTEXT):
                    yield Prompt(text)
            case {"type": "gemini", "toolCalls": [_, *_]}:  # The same message, written again.
                yield Work()
            case {"type": "gemini", "content": str() | [] as content}:  # It makes up any other.
                yield End(failure=self._warning) if self._warning else End(text_of(content))
            case {"type": "error", "content": str(message)}:
                yield End(failure=errors.failure(message))
            case {"type": "info", "content": "Request cancelled."}:
                yield End(failure=INTERRUPTED)
            case {"type": "info" | "warning", "content": str(message)}:
                failure = errors.failure(message)
                if failure.error in (RefusalError, TruncatedError):
                    self._warning = failure
                    yield End(failure=failure)
