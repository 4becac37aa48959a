"""Closing one thread of an app server that goes on. Until then no other process can resume it."""

from __future__ import annotations

import asyncio
import contextlib

from ...protocols import jsonrpc
from ...protocols.connection import Connection, LineHandler, ProcessExited
from ...protocols.json_lines import decode, dict_at
from ...protocols.jsonrpc import RpcError

SETTINGS = {"thread_unload_delay_secs": 0}
THREAD, OPEN_TURN = "thread", "open_turn"
"""Keys in a connection's memory. The turn's id is empty until codex has given it."""
_SECONDS = 3


class _Closing(LineHandler):
    def __init__(self, thread: str) -> None:
        self.thread, self.is_closed = thread, False

    async def handle_line(self, line: bytes, connection: Connection) -> None:
        record = decode(line.decode(errors="replace")) or {}
        is_ours = dict_at(record, "params").get("threadId") == self.thread
        self.is_closed |= is_ours and record.get("method") == "thread/closed"
        if not connection.match_response(record) and {"id", "method"} <= record.keys():
            jsonrpc.refuse(connection, record)


async def release(connection: Connection) -> bool:
    """Whether codex has said in time that the connection's thread is closed, if it had one."""
    if not (thread := connection.memory.pop(THREAD, None)):
        return True
    turn_id = connection.memory.pop(OPEN_TURN, None)
    reader, closing = connection.handler, _Closing(thread)
    connection.handler = closing
    try:
        if turn_id is not None:
            jsonrpc.send(connection, "turn/interrupt", threadId=thread, turnId=turn_id)
        with contextlib.suppress(RpcError, ProcessExited, TimeoutError):
            async with asyncio.timeout(_SECONDS):
                left = await jsonrpc.call(connection, "thread/unsubscribe", threadId=thread)
                closing.is_closed |= left.get("status") == "notLoaded"
                await connection.read_until(lambda: closing.is_closed)
    finally:
        connection.handler = reader
    return closing.is_closed
