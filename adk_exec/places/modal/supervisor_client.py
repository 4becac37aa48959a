"""Starting a supervisor, and sending it requests. supervisor.py describes the protocol."""

from __future__ import annotations

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from typing import Any, Self

from ... import settings
from ...errors import ConfigError, CrashError, LimitError, RunDirError
from ...process.guard import import_path

_START = (
    "import sys; sys.path += sys.argv[2:]; "
    f"from {__package__}.supervisor import main; main(int(sys.argv[1]))"
)
_ERRORS = {error.kind: error for error in (ConfigError, RunDirError, LimitError)}


class SupervisorExited(Exception):
    pass


class SupervisorClient:
    """Uses no asyncio subprocess support, so that it works on any loop in any thread."""

    @classmethod
    async def start(cls) -> Self:
        parent_end, child_end = socket.socketpair()
        with child_end:
            # The only await comes first, so that a cancellation leaves no process behind.
            streams = await asyncio.open_unix_connection(sock=parent_end, limit=sys.maxsize)
            return cls(*streams, child_end)

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, child_end: socket.socket
    ) -> None:
        self._reader, self._writer = reader, writer
        self._request_id = 0
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        # In its own session: a signal for the caller's whole group must leave it to clean up.
        process = subprocess.Popen(
            [sys.executable, "-I", "-c", _START, str(os.getpid()), *import_path()],
            env=settings.environment(),  # With the token for Modal.
            stdin=child_end.fileno(),
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )
        self._reaper = threading.Thread(target=process.wait, daemon=True)
        self._reaper.start()

    async def request(self, method: str, **arguments: object) -> Any:
        """Safe to cancel: the next request skips a late reply."""
        self._request_id += 1
        line = json.dumps([self._request_id, method, arguments], default=os.fspath)
        self._writer.write(line.encode() + b"\n")
        reply_id = None
        try:
            while reply_id != self._request_id:
                reply_id, kind, value = json.loads(await self._reader.readuntil())
        except (ConnectionError, asyncio.IncompleteReadError):
            self._log.seek(0)
            last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            ended = "the process that kept the Modal sandbox has ended"
            raise SupervisorExited(f"{ended}: {last_line}" if last_line else ended) from None
        if kind:
            raise _ERRORS.get(kind, CrashError)(value)
        return value

    async def close(self) -> dict[str, Any]:
        """Even if this is cancelled, the supervisor goes on to terminate the sandbox."""
        try:
            summary: dict[str, Any] = await self.request("close")
            await asyncio.to_thread(self._reaper.join, 10)
            return summary
        finally:
            self._writer.close()
            self._log.close()
