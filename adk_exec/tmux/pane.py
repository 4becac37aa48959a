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

_STABLE_SECONDS = 0.6
_STALLED_SECONDS = 30
_STARTUP_SECONDS = 120
_ECHO_SECONDS = 20
_SHOWN_LINES = 30


class BlockedError(RunError):
    """The TUI is asking something that a person must answer. Its session is still there."""

    kind = "blocked"


def paste_arguments(pane: str, buffer: str) -> list[str]:
    """For tmux, which reads the text on its stdin."""
    return [
        *("load-buffer", "-b", buffer, "-", ";"),
        *("copy-mode", "-q", "-t", pane, ";"),  # In it, a paste is not bracketed.
        *("paste-buffer", "-p", "-r", "-d", "-b", buffer, "-t", pane),
    ]


class Pane:
    def __init__(self, id: str, pid: int, tui: Tui, subject: str, attach_hint: str) -> None:
        self._id, self._pid, self._tui = id, pid, tui
        self._subject, self._attach_hint = subject, attach_hint
        self.screen = ""
        self._changed = time.monotonic()

    async def refresh(self, *, wait_for_status: bool = True) -> None:
        """Update `screen`, or raise CrashError if the TUI has exited."""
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
        if is_dead == "1" and not status and wait_for_status:
            # tmux has yet to reap the process. It can miss the signal, until another child exits.
            with contextlib.suppress(TmuxError):
                await atmux("run-shell", "sleep 0.3")
            await self.refresh(wait_for_status=False)
        if is_dead == "1":
            with contextlib.suppress(TmuxError):  # Its final output may have scrolled off.
                screen = await atmux("capture-pane", "-p", "-J", "-S", "-100", "-t", self._id)
            self.screen = re.sub(r"(?m)^Pane is dead.*", "", screen)
            suffix = f" with {status[0]}" if status else ""
            raise CrashError(self.with_screen(f"{self._subject} exited{suffix}"))
        if screen != self.screen:
            self.screen, self._changed = screen, time.monotonic()

    def shows(self, pattern: str | None) -> bool:
        return bool(pattern and re.search(pattern, self.screen, re.M))

    @property
    def is_ready(self) -> bool:
        return self.shows(self._tui.ready)

    @property
    def shows_dialog(self) -> bool:
        return not self.is_ready and self.shows(self._tui.dialogs)

    def shows_new_dialog(self, before: str, pasted: str) -> bool:
        """Whether a dialog has opened since the screen was `before`.

        A draft can hide the input box, and it or earlier messages can read like a dialog.
        """
        found = (match[0] for match in re.finditer(self._tui.dialogs, self.screen, re.M))
        words = (re.sub(r"^\W+|\W+$", "", question) for question in found)
        return not self.is_ready and any(not holds(before + pasted, w) for w in words)

    @property
    def unchanged_seconds(self) -> float:
        return time.monotonic() - self._changed

    def with_screen(self, message: str) -> str:
        lines = [line.rstrip() for line in self.screen.splitlines() if line.strip(" ─▀▄")]
        shown = "".join(f"\n  | {line}" for line in lines[-_SHOWN_LINES:])
        return f"{message}. Its last screen:{shown}" if shown else message

    def blocked_error(self, next_step: str, problem: str = "is asking a question") -> BlockedError:
        advice = f"attach with `{self._attach_hint}`, {next_step}"
        return BlockedError(self.with_screen(f"{self._subject} {problem}; {advice}"))

    async def wait_until_ready(self) -> None:
        """Wait for an input box that stays, as a TUI can draw one before its first dialog."""
        began = since = time.monotonic()
        state = None
        next_step = "deal with it, and send the prompt again"
        while True:
            await self.refresh()
            now = time.monotonic()
            if state != (state := (self.is_ready, self.shows_dialog)):
                since = now
            if self.is_ready and now - since >= _STABLE_SECONDS:
                return
            if self.shows_dialog and now - since >= 2 * _STABLE_SECONDS:
                raise self.blocked_error(next_step)
            is_stalled = self.screen.strip() and self.unchanged_seconds > _STALLED_SECONDS
            if not self.is_ready and (is_stalled or now - began > _STARTUP_SECONDS):
                raise self.blocked_error(next_step, "shows no input box")
            await asyncio.sleep(POLL_SECONDS)

    async def paste(self, text: str) -> None:
        buffer, before = f"adk-exec-{os.urandom(8).hex()}", self.screen
        try:
            await atmux(*paste_arguments(self._id, buffer), stdin=text.encode(errors="replace"))
        except TmuxError:
            with contextlib.suppress(TmuxError):
                await atmux("delete-buffer", "-b", buffer)
            await self.refresh()
            raise
        end = time.monotonic() + _ECHO_SECONDS
        while self.screen == before and time.monotonic() < end:
            await asyncio.sleep(POLL_SECONDS / 2)
            await self.refresh()
        await asyncio.sleep(2 * POLL_SECONDS)  # An Enter right after a paste counts as part of it.
        await self.refresh()

    async def submit(self) -> None:
        await self.press("Enter")

    async def press(self, key: str) -> None:
        with contextlib.suppress(TmuxError):  # The next refresh says what became of the pane.
            await atmux("copy-mode", "-q", "-t", self._id, ";", "send-keys", "-t", self._id, key)
