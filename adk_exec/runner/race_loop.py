"""Taking a race from its start to one result, and removing what the other runners leave."""

from __future__ import annotations

import asyncio
import dataclasses
import inspect
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from .._sync import call_and_await, in_daemon_thread
from ..errors import ConfigError, RaceError, shorten
from ..events import Event, Finished, Notice, RaceEvent, RaceStatus
from ..results import Result
from ..usage import Usage
from .race_entry import Entry

_log = logging.getLogger("adk_exec")


class RaceLoop:
    def __init__(
        self,
        entries: list[Entry],
        judge: Callable[[list[Result]], object] | None,
        listener: Callable[[Event], object] | None,
    ) -> None:
        self._entries, self._judge, self._listener = entries, judge, listener
        self._winner: Entry | None = None
        self._listener_error: Exception | None = None
        self._changed = asyncio.Event()

    async def result(self) -> Result:
        try:
            await self._run()
            if self._judge and (passing := [entry for entry in self._entries if entry.has_passed]):
                self._winner = await self._judged(self._judge, passing)
        except RaceError:
            await self._finish(keeps=lambda entry: True)
            raise
        except BaseException:
            await self._finish(keeps=lambda entry: entry.has_passed)
            raise
        await self._finish(keeps=lambda entry: True)
        self._raise_listener_error()
        if self._winner is None:
            raise self._all_failed()
        assert self._winner.result
        usage = self._total_usage(self._winner.result.backend)
        result = dataclasses.replace(self._winner.result, usage=usage)
        await self._emit(RaceStatus(self._winner.name, "won"))
        await self._emit(Finished(result))
        self._raise_listener_error()
        return result

    async def _run(self) -> None:
        """Until there is a winner, or until all have ended."""
        for entry in self._entries:
            await self._emit(RaceStatus(entry.name, "running"))
        self._raise_listener_error()
        for entry in self._entries:
            entry.start(self._emit, self._on_end)
        while not (self._winner or all(entry.has_ended for entry in self._entries)):
            await self._changed.wait()
            self._changed.clear()
            self._raise_listener_error()
            for entry in self._entries:
                await self._report_end(entry)

    def _on_end(self, entry: Entry) -> None:
        if entry.has_passed and not (self._judge or self._winner):
            self._winner = entry
            for other in self._entries:  # At once, whatever a listener is doing.
                other.cancel()
        self._changed.set()

    async def _report_end(self, entry: Entry) -> None:
        if status := entry.take_final_status():
            await self._emit(status)

    async def _judged(self, judge: Callable[[list[Result]], object], passing: list[Entry]) -> Entry:
        results = [entry.result for entry in passing if entry.result]
        try:
            choice = await in_daemon_thread(judge, results)
            choice = await choice if inspect.isawaitable(choice) else choice
        except Exception as error:
            raised = shorten(f"{type(error).__name__}: {error}", 1000)
            raise self._error(f"the judge raised {raised}") from error
        if winner := next((entry for entry in passing if entry.result is choice), None):
            return winner
        shown = shorten(repr(choice), 80)
        raise self._error(f"the judge returned {shown}, which is not one of the results it got")

    async def _finish(self, *, keeps: Callable[[Entry], bool]) -> None:
        """End all the runners. The winner's work stays or, with no winner, what `keeps` says."""

        def cancel_all(*, again: bool = True) -> None:
            for entry in self._entries:
                entry.cancel(again=again)

        async def clean_up() -> None:
            await asyncio.gather(*(entry.wait() for entry in self._entries))
            for entry in self._entries:
                if not (entry is self._winner if self._winner else keeps(entry)):
                    await entry.location.discard()

        cancel_all(again=False)
        try:
            await _despite_cancellation(clean_up, on_cancel=cancel_all)
        finally:
            notes = [(entry.name, note) for entry in self._entries for note in entry.location.notes]
            for name, note in notes:  # First, since the listener's turn may be cancelled.
                _log.warning("%s: %s", name, note)
            for entry in self._entries:
                await self._report_end(entry)
            for name, note in notes:
                await self._emit(RaceEvent(name, Notice(note, "warning")))

    async def _emit(self, event: Event) -> None:
        """An error of the listener's ends the race, and is not held against a runner."""
        try:
            if self._listener:
                await call_and_await(self._listener, event)
        except Exception as error:
            self._listener, self._listener_error = None, error
            self._changed.set()

    def _raise_listener_error(self) -> None:
        if self._listener_error:
            raise self._listener_error

    def _total_usage(self, agent: str) -> Usage:
        parts = [entry.usage for entry in self._entries]
        charges = tuple(charge for part in parts for charge in part.charges)
        return Usage(agent, charges, tuple(billed for part in parts for billed in part.billed))

    def _all_failed(self) -> Exception:
        errors = [entry.error for entry in self._entries]
        is_same = len({str(error) for error in errors}) == 1
        if is_same and isinstance(errors[0], ConfigError):
            return errors[0]
        return self._error("no runner passed")

    def _error(self, summary: str) -> RaceError:
        entries = self._entries
        errors = {entry.name: entry.error for entry in entries if entry.error}
        passed = {entry.name: entry.result for entry in entries if entry.result}
        partial = [getattr(error, "result", None) for error in errors.values()]
        results = [*passed.values(), *filter(None, partial)]
        total = Result(
            output=None,
            output_json=None,
            final_message="",
            exit_code=None,
            stdout="",
            stderr="",
            usage=self._total_usage("race"),
            session_id=None,
            attempts=tuple(attempt for result in results for attempt in result.attempts),
            denials=tuple(denial for result in results for denial in result.denials),
            backend="race",
        )
        lines = [f"- {entry.summary()}".replace("\n", "\n  ") for entry in entries]
        return RaceError("\n".join([f"{summary}:", *lines]), total, errors, passed)


async def _despite_cancellation(
    work: Callable[[], Coroutine[Any, Any, None]], *, on_cancel: Callable[[], None]
) -> None:
    """Do the work to its end, and only then raise a cancellation that came meanwhile."""
    cancellation, working = None, asyncio.create_task(work())
    while not working.done():
        try:
            await asyncio.wait([working])
        except asyncio.CancelledError as error:
            cancellation = error
            on_cancel()
        if working.cancelled():  # A loop that closes cancels every task.
            working = asyncio.create_task(work())
    working.result()
    if cancellation:
        raise cancellation
