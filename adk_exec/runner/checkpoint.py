"""What a run has used and changed so far, for a run in another process that takes over."""

from __future__ import annotations

import dataclasses
from typing import Any

from ..frozen import frozen
from ..usage import Charge


@frozen
class Checkpoint:
    charges: tuple[Charge, ...] = ()
    tool_calls: int = 0
    commits: tuple[str, str] | None = None
    """Of a run in place: its files as it found them, and as they are."""

    def to_json(self) -> dict[str, Any]:
        charges = [*map(dataclasses.asdict, self.charges)]
        return {
            "charges": charges,
            "tool_calls": self.tool_calls,
            "commits": self.commits and [*self.commits],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Checkpoint:
        charges = map(Charge.from_json, data["charges"])
        commits = data.get("commits")
        return cls(tuple(charges), int(data["tool_calls"]), commits and (commits[0], commits[1]))
