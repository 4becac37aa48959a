"""What one turn used. An agent counts tokens by the turn, but cost by the session."""

from __future__ import annotations

import contextlib
import json

from ...protocols.json_lines import Record, dict_at
from ...usage import Charge, Tokens
from ..turn import Turn


class UsageTracker:
    def __init__(self, turn: Turn) -> None:
        # The scratch folder outlives a process, so a repair finds where the last attempt stopped.
        self._memory = turn.scratch / "acp-cost.json"
        self._before: float | None = None if turn.session_id else 0.0
        self._latest: float | None = None
        with contextlib.suppress(FileNotFoundError):
            self._before = json.loads(self._memory.read_text()).get(turn.session_id, self._before)

    @property
    def total(self) -> float | None:
        return self._before if self._latest is None else self._latest

    def continue_from(self, total: float | None) -> None:
        """The session's cost after the last turn on this process, if there was one."""
        if total is not None:
            self._before = total

    def note(self, update: Record, *, is_history: bool) -> None:
        match update.get("cost"):
            case {"amount": int(total) | float(total), "currency": "USD"} if 0 <= total < 1e15:
                if is_history:
                    self._before = total
                else:
                    self._latest = total

    def charges(self, response: Record, session_id: str, model: str | None) -> list[Charge]:
        cost = None
        if self._latest is not None:
            self._memory.write_text(json.dumps({session_id: self._latest}))
            if self._before is not None and self._latest >= self._before:
                cost = round(self._latest - self._before, 10)
        usage = dict_at(response, "usage")
        if not usage and not cost:
            return []
        provider, _, name = model.partition("/") if model and "/" in model else ("", "", model)
        return [Charge(_tokens(usage), name, provider or None, cost)]


def _tokens(usage: Record) -> Tokens:
    names = ("input", "cachedRead", "cachedWrite", "output", "thought", "total")
    counts = (usage.get(f"{name}Tokens") for name in names)
    given, read, written, said, thought, total = (n if isinstance(n, int) else 0 for n in counts)
    if 0 < total < given + read + written + said:  # Its input includes what was cached.
        given = max(0, given - read - written)
    return Tokens(given, read, written, said + thought, thought)
