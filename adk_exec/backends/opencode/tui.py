"""opencode's terminal interface."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...process import Command
from ..tui import End, Prompt, TranscriptEntry, Tui, Work, holds
from ..turn import Failure
from . import outcome, permissions
from .oneshot import OpenCode
from .transcript import Transcript, read_messages, read_rows

# `opencode run` gives its sessions permissions of their own, and the TUI does not.
_NEW_SESSIONS = """
SELECT id FROM session WHERE directory = ? AND time_created >= ?
AND parent_id IS NULL AND permission IS NULL ORDER BY time_created
"""


class OpenCodeTui(Tui):
    # Its dialogs float over the input box, with "esc" in their title line.
    ready = r"(?s)\A(?!.*\S {8,}esc( {2,}|$)).*┃  \S[^\n]* · [^\n]*\n *╹▀{10}"
    dialogs = r"Permission required|Connect a provider|Update Available|esc dismiss"
    busy = r"esc interrupt"
    claims = True

    def command(self, cli: OpenCode) -> Command:
        turn, arguments = cli.turn, cli.arguments()
        arguments.value(cli.options.model, "--model", "-m")
        if cli.options.reasoning_effort:
            self.warnings.append("opencode's TUI has no effort setting, and runs without it")
        if turn.allow == "yolo":
            arguments.switch("--auto")
        rules = permissions.unattended_rules(turn) if arguments.given("--auto") is None else {}
        agents = {arguments.given("--agent") or "build", "build", "plan"}  # Tab changes it.
        self.memory |= {"database": str(Transcript(turn.env).path), "directory": str(turn.run_dir)}
        if session := arguments.given("--session", "-s"):
            self.memory["session"] = session
        return Command(arguments.ending_with(), permissions.variables(turn, rules, sorted(agents)))

    def claim(self, prompt: str, since: float) -> None:
        for (session,) in self._rows(_NEW_SESSIONS, self.memory["directory"], int(since * 1000)):
            if any(isinstance(m, Prompt) and holds(m.text, prompt) for m in self._of(session)):
                self.memory.setdefault("session", session)

    def entries(self, pid: int) -> Sequence[TranscriptEntry]:
        # A busy database gives nothing, which must not pass for an empty conversation.
        self._entries = self._of(self.memory.get("session", "")) or self._entries
        return self._entries

    def _of(self, session: str) -> list[TranscriptEntry]:
        entries: list[TranscriptEntry] = []
        steps: list[outcome.Step] = []
        for info, step in read_messages(Path(self.memory["database"]), session):
            if info.get("role") == "user":  # Those that a compaction adds have no text.
                entries.append(Prompt(step.text) if step.text else Work())
                steps = [] if step.text else steps
                continue
            steps.append(step)
            match outcome.judge(steps) if step.finish or step.error else None:
                case str(answer):
                    entries.append(End(answer))
                case Failure() as failure:
                    entries.append(End(failure=failure))
                case _:
                    entries.append(Work())
        return entries

    def _rows(self, query: str, *keys: object) -> list[Any]:
        return read_rows(Path(self.memory["database"]), query, *keys)
