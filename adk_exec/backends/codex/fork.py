"""Copying a thread. The turn then resumes the copy, with its own directory and permissions."""

from __future__ import annotations

import uuid
from collections.abc import Sequence

from ...protocols import jsonrpc
from ...protocols.connection import Connection
from ...protocols.json_lines import Record
from ...protocols.jsonrpc import RpcError
from ..turn import Turn
from . import protocol
from .side_server import side_server


async def copy(turn: Turn, program: Sequence[str]) -> str | None:
    """None if no turn is left, so that a new thread begins."""
    assert turn.fork
    original, at = turn.fork.session_id, turn.fork.at
    protocol.check_id(original)
    async with side_server(turn, program) as server:
        try:
            turns = [] if at is None else await _turns(server.connection, original)
            first_late = next((t for t in turns if at is not None and _start_of(t) > at), None)
            if first_late and first_late is turns[0]:
                return None
            copied = await jsonrpc.call(
                server.connection,
                "thread/fork",
                threadId=original,
                beforeTurnId=first_late and first_late["id"],
                excludeTurns=True,
                sandbox="read-only",
                model=turn.options.model,
                **server.provider,
            )
            return protocol.id_of(copied)
        except RpcError as error:
            raise error.within(f"cannot copy the thread {original}") from None


async def _turns(connection: Connection, thread: str) -> list[Record]:
    turns: list[Record] = []
    query = {"threadId": thread, "sortDirection": "asc", "itemsView": "notLoaded"}
    cursor = None
    while True:
        page = await jsonrpc.call(connection, "thread/turns/list", cursor=cursor, **query)
        turns += page["data"]
        if not (cursor := page.get("nextCursor")):
            return turns


def _start_of(turn: Record) -> float:
    """`startedAt` has only whole seconds, but an id of version 7 begins with the milliseconds."""
    try:
        if (name := uuid.UUID(turn["id"])).version == 7:
            return (name.int >> 80) / 1000
    except ValueError:
        pass
    return float(turn.get("startedAt") or 0)
