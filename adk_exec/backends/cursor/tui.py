"""Cursor's terminal interface. Written from others' descriptions, and tested only on a fake."""

from __future__ import annotations

from collections.abc import Iterable

from ...process import Command
from ...protocols.json_lines import Record, text_of
from ..tui import End, Prompt, TranscriptEntry, Tui, Work
from .oneshot import Cursor


class CursorTui(Tui):
    ready = r"→ (Plan, search, build|Add a follow-up)"
    dialogs = r"Workspace Trust Required|Do you trust .*|Press any key to (log|sign) in|Run this .*"
    busy = r"ctrl\+c to stop"
    claims = True
    session_files = "*/agent-transcripts/**/*.jsonl"

    def command(self, cli: Cursor) -> Command:
        arguments = cli.arguments()
        cli.permit(arguments)
        arguments.value(cli.model_variant(), "--model")
        self.memory["folder"] = str(cli.turn.home / ".cursor/projects")
        argv = arguments.ending_with()
        if arguments.given("--trust") is None:  # Here there is someone to ask.
            argv.remove("--trust")
        return Command(argv)

    def translate(self, record: Record) -> Iterable[TranscriptEntry]:
        match record:
            case {"role": "user", "message": {"content": content}}:
                yield Prompt(text_of(content))
            case {"role": "assistant", "message": {"content": list(parts)}}:
                uses_a_tool = any(part.get("type") == "tool_use" for part in parts)
                yield Work() if uses_a_tool else End(text_of(parts))
