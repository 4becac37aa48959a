"""Lets whoever starts a turn steer the ExecAgents in it, wherever they sit in the tree."""

from __future__ import annotations

from contextvars import ContextVar

from ..backends import Steer
from ..runner.control import Control

current: ContextVar[Steering | None] = ContextVar("steering", default=None)


class Steering:
    def __init__(self) -> None:
        self._running: list[Control] = []
        self._sent: list[tuple[str, list[Steer]]] = []

    def follow(self, control: Control) -> None:
        self._running = [*(each for each in self._running if not each.is_over), control]

    def steer(self, text: str) -> bool:
        """Give it to each agent that is at work. False if there is none."""
        steers = [control.steer(text) for control in self._running if not control.is_over]
        self._sent += [(text, steers)] if steers else []
        return bool(steers)

    def take_undelivered(self) -> list[str]:
        """What no agent has read. Call it when none is at work any more."""
        sent, self._sent = self._sent, []
        return [text for text, steers in sent if not any(s.is_delivered for s in steers)]
