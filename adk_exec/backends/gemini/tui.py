"""Gemini CLI's terminal interface."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterable

from ...errors import ConfigError, CrashError
from ...process import Command
from ..base import Record
from ..failures import provider_failure
from ..tui import End, Mark, Prompt, Tui, Work, text_of
from ..turn import Failure
from . import confinement
from .cli import Gemini
from .transcript import own_folder

_HEADLESS_IF_SET = ("CI", "GITHUB_ACTIONS")


class GeminiTui(Tui):
    # Earlier prompts are drawn as the input box is, so only its placeholder tells them apart.
    ready = r"^[ │]*[>*] +Type your message"
    dialogs = r"Do you trust .*|How would you like to authenticate|^│ +● +\d+\. .*"
    busy = r"\(esc to cancel, \d"

    def command(self, cli: Gemini) -> Command:
        turn, arguments, folder = cli.turn, cli.arguments(), own_folder(cli.turn.env)
        exposed = confinement.repository_settings(turn.run_dir, folder.parent)
        if turn.allow == "read-only" and exposed and arguments.given("--skip-trust") is not None:
            raise ConfigError(f"gemini cannot be read-only with --skip-trust and {exposed}")
        confinement.permit(arguments, turn)
        arguments.value(cli.options.model, "--model", "-m")
        session = arguments.given("--session-id", "--resume", "-r") or str(uuid.uuid4())
        arguments.value(session, "--session-id", "--resume", "-r")
        pattern = f"tmp/*/chats/session-*-{session[:8]}.jsonl"
        self.memory |= {"folder": str(turn.run_dir / folder), "pattern": pattern}
        env = {**confinement.distrust(turn), **dict.fromkeys(_HEADLESS_IF_SET)}
        return Command(arguments.ending_with(), env)

    def translate(self, record: Record) -> Iterable[Mark]:
        match record:
            case {"type": "user", "content": content}:
                if not (text := text_of(content)):
                    yield Work()
                elif not text.startswith("<session_context>"):
                    yield Prompt(text)
            case {"type": "gemini", "toolCalls": [_, *_]}:  # The same message, written again.
                yield Work()
            case {"type": "gemini", "content": content}:
                yield End(text_of(content))
            case {"type": "error", "content": str(message)}:
                status = re.search(r'(?:"code": ?|Status: )(\d{3})', message)
                yield End(failure=provider_failure(message, int(status[1]) if status else None))
            case {"type": "info", "content": "Request cancelled."}:
                yield End(failure=Failure(CrashError, "the turn was interrupted"))
