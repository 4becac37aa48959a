"""The caller's line to a keeper. keeper.py describes the protocol."""

from __future__ import annotations

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from typing import Any

from ... import settings
from ...errors import ConfigError, CrashError, LimitError, RunDirError
from ...process.guard import import_path

_START = (
    "import sys; sys.path += sys.argv[2:]; "
    f"from {__package__}.supervisor import main; main(int(sys.argv[1]))"
)
_ERRORS = {error.kind: error for error in (ConfigError, RunDirError, LimitError)}


class KeeperGone(Exception):
    pass


class Line:
    """Uses no asyncio subprocess support, so that it works on any loop in any thread."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self._received, self._number = bytearray(), 0
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            # In its own session: a signal for the caller's whole group must leave it to clean up.
            process = subprocess.Popen(
                [sys.executable, "-I", "-c", _START, str(os.getpid()), *import_path()],
                env=settings.environment(),  # With the token for Modal.
                stdin=theirs.fileno(),
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,
            )
        self._reaper = threading.Thread(target=process.wait, daemon=True)
        self._reaper.start()

    async def ask(self, verb: str, **arguments: object) -> Any:
        """Safe to cancel: a late reply is passed over."""
        loop = asyncio.get_running_loop()
        self._number += 1
        request = json.dumps([self._number, verb, arguments], default=os.fspath)
        try:
            await loop.sock_sendall(self._socket, request.encode() + b"\n")
            while True:
                while (end := self._received.find(b"\n")) < 0:
                    if not (data := await loop.sock_recv(self._socket, 1 << 20)):
                        raise ConnectionError
                    self._received += data
                number, kind, value = json.loads(self._received[:end])
                del self._received[: end + 1]
                if number == self._number:
                    break
        except ConnectionError:
            self._log.seek(0)
            said = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            ended = "the process that kept the Modal sandbox has ended"
            raise KeeperGone(f"{ended}: {said}" if said else ended) from None
        if kind:
            raise _ERRORS.get(kind, CrashError)(value)
        return value

    async def finish(self) -> dict[str, Any]:
        """Even if this is cancelled, the keeper goes on to terminate the sandbox."""
        try:
            left: dict[str, Any] = await self.ask("close")
            await asyncio.to_thread(self._reaper.join, 10)
            return left
        finally:
            self._socket.close()
            self._log.close()
