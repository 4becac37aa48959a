"""MCP's messages on stdin and stdout, within the size limit.

The SDK's own reader takes a line of any length. It also cannot be cancelled while it waits, so a
signal would not end us.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from typing import Any, BinaryIO

import anyio
from mcp import types
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from ..limits import DOCUMENT_BYTES, KB, MB

# Clients write a request's id either before its params or after them.
_ID = rb'"id"\s*:\s*(-?\d+|"[^"\\]*")'
_OTHER = rb'"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"'
_ID_FIRST = re.compile(rb"\A\s*\{\s*(?:%s\s*,\s*)*%s" % (_OTHER, _ID))
_ID_LAST = re.compile(rb"%s(?:\s*,\s*%s)*\s*\}\s*\Z" % (_ID, _OTHER))


@contextlib.asynccontextmanager
async def stdio_streams() -> AsyncIterator[tuple[Any, Any]]:
    """The streams that a server of the SDK runs on."""
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[str | types.JSONRPCError | None] = asyncio.Queue()

    def read() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            try:
                with os.fdopen(os.dup(0), "rb") as stdin:
                    for item in _lines_or_refusals(stdin):
                        loop.call_soon_threadsafe(queue.put_nowait, item)
            finally:
                loop.call_soon_threadsafe(queue.put_nowait, None)

    async def accepted() -> AsyncIterator[str]:
        threading.Thread(target=read, daemon=True).start()
        while (item := await queue.get()) is not None:
            if isinstance(item, str):
                yield item
            else:
                await outgoing.send(SessionMessage(item))

    lines: Any = accepted()
    with _private_stdout() as stdout:
        async with stdio_server(lines, stdout) as (incoming, outgoing):
            yield incoming, outgoing


@contextlib.contextmanager
def _private_stdout() -> Iterator[anyio.AsyncFile[str]]:
    """Whatever else is printed goes to stderr, which version 1 of the SDK does not ensure."""
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as stdout:
        os.dup2(2, 1)
        try:
            yield anyio.wrap_file(stdout)
        finally:
            sys.stdout.flush()
            os.dup2(stdout.fileno(), 1)


def _lines_or_refusals(stdin: BinaryIO) -> Iterator[str | types.JSONRPCError]:
    while line := stdin.readline(DOCUMENT_BYTES + 1):
        if len(line) <= DOCUMENT_BYTES or line.endswith(b"\n"):
            yield line.decode(errors="replace")
            continue
        start, line = line[:KB], line[-KB:]
        while not line.endswith(b"\n") and (more := stdin.readline(MB)):
            line = (line + more)[-KB:]
        yield _refusal(start, line)


def _refusal(start: bytes, end: bytes) -> types.JSONRPCError:
    """It has the request's id, without which the client would wait for ever."""
    id = None
    if found := _ID_FIRST.search(start) or _ID_LAST.search(end):
        with contextlib.suppress(ValueError):
            id = json.loads(found[1])
    cause = f"the request is larger than the limit of {DOCUMENT_BYTES // MB} MB"
    error = types.ErrorData(code=types.INVALID_REQUEST, message=cause)
    # Unchecked, as version 1 of the SDK wants an id.
    return types.JSONRPCError.model_construct(jsonrpc="2.0", id=id, error=error)
