"""One TUI's pane: reading its screen, and typing into it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import time

from ..backends.tui import Tui, holds
from ..errors import CrashError, RunError
from .client import POLL_SECONDS, TmuxError, atmux

_STEADY_SECONDS = 0.6
_STALLED_SECONDS = 30
_STARTUP_SECONDS = 120
_ECHO_SECONDS = 20
_SHOWN_LINES = 30


class BlockedError(RunError):
    """The TUI is asking something that a person must answer. Its session is still there."""

    kind = "blocked"


class Pane:
    def __init__(self, id: str, pid: int, tui: Tui, subject: str, attach: str) -> None:
        self._id, self._pid, self._tui = id, pid, tui
        self._subject, self._attach = subject, attach
        self.screen = ""
        self._changed = time.monotonic()

    async def look(self, *, is_patient: bool = True) -> None:
        """Refresh `screen`, or raise CrashError if the TUI has gone."""
        state = "#{pane_pid} #{pane_dead} #{pane_dead_status}"
        try:
            output = await atmux(
                *("display-message", "-p", "-t", self._id, state, ";"),
                *("capture-pane", "-p", "-t", self._id),
            )
        except TmuxError:
            output = "0 0"
        head, _, screen = output.partition("\n")
        pid, is_dead, *status = head.split()
        if int(pid) != self._pid:  # A new server gives out the same pane ids again.
            raise CrashError(self.with_screen(f"{self._subject} has ended"))
        if is_dead == "1" and not status and is_patient:
            # tmux has yet to reap the process. It can miss the signal, until another child exits.
            with contextlib.suppress(TmuxError):
                await atmux("run-shell", "sleep 0.3")
            await self.look(is_patient=False)
        if is_dead == "1":
            with contextlib.suppress(TmuxError):  # Its last words may have scrolled off.
                screen = await atmux("capture-pane", "-p", "-J", "-S", "-100", "-t", self._id)
            self.screen = re.sub(r"(?m)^Pane is dead.*", "", screen)
            how = f" with {status[0]}" if status else ""
            raise CrashError(self.with_screen(f"{self._subject} exited{how}"))
        if screen != self.screen:
            self.screen, self._changed = screen, time.monotonic()

    def shows(self, pattern: str | None) -> bool:
        return bool(pattern and re.search(pattern, self.screen, re.M))

    @property
    def is_ready(self) -> bool:
        return self.shows(self._tui.ready)

    @property
    def is_asking(self) -> bool:
        return not self.is_ready and self.shows(self._tui.dialogs)

    def asks_anew(self, before: str, pasted: str) -> bool:
        """A draft can hide the input box, and it or the conversation can sound like a dialog."""
        found = (match[0] for match in re.finditer(self._tui.dialogs, self.screen, re.M))
        words = (re.sub(r"^\W+|\W+$", "", question) for question in found)
        return not self.is_ready and any(not holds(before + pasted, w) for w in words)

    @property
    def still_for(self) -> float:
        return time.monotonic() - self._changed

    def with_screen(self, message: str) -> str:
        lines = [line.rstrip() for line in self.screen.splitlines() if line.strip(" ─▀▄")]
        shown = "".join(f"\n  | {line}" for line in lines[-_SHOWN_LINES:])
        return f"{message}. Its last screen:{shown}" if shown else message

    def blocked(self, then: str, problem: str = "is asking a question") -> BlockedError:
        advice = f"attach with `{self._attach}`, {then}"
        return BlockedError(self.with_screen(f"{self._subject} {problem}; {advice}"))

    async def until_ready(self) -> None:
        """The input box must stay a moment, as a TUI can draw it before its first dialog."""
        began = since = time.monotonic()
        state = None
        then = "deal with it, and send the prompt again"
        while True:
            await self.look()
            now = time.monotonic()
            if state != (state := (self.is_ready, self.is_asking)):
                since = now
            if self.is_ready and now - since >= _STEADY_SECONDS:
                return
            if self.is_asking and now - since >= 2 * _STEADY_SECONDS:
                raise self.blocked(then)
            is_stalled = self.screen.strip() and self.still_for > _STALLED_SECONDS
            if not self.is_ready and (is_stalled or now - began > _STARTUP_SECONDS):
                raise self.blocked(then, "shows no input box")
            await asyncio.sleep(POLL_SECONDS)

    async def paste(self, text: str) -> None:
        buffer, before = f"adk-exec-{os.urandom(8).hex()}", self.screen
        try:
            await atmux(
                *("load-buffer", "-b", buffer, "-", ";"),
                *("copy-mode", "-q", "-t", self._id, ";"),  # In it, a paste is not bracketed.
                *("paste-buffer", "-p", "-r", "-d", "-b", buffer, "-t", self._id),
                stdin=text.encode(errors="replace"),
            )
        except TmuxError:
            with contextlib.suppress(TmuxError):
                await atmux("delete-buffer", "-b", buffer)
            await self.look()
            raise
        give_up = time.monotonic() + _ECHO_SECONDS
        while self.screen == before and time.monotonic() < give_up:
            await asyncio.sleep(POLL_SECONDS / 2)
            await self.look()
        await asyncio.sleep(2 * POLL_SECONDS)  # An Enter right after a paste counts as part of it.
        await self.look()

    async def submit(self) -> None:
        await self.press("Enter")

    async def press(self, key: str) -> None:
        with contextlib.suppress(TmuxError):  # The next look says what became of the pane.
            await atmux("copy-mode", "-q", "-t", self._id, ";", "send-keys", "-t", self._id, key)
