"""One JSON-RPC program serving several conversations, each as if it had the process to itself."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import itertools
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, cast

from ..limits import SPOOL_BYTES
from ..process import Capture, Child, LineReader, OutputTooLarge, OversizeLine
from ..process.streams import InputPipe
from .json_lines import Record, decode

_GREETING = "initialize"
_UNOWNED = {"code": -32601, "message": "no conversation of this client has that id"}
_MOST_EARLY_LINES = 1000


class SharedChild(Child):
    """One conversation's view of the process. It reads only the lines that are about it."""

    def __init__(self, shared: Multiplexer, stdout: Capture, stderr: Capture) -> None:
        self.shared, self.stdout, self.stderr = shared, stdout, stderr
        self.stdin = cast(InputPipe, self)
        self._lines: list[bytes] = []
        self._unread_bytes = 0
        self._changed = asyncio.Event()
        self._is_closed = False

    def send(self, data: bytes) -> None:
        for line in data.splitlines() if self.is_running else ():
            self.shared.send(self, json.loads(line))

    def end(self) -> None:
        """The process goes on, for the others."""
        self._is_closed = True
        self._changed.set()

    def deliver(self, line: bytes) -> None:
        self._unread_bytes += len(line)
        if self.is_running and self._unread_bytes <= SPOOL_BYTES:
            self._lines.append(line + b"\n")
        self._changed.set()

    @property
    def status(self) -> int | None:
        return self.shared.child.status

    @property
    def is_running(self) -> bool:
        return not self._is_closed

    async def read(self) -> bytes:
        while not self._lines and self.is_running:
            self._changed.clear()
            await self._changed.wait()
        if self._unread_bytes > SPOOL_BYTES:
            raise OutputTooLarge
        chunk, self._lines, self._unread_bytes = b"".join(self._lines), [], 0
        self.stdout.add(chunk)
        return chunk

    async def stop(self) -> None:
        self.end()
        self.shared.forget(self)
        self.stdout.finish()


@dataclass
class _Request:
    sender: SharedChild | None
    record: Record


class Multiplexer:
    """`conversation_of` names the conversation that a line of the program's is about, if any.

    Requests whose method is in `serial` are passed on one at a time.
    """

    def __init__(
        self, child: Child, conversation_of: Callable[[Record], object], serial: Collection[str]
    ) -> None:
        self.child, self._conversation_of, self._serial = child, conversation_of, serial
        self.has_spoken = self.has_ended = False
        self._views: set[SharedChild] = set()
        self._owners: dict[str, SharedChild | None] = {}
        self._early: collections.deque[tuple[str, bytes]] = collections.deque(
            maxlen=_MOST_EARLY_LINES
        )
        self._ids = itertools.count()
        self._requests: dict[int, _Request] = {}
        self._queued: collections.deque[_Request] = collections.deque()
        self._greeters: list[_Request] = []
        self._greeting: Record | None = None
        self._notified: set[str] = set()
        self._heard = asyncio.Event()

    def view(self, stdout: Capture, stderr: Capture) -> SharedChild:
        self._views.add(view := SharedChild(self, stdout, stderr))
        if self.has_ended:
            view.end()
        return view

    def forget(self, view: SharedChild) -> None:
        """Its ids stay known, so that none can pass for a new conversation."""
        self._views.discard(view)
        self._owners |= {key: None for key, owner in self._owners.items() if owner is view}

    def send(self, sender: SharedChild, record: Record) -> None:
        method, request = record.get("method"), _Request(sender, record)
        if method == _GREETING:  # A program is greeted once.
            self._greeters.append(request)
            if len(self._greeters) == 1 and not self._greeting:
                self._forward(_Request(None, record))
            self._answer_greeters()
        elif method and "id" in record:
            if method in self._serial:
                self._queued.append(request)
            if method not in self._serial or len(self._queued) == 1:
                self._forward(request)
        elif method not in self._notified:
            self._notified |= {method} if method and "params" not in record else set()
            self._write(record)

    async def responds(self, seconds: float) -> bool:
        """Whether the program says anything in that time, if only that it knows no such method."""
        self._heard.clear()
        self._forward(_Request(None, {"jsonrpc": "2.0", "method": "_adk-exec/ping", "params": {}}))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._heard.wait()
        return self._heard.is_set() and not self.has_ended

    async def serve(self) -> None:
        """Until the program ends. So does every view, as does a line that is too long to place."""
        reader = LineReader(self.child.read)
        try:
            with contextlib.suppress(OversizeLine):
                while (line := await reader.readline()) is not None:
                    self.has_spoken = True
                    self._heard.set()
                    if record := decode(line.decode("utf-8-sig", "replace")):
                        self._route(record, line)
        finally:
            self.has_ended = True
            self._heard.set()
            for view in self._views:
                view.stderr.add(self.child.stderr.text().encode())
                view.end()

    def _route(self, record: Record, line: bytes) -> None:
        found: Any = self._conversation_of(record)
        conversation = found if isinstance(found, str) else None
        if "method" not in record:
            self._on_response(record, conversation)
        elif conversation and (owner := self._owners.get(conversation)):
            owner.deliver(line)
        elif "id" in record:
            self._write({"jsonrpc": "2.0", "id": record["id"], "error": _UNOWNED})
        elif conversation is None:
            for view in self._views:
                view.deliver(line)
        elif conversation not in self._owners:  # The response that names it may yet come.
            self._early.append((conversation, line))

    def _on_response(self, record: Record, conversation: str | None) -> None:
        key = record.get("id")
        if (request := self._requests.pop(key, None) if isinstance(key, int) else None) is None:
            return
        if self._queued and self._queued[0] is request:
            self._queued.popleft()
            if self._queued:
                self._forward(self._queued[0])
        if request.record["method"] == _GREETING:
            self._greeting = record
            self._answer_greeters()
        elif sender := request.sender:
            if conversation and self._owners.setdefault(conversation, sender) is not sender:
                sender.end()  # It was given another's conversation.
            for early in [each for each in self._early if each[0] == conversation]:
                self._early.remove(early)
                sender.deliver(early[1])
            _respond(request, record)

    def _answer_greeters(self) -> None:
        while self._greeting and self._greeters:
            _respond(self._greeters.pop(), self._greeting)

    def _forward(self, request: _Request) -> None:
        self._requests[key := next(self._ids)] = request
        self._write(request.record | {"id": key})

    def _write(self, record: Record) -> None:
        if not self.has_ended:
            self.child.stdin.send(json.dumps(record).encode() + b"\n")


def _respond(request: _Request, response: Record) -> None:
    assert request.sender
    request.sender.deliver(json.dumps(response | {"id": request.record["id"]}).encode())
