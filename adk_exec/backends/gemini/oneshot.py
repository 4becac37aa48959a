"""One turn through gemini's headless mode."""

from __future__ import annotations

from dataclasses import replace

from ...errors import InputError
from ...limits import MB
from ...process import Command
from . import images, servers
from .equipment import EquippedGemini
from .parser import GeminiParser

_STDIN_BYTES = 8 * MB
_ESCAPE_NOTE = "One backslash was put before each at sign above. It is not part of the text."


class Gemini(EquippedGemini):
    parser_type = GeminiParser
    parser: GeminiParser

    def command(self) -> Command:
        self._prompt = "\n\n".join([self.prompt(), *[images.READ_THEM] * bool(self.turn.images)])
        if len(self._prompt.encode(errors="replace")) > _STDIN_BYTES:
            raise InputError(
                f"the prompt is over {_STDIN_BYTES // MB} MB, and gemini would drop the rest; "
                "attach the text as a file"
            )
        arguments = self.arguments()
        # Never its plain output unasked: that runs messages together and hides failures.
        self.parser.format = arguments.value("stream-json", "--output-format", "-o")
        self.is_plain = self.parser.format != "stream-json"
        arguments.switch("--skip-trust")
        self.choose_session(arguments)
        added = {"mcpServers": ours} if (ours := servers.as_settings(self.turn)) else {}
        return replace(self.equipped(arguments, self.parser.start_log.env, added), spool=True)

    def prompt(self) -> str:
        prompt = super().prompt()
        if not self.turn.is_verbatim or "@" not in prompt:
            return prompt
        # Only a backslash stops it attaching a file, and it leaves that in for the model to see.
        escaped = prompt.replace("@", "\\@")
        return f"{escaped}\n{_ESCAPE_NOTE}\n"

    def standard_input(self) -> str:
        return self._prompt
