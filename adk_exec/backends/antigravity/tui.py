"""Antigravity's terminal interface. Written from others' descriptions, tested only on a fake."""

from __future__ import annotations

from collections.abc import Iterable

from ...process import Command
from ...protocols.json_lines import Record
from ..tui import End, Prompt, TranscriptEntry, Tui, Work
from .oneshot import Antigravity
from .parser import failure_of


class AntigravityTui(Tui):
    ready = r"^─{10,}\n> ?(?! *(\d\.|Yes|No)\b)"
    dialogs = r"Do you trust .*|Select login method|Do you want to proceed.*"
    busy = r"esc to cancel"
    claims = True
    session_files = "*/**/transcript.jsonl"

    def command(self, cli: Antigravity) -> Command:
        turn, arguments = cli.turn, cli.arguments()
        cli.add_flags(arguments)
        self.memory["folder"] = str(turn.home / ".gemini/antigravity-cli/brain")
        return Command(arguments.ending_with())

    def translate(self, record: Record) -> Iterable[TranscriptEntry]:
        match record:
            case {"type": "USER_INPUT", "content": str(text)}:
                yield Prompt(text)
            case {"type": "PLANNER_RESPONSE", "tool_calls": [_, *_]}:
                yield Work()
            case {"type": "PLANNER_RESPONSE", "status": "ERROR"}:
                yield End(failure=failure_of(str(record.get("error") or "its turn failed")))
            case {"type": "PLANNER_RESPONSE", "status": "DONE", "content": str(text)}:
                yield End(text)
