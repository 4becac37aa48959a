"""The process that owns one sandbox, and terminates it when the caller is done or dead.

Its stdin is a socket to the caller. A request there is a line of JSON, `[id, method, arguments]`,
and cancels the one before it. The reply is `[id, error's kind or null, value or message]`.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import socket
from collections.abc import AsyncIterable
from pathlib import Path
from typing import Any

from ...errors import ExecError
from .file_sync import FileSync
from .relay_main import LOST, LOST_PREFIX
from .remote_main import CHUNK_BYTES, frame
from .sandbox import Sandbox, error_text, send

_STOP_SECONDS = 20
_TERMINATE_SECONDS = 45


class Supervisor:
    def __init__(self) -> None:
        self._sandbox = Sandbox()
        self._files: FileSync | None = None
        self._attempt: asyncio.Task[None] | None = None
        self._server: asyncio.Server | None = None

    async def open(self, root: str, address: str, with_git: bool, sandbox: dict[str, Any]) -> str:
        path = Path(address)
        self._files = FileSync(self._sandbox.call, Path(root), path.parent, with_git=with_git)
        listener = socket.socket(socket.AF_UNIX)
        with contextlib.chdir(path.parent):  # A socket's whole path may be too long to bind.
            listener.bind(path.name)
        self._server = await asyncio.start_unix_server(self._accept, sock=listener)
        return await self._sandbox.create(**sandbox)

    async def adopt(self, sandbox_id: str) -> None:
        self._sandbox.adopt(sandbox_id)

    async def stage(self, homes: list[str], private: list[str], contract: list[str]) -> None:
        assert self._files
        await self._files.upload(*([*map(Path, paths)] for paths in (homes, private, contract)))

    async def stage_command(self, homes: list[str]) -> None:
        assert self._files
        await self._files.upload_for_command([*map(Path, homes)])

    async def restore(self, globs: list[str]) -> None:
        assert self._files
        await self._files.restore(globs)

    async def collect(self) -> None:
        # With no attempt, the upload may be incomplete, and what is missing would seem deleted.
        if self._files and (attempt := self._attempt):
            self._attempt = None
            await asyncio.wait([attempt], timeout=_STOP_SECONDS)
            await self._files.download()

    async def close(self) -> dict[str, Any]:
        """Terminate the sandbox, and return a summary of the run's changes."""
        files, problem = self._files, None
        try:
            async with asyncio.timeout(_TERMINATE_SECONDS):
                await self._sandbox.terminate()
        except Exception as error:
            problem = error_text(error)
        if files is None:
            return {"error": problem}
        summary = {"files": files.changed, "conflicts": files.conflicts, "notes": files.notes}
        return {"error": problem, **summary}

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._attempt = asyncio.create_task(self._connect(reader, writer))

    async def _connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Connect a relay to the agent, until the agent's whole tree has ended."""

        async def send_to_relay(stream: int, data: bytes) -> None:
            with contextlib.suppress(ConnectionError):
                if not writer.is_closing():
                    writer.write(frame(bytes([stream]) + data))
                    await writer.drain()

        async def forward_output(stream: int, source: AsyncIterable[bytes]) -> None:
            async for chunk in source:
                await send_to_relay(stream, chunk)

        async def forward_input() -> None:
            with contextlib.suppress(Exception):  # The relay or the agent has gone.
                while data := await reader.read(CHUNK_BYTES):
                    await send(process, data)
            with contextlib.suppress(Exception):
                await send(process, b"")

        try:
            process = await self._sandbox.start("run")
            feeding = asyncio.create_task(forward_input())
            await asyncio.gather(
                forward_output(1, process.stdout), forward_output(2, process.stderr)
            )
            code = await process.wait.aio()
            feeding.cancel()
            if code < 0:
                raise TimeoutError("its time ran out")
        except Exception as error:
            await send_to_relay(2, f"\n{LOST_PREFIX}{error_text(error)}\n".encode(errors="replace"))
            code = LOST
        await send_to_relay(0, str(code).encode())
        writer.close()


async def _handle_request(
    supervisor: Supervisor, line: bytes, writer: asyncio.StreamWriter
) -> None:
    request_id, method, arguments = json.loads(line)
    try:
        reply = [request_id, None, await getattr(supervisor, method)(**arguments)]
    except Exception as error:
        reply = [
            request_id,
            error.kind if isinstance(error, ExecError) else "crash",
            error_text(error),
        ]
    writer.write(json.dumps(reply).encode() + b"\n")


async def _serve(caller: int) -> None:
    supervisor, loop = Supervisor(), asyncio.get_running_loop()
    reader, writer = await asyncio.open_unix_connection(
        sock=socket.socket(fileno=0), limit=CHUNK_BYTES
    )
    requests: list[asyncio.Task[None]] = []
    has_closed = False

    async def listen() -> None:
        nonlocal has_closed
        with contextlib.suppress(ConnectionError):
            while not has_closed and (line := await reader.readline()):
                for request in requests:
                    request.cancel()
                requests.append(asyncio.create_task(_handle_request(supervisor, line, writer)))
                has_closed = json.loads(line)[1] == "close"

    listening = asyncio.create_task(listen())
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, listening.cancel)
    # A fork of the caller can keep the socket open after the caller's death.
    while not listening.done() and os.getppid() == caller:
        await asyncio.wait([listening], timeout=0.5)
    listening.cancel()
    if has_closed:
        await requests[-1]
    else:
        for request in requests:
            request.cancel()
        await supervisor.close()
    writer.close()
    with contextlib.suppress(OSError):
        await asyncio.wait_for(writer.wait_closed(), _STOP_SECONDS)
    await loop.shutdown_default_executor()  # A file that is being written is finished.
    os._exit(0)  # The SDK's exit handlers would keep the caller waiting.


def main(caller: int) -> None:
    asyncio.run(_serve(caller))
