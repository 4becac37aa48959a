"""One turn through antigravity's headless mode."""

from __future__ import annotations

import json
from collections.abc import Iterable

from ...errors import ConfigError
from ...process import Command
from ..arguments import Arguments
from ..base import Backend
from .description import AntigravityDescription
from .parser import AntigravityParser

_BYPASS = "--dangerously-skip-permissions"
_A_YEAR = "8760h"  # Left alone it gives up after five minutes, but the deadline is ours to keep.


class Antigravity(AntigravityDescription, Backend):
    parser_type = AntigravityParser
    parser: AntigravityParser

    def command(self) -> Command:
        turn, arguments = self.turn, self.arguments()
        # Its -p takes the prompt in argv. Only this pair of formats reads it from stdin.
        for flag in ("--input-format", "--output-format"):
            if arguments.given(flag) not in (None, "stream-json"):
                raise ConfigError(f"antigravity reads a prompt only with {flag} stream-json")
            arguments.value("stream-json", flag)
        arguments.value(_A_YEAR, "--print-timeout")
        self.add_flags(arguments, filter(None, [turn.run_dir, turn.attachments_dir]))
        self.parser.resumed = arguments.value(turn.session_id, "--conversation")
        return Command(arguments.ending_with(), spool=True)

    def add_flags(self, arguments: Arguments, folders: Iterable[object] = ()) -> None:
        """Those that its TUI takes too."""
        if self.turn.allow == "yolo":
            arguments.switch(_BYPASS, "--mode")
        else:
            arguments.value("accept-edits", "--mode", _BYPASS)
        for folder in folders:
            arguments.add("--add-dir", str(folder))
        arguments.value(self.options.model, "--model")
        arguments.value(self.options.reasoning_effort, "--effort")

    def standard_input(self) -> str:
        return json.dumps({"event": "user", "message": {"content": self.prompt()}}) + "\n"
