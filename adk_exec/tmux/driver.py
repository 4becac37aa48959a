"""Giving a TUI a prompt, and following its transcript to the end of the turn."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..backends import Failure
from ..backends.tui import End, TranscriptEntry, Tui
from ..errors import CrashError, NoAnswerError, RefusalError
from . import turns
from .client import POLL_SECONDS
from .pane import Pane

_ENTER_AGAIN_SECONDS = 3
_RECEIPT_SECONDS = 30
_SETTLE_SECONDS = 1.2
_ASKING_SECONDS = 2
_LOST_SECONDS = 30


@dataclass(frozen=True)
class TurnHandle:
    """Which turn to wait for."""

    start: int
    """How many entries the transcript had before it."""
    text: str | None = field(default=None, repr=False)
    """Set while the transcript does not show it yet, as others may be queued before it."""


class TuiDriver:
    def __init__(self, pane: Pane, tui: Tui, pid: int, subject: str) -> None:
        self.pane, self.tui, self._pid, self._subject = pane, tui, pid, subject

    async def entries(self) -> Sequence[TranscriptEntry]:
        return await asyncio.to_thread(self.tui.entries, self._pid)

    async def deliver(self, text: str) -> TurnHandle:
        """Paste into a pane that is ready, and see that the prompt is taken."""
        pane, entries, began = self.pane, await self.entries(), time.time()
        start, is_command = len(entries), turns.is_command(text)
        is_idle = not entries or isinstance(entries[-1], End)
        match entries[-1:]:
            case [End(failure=Failure(error))] if error is RefusalError and self.tui.clear_key:
                await pane.press(self.tui.clear_key)
                await asyncio.sleep(2 * POLL_SECONDS)
                await pane.look()
        before = pane.screen
        await pane.paste(text)
        if pane.asks_anew(before, text):
            raise pane.blocked("deal with it, and send the prompt again")
        await pane.submit()
        if is_command or not is_idle:  # It may never be recorded, or only when its turn comes.
            return TurnHandle(start, None if is_command else text)
        pressed = first = time.monotonic()
        while time.monotonic() - first < _RECEIPT_SECONDS:
            await asyncio.sleep(POLL_SECONDS)
            if not start:
                await asyncio.to_thread(self.tui.claim, text, began)
            entries = await self.entries()
            if (found := turns.position(entries, start, text)) is not None:
                return TurnHandle(found)
            await pane.look()
            if start and pane.shows(self.tui.busy):
                return TurnHandle(start, text)
            if turns.position(entries, start, None) is not None and pane.still_for > 1:
                return TurnHandle(start)  # It has reworded the prompt, as for an attached file.
            # A slow TUI reads the paste and the Enter together, and makes a line break of it.
            if min(pane.still_for, time.monotonic() - pressed) > _ENTER_AGAIN_SECONDS:
                if self._holds_a_draft(text):
                    await pane.submit()
                pressed = time.monotonic()
        raise pane.blocked("and see why", "has not taken the prompt")

    def _holds_a_draft(self, text: str) -> bool:
        """Enter is never pressed on a screen that could be a dialog that we do not know."""
        screen = "".join(self.pane.screen.split())
        has_text = "".join(text.split())[-20:] in screen or "[paste" in screen.lower()
        return has_text and not self.pane.shows(self.tui.dialogs)

    async def answer(self, sent: TurnHandle | None) -> str:
        if sent is None:
            if (latest := turns.latest_prompt(await self.entries())) is None:
                await self.pane.look()
                raise NoAnswerError(f"{self._subject} has been given no prompt")
            sent = TurnHandle(latest)
        end = await self._end(sent)
        if end.failure:
            raise end.failure.error(f"{self._subject} failed: {end.failure.message}")
        if not (end.message or "").strip():
            raise NoAnswerError(self.pane.with_screen(f"{self._subject} gave no answer"))
        return (end.message or "").strip()

    async def _end(self, sent: TurnHandle) -> End:
        pane, busy = self.pane, self.tui.busy
        state, since = None, time.monotonic()
        while True:
            gone = None
            try:
                await pane.look()
            except CrashError as error:
                gone = error
            entries = await self.entries()
            prompt = turns.position(entries, sent.start, sent.text)
            if prompt is None and pane.still_for > _LOST_SECONDS / 3:  # Reworded, then.
                prompt = turns.position(entries, sent.start, None)
            end, is_final = (None, False) if prompt is None else turns.ending(entries, prompt)
            if end and (is_final or gone or not busy):
                return end
            if gone:
                raise gone
            if state != (state := (end, pane.shows(busy), pane.is_asking)):
                since = time.monotonic()
            lasted = time.monotonic() - since
            if pane.is_asking and lasted > _ASKING_SECONDS:
                raise pane.blocked("and answer it")
            # A real sign of work moves. One that stands still is a part of the answer.
            is_working = pane.is_asking or (pane.shows(busy) and pane.still_for < 10)
            if end and not is_working and lasted > _SETTLE_SECONDS:
                return end
            if pane.still_for > _LOST_SECONDS and (prompt is None or not pane.is_ready):
                raise pane.blocked("and see why", "is not working on the prompt")
            await asyncio.sleep(POLL_SECONDS)
