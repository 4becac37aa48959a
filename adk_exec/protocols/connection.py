"""The line to one running program. It lasts as long as the process, which may serve many turns."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from ..events import Emit, Event
from ..process import Child, LineReader, OversizeLine
from .json_lines import Record, decode


class ProcessExited(Exception):
    """A response will never come. The exit code and stderr say why."""


class LineHandler:
    """Reads for the turn under way. This one, for when there is none, wants only responses."""

    @property
    def has_given_up(self) -> bool:
        return False

    async def next_line(self, connection: Connection) -> bytes | None:
        try:
            return await connection.readline()
        except OversizeLine:
            return b""

    async def handle_line(self, line: bytes, connection: Connection) -> None:
        """It must give each record that it decodes to `match_response`."""
        connection.match_response(decode(line.decode(errors="replace")) or {})


async def _discard(event: Event) -> None:
    pass


class Connection:
    """Whoever waits for something does the reading, so errors and back pressure reach the turn."""

    def __init__(self, child: Child, emit: Emit = _discard) -> None:
        self.child, self.emit = child, emit
        self.handler = LineHandler()
        self.readline = LineReader(child.read).readline
        self.is_new = True
        """False once the process has served a turn."""
        self.memory: dict[str, Any] = {}
        """What one turn leaves for the next."""
        self.cleanup = contextlib.AsyncExitStack()
        """Unwound just before the process is ended, perhaps in another task."""
        self.request_ids = itertools.count()
        self._reading = asyncio.Lock()
        self._responses: dict[int | str, Record | None] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self.cleanup.push_async_callback(self._stop_answering)

    @contextlib.contextmanager
    def serving(self, handler: LineHandler, emit: Emit) -> Iterator[None]:
        """For the length of a turn. Its handler stays for the clean-up, but nobody listens then."""
        self.handler, self.emit = handler, emit
        try:
            with contextlib.suppress(ProcessExited):
                yield
        finally:
            self.emit = _discard

    def send(self, text: str) -> None:
        self.child.stdin.send(text.encode(errors="replace"))

    def send_record(self, record: Record) -> None:
        self.send(json.dumps(record) + "\n")

    def end_input(self) -> None:
        self.child.stdin.end()

    async def read_until(self, is_done: Callable[[], object], seconds: float | None = None) -> bool:
        """The one read loop. False if the output ends, the turn gives up or the time runs out."""
        deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
        while not is_done():
            async with self._reading:
                if is_done():  # Another task has read the line that we were waiting for.
                    break
                line = None
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        if not self.handler.has_given_up:
                            line = await self.handler.next_line(self)
                if line is None:
                    return False
                await self.handler.handle_line(line, self)
        return True

    def send_request(self, request: Record) -> Callable[[], Awaitable[Record]]:
        """Gives the function that reads up to the response with its `id`. It is safe to cancel."""
        key = request["id"]
        self._responses[key] = None
        self.send_record(request)

        async def response() -> Record:
            await self.read_until(lambda: self._responses[key])
            if (found := self._responses.pop(key)) is None:
                raise ProcessExited
            return found

        return response

    def match_response(self, record: Record) -> bool:
        """Whether the record is the response to one of our requests, which then gets it."""
        key: Any = record.get("id")
        if is_ours := "method" not in record and type(key) in (int, str) and key in self._responses:
            self._responses[key] = record
        return is_ours

    def answer(self, response: Callable[[], Awaitable[Record]]) -> asyncio.Task[None]:
        """Work out the response to the program's own request, while the reading goes on."""

        async def send() -> None:
            self.send_record(await response())

        task = asyncio.create_task(send())
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)
        return task

    async def _stop_answering(self) -> None:
        for task in self._answering:
            task.cancel()
        await asyncio.gather(*self._answering, return_exceptions=True)
