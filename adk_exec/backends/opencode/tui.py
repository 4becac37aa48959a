"""opencode's terminal interface."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...process import Command
from ..tui import End, Mark, Prompt, Tui, Work, holds
from ..turn import Failure
from . import outcomes, settings
from .run import OpenCode
from .store import Store, read_messages, read_rows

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
        rules = settings.unattended_rules(turn) if arguments.given("--auto") is None else {}
        agents = {arguments.given("--agent") or "build", "build", "plan"}  # Tab changes it.
        self.memory |= {"database": str(Store(turn.env).path), "directory": str(turn.run_dir)}
        if session := arguments.given("--session", "-s"):
            self.memory["session"] = session
        return Command(arguments.ending_with(), settings.variables(turn, rules, sorted(agents)))

    def claim(self, prompt: str, since: float) -> None:
        for (session,) in self._rows(_NEW_SESSIONS, self.memory["directory"], int(since * 1000)):
            if any(isinstance(m, Prompt) and holds(m.text, prompt) for m in self._of(session)):
                self.memory.setdefault("session", session)

    def marks(self, pid: int) -> Sequence[Mark]:
        # A busy database gives nothing, which must not pass for an empty conversation.
        self._marks = self._of(self.memory.get("session", "")) or self._marks
        return self._marks

    def _of(self, session: str) -> list[Mark]:
        marks: list[Mark] = []
        steps: list[outcomes.Step] = []
        for info, step in read_messages(Path(self.memory["database"]), session):
            if info.get("role") == "user":  # Those that a compaction adds have no text.
                marks.append(Prompt(step.text) if step.text else Work())
                steps = [] if step.text else steps
                continue
            steps.append(step)
            match outcomes.outcome(steps) if step.finish or step.error else None:
                case str(answer):
                    marks.append(End(answer))
                case Failure() as failure:
                    marks.append(End(failure=failure))
                case _:
                    marks.append(Work())
        return marks

    def _rows(self, query: str, *keys: object) -> list[Any]:
        return read_rows(Path(self.memory["database"]), query, *keys)
