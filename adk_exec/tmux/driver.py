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
_ACCEPT_SECONDS = 30
_STABLE_SECONDS = 1.2
_DIALOG_SECONDS = 2
_STALLED_SECONDS = 30


@dataclass(frozen=True)
class TurnHandle:
    """Identifies a turn. `TmuxSession.send` returns it, and `TmuxSession.wait` takes it."""

    start: int
    """How many entries the transcript had before it."""
    text: str | None = field(default=None, repr=False)
    """The prompt, if the transcript did not show it yet: others may be queued before it."""


class TuiDriver:
    def __init__(self, pane: Pane, tui: Tui, pid: int, subject: str) -> None:
        self.pane, self.tui, self._pid, self._subject = pane, tui, pid, subject

    async def entries(self) -> Sequence[TranscriptEntry]:
        return await asyncio.to_thread(self.tui.entries, self._pid)

    async def deliver(self, text: str) -> TurnHandle:
        """Paste into a pane that is ready, and check that the TUI accepts the prompt."""
        pane, entries, began = self.pane, await self.entries(), time.time()
        start, is_command = len(entries), turns.is_command(text)
        is_idle = not entries or isinstance(entries[-1], End)
        match entries[-1:]:
            case [End(failure=Failure(error))] if error is RefusalError and self.tui.clear_key:
                await pane.press(self.tui.clear_key)
                await asyncio.sleep(2 * POLL_SECONDS)
                await pane.refresh()
        before = pane.screen
        await pane.paste(text)
        if pane.shows_new_dialog(before, text):
            raise pane.blocked_error("deal with it, and send the prompt again")
        await pane.submit()
        if is_command or not is_idle:  # It may never be recorded, or only when its turn comes.
            return TurnHandle(start, None if is_command else text)
        pressed = first = time.monotonic()
        while time.monotonic() - first < _ACCEPT_SECONDS:
            await asyncio.sleep(POLL_SECONDS)
            if not start:
                await asyncio.to_thread(self.tui.claim, text, began)
            entries = await self.entries()
            if (found := turns.find_prompt(entries, start, text)) is not None:
                return TurnHandle(found)
            await pane.refresh()
            if start and pane.shows(self.tui.busy):
                return TurnHandle(start, text)
            if turns.find_prompt(entries, start, None) is not None and pane.unchanged_seconds > 1:
                return TurnHandle(start)  # It has reworded the prompt, as for an attached file.
            # A slow TUI reads the paste and the Enter together, and makes a line break of it.
            if min(pane.unchanged_seconds, time.monotonic() - pressed) > _ENTER_AGAIN_SECONDS:
                if self._shows_draft(text):
                    await pane.submit()
                pressed = time.monotonic()
        raise pane.blocked_error("and see why", "has not taken the prompt")

    def _shows_draft(self, text: str) -> bool:
        """Whether the prompt is still in the input box. Enter must never answer a dialog."""
        screen = "".join(self.pane.screen.split())
        has_text = "".join(text.split())[-20:] in screen or "[paste" in screen.lower()
        return has_text and not self.pane.shows(self.tui.dialogs)

    async def answer(self, sent: TurnHandle | None) -> str:
        if sent is None:
            if (latest := turns.latest_prompt(await self.entries())) is None:
                await self.pane.refresh()
                raise NoAnswerError(f"{self._subject} has been given no prompt")
            sent = TurnHandle(latest)
        end = await self._wait_for_end(sent)
        if end.failure:
            raise end.failure.error(f"{self._subject} failed: {end.failure.message}")
        if not (end.message or "").strip():
            raise NoAnswerError(self.pane.with_screen(f"{self._subject} gave no answer"))
        return (end.message or "").strip()

    async def _wait_for_end(self, sent: TurnHandle) -> End:
        pane, busy = self.pane, self.tui.busy
        state, since = None, time.monotonic()
        while True:
            crash = None
            try:
                await pane.refresh()
            except CrashError as error:
                crash = error
            entries = await self.entries()
            prompt = turns.find_prompt(entries, sent.start, sent.text)
            if prompt is None and pane.unchanged_seconds > _STALLED_SECONDS / 3:  # It was reworded.
                prompt = turns.find_prompt(entries, sent.start, None)
            end, is_final = (None, False) if prompt is None else turns.find_end(entries, prompt)
            if end and (is_final or crash or not busy):
                return end
            if crash:
                raise crash
            if state != (state := (end, pane.shows(busy), pane.shows_dialog)):
                since = time.monotonic()
            lasted = time.monotonic() - since
            if pane.shows_dialog and lasted > _DIALOG_SECONDS:
                raise pane.blocked_error("and answer it")
            # A real busy indicator is animated. Matching text that stays still is the answer's.
            is_working = pane.shows_dialog or (pane.shows(busy) and pane.unchanged_seconds < 10)
            if end and not is_working and lasted > _STABLE_SECONDS:
                return end
            if pane.unchanged_seconds > _STALLED_SECONDS and (prompt is None or not pane.is_ready):
                raise pane.blocked_error("and see why", "is not working on the prompt")
            await asyncio.sleep(POLL_SECONDS)
