"""Starting `claude -p` and giving it a turn."""

from __future__ import annotations

import json

from ...process import Command
from ..arguments import Arguments
from ..base import Capabilities, Channel, Installation
from .stream import ClaudeStream

_MODES = {"read-only": "dontAsk", "edit": "acceptEdits", "yolo": "bypassPermissions"}


class Claude(ClaudeStream):
    name = "claude"
    installation = Installation("claude", "npm install -g @anthropic-ai/claude-code")
    # Its read tool leaves out a line that does not fit in one page.
    capabilities = Capabilities(native_schema="open", longest_line=10_000)

    def command(self) -> Command:
        turn, arguments = self.turn, self.arguments()
        arguments.switch("-p", "--print")
        output_format = arguments.given("--output-format") or "stream-json"
        arguments.value(output_format, "--output-format")
        self.is_plain = output_format == "text"
        self._takes_records = output_format == "stream-json" and arguments.given(
            "--input-format"
        ) in (None, "stream-json")
        if output_format == "stream-json":
            arguments.switch("--verbose")
            arguments.switch("--include-partial-messages")
        if self._takes_records:
            arguments.value("stream-json", "--input-format")
        self._permit(arguments)
        arguments.value(self.options.model, "--model")
        self.choose_session(arguments)
        arguments.value(turn.schema and json.dumps(turn.schema), "--json-schema")
        if turn.readable:
            arguments.add(f"--add-dir={turn.readable}")
        needs_telling = turn.is_verbatim and not self._takes_records
        env = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"} if needs_telling else {}
        return Command(arguments.ending_with(), env, spool=True)

    def _permit(self, arguments: Arguments) -> None:
        mode = _MODES[self.turn.allow]
        arguments.value(mode, "--permission-mode", "--dangerously-skip-permissions")
        if self.turn.allow == "read-only":
            # The mode alone yields to allow rules in settings; tools that are absent cannot.
            arguments.value("Read,Grep,Glob", "--tools")
            # A repository's settings and .mcp.json run commands, with no prompt.
            arguments.value("user", "--setting-sources")
            arguments.switch("--strict-mcp-config")

    def open_turn(self, channel: Channel) -> None:
        if not self._takes_records:
            super().open_turn(channel)
            return
        message = {"role": "user", "content": self.prompt()}
        verbatim = {"client_composed": True} if self.turn.is_verbatim else {}
        channel.send_record({"type": "user", "message": message} | verbatim)
        channel.end_input()
