"""opencode's terminal interface."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ...process import Command
from ..tui import End, Prompt, TranscriptEntry, Tui, Work, holds
from ..turn import Failure
from . import outcome, permissions
from .oneshot import OpenCode
from .transcript import Transcript, database_of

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
        self.memory |= {"database": str(database_of(turn.env)), "directory": str(turn.run_dir)}
        if session := arguments.given("--session", "-s"):
            self.memory["session"] = session
        return Command(arguments.ending_with(), permissions.variables(turn, rules, sorted(agents)))

    def claim(self, prompt: str, since: float) -> None:
        directory = self.memory["directory"]
        for (session,) in self._database.rows(_NEW_SESSIONS, directory, int(since * 1000)):
            if any(isinstance(m, Prompt) and holds(m.text, prompt) for m in self._of(session)):
                self.memory.setdefault("session", session)

    def entries(self, pid: int) -> Sequence[TranscriptEntry]:
        # A busy database gives nothing, which must not pass for an empty conversation.
        self._entries = self._of(self.memory.get("session", "")) or self._entries
        return self._entries

    def _of(self, session: str) -> list[TranscriptEntry]:
        entries: list[TranscriptEntry] = []
        steps: list[outcome.Step] = []
        for info, step in self._database.messages(session):
            if info.get("role") == "user":  # Those that a compaction adds have no text.
                entries.append(Prompt(step.text) if step.text else Work())
                steps = [] if step.text else steps
                continue
            steps.append(step)
            found = outcome.judge(steps) if step.finish or step.error else None
            if isinstance(found, Failure):
                entries.append(End(failure=found))
            else:
                entries.append(Work() if found is None else End(found))
        return entries

    @property
    def _database(self) -> Transcript:
        return Transcript(Path(self.memory["database"]))
