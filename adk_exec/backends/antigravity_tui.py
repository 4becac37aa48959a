"""Antigravity's terminal interface. Written from others' descriptions, tested only on a fake."""

from __future__ import annotations

from collections.abc import Iterable

from ..process import Command
from .antigravity import _BYPASS, _MODES, Antigravity, failure_of
from .base import Record
from .tui import End, Mark, Prompt, Tui, Work


class AntigravityTui(Tui):
    ready = r"^─{10,}\n> ?(?! *(\d\.|Yes|No)\b)"
    dialogs = r"Do you trust .*|Select login method|Do you want to proceed.*"
    busy = r"esc to cancel"
    claims = True

    def command(self, cli: Antigravity) -> Command:
        turn, arguments = cli.turn, cli.arguments()
        if turn.allow == "yolo":
            arguments.switch(_BYPASS, "--mode")
        else:
            arguments.value(_MODES[turn.allow], "--mode", _BYPASS)
        arguments.value(cli.options.model, "--model")
        arguments.value(cli.options.reasoning_effort, "--effort")
        self.memory["folder"] = str(turn.home / ".gemini/antigravity-cli/brain")
        return Command(arguments.ending_with())

    def claim(self, prompt: str, since: float) -> None:
        self.claim_file("*/**/transcript.jsonl", prompt, since)

    def translate(self, record: Record) -> Iterable[Mark]:
        match record:
            case {"type": "USER_INPUT", "content": str(text)}:
                yield Prompt(text)
            case {"type": "PLANNER_RESPONSE", "tool_calls": [_, *_]}:
                yield Work()
            case {"type": "PLANNER_RESPONSE", "status": "ERROR"}:
                yield End(failure=failure_of(str(record.get("error") or "its turn failed")))
            case {"type": "PLANNER_RESPONSE", "status": "DONE", "content": str(text)}:
                yield End(text)
