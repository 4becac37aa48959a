"""The local worker's lock and socket, which it makes again if they are removed."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import ConfigError
from ..files import locked_now
from ..limits import MB
from ..process.attributes import ProcessAttributes
from ..records import write_record
from .local_worker import file_of_worker, worker_record


class WorkerLock:
    """Its holder is the local worker."""

    def __init__(self) -> None:
        self._descriptor: int | None = None
        self._holding = contextlib.ExitStack()

    def hold(self) -> bool:
        """False if another process has it."""
        if self._descriptor is not None and os.fstat(self._descriptor).st_nlink:
            return True
        for pause in (0, 0.02, 0.1):  # A command takes it for a moment, to see if it is free.
            time.sleep(pause)
            self._descriptor = self._holding.enter_context(locked_now(file_of_worker("lock")))
            if self._descriptor is not None:
                return True
        return False


class WorkerSocket:
    """Only the holder of the lock may open it."""

    def __init__(self, answer: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        self._answer = answer
        self._listener: asyncio.Server | None = None
        self._path: Path | None = None
        if stale := worker_record():  # Its worker was killed.
            with contextlib.suppress(OSError):
                (path := Path(stale["socket"])).unlink()
                path.parent.rmdir()

    async def keep_open(self) -> None:
        """Call it now and then: cleaners remove old files from /tmp."""
        if not (self._path and self._path.is_socket()):
            self._stop_listening()
            # Not in the state directory, as a socket's path may have only about 100 bytes.
            self._path = Path(tempfile.mkdtemp(prefix="adk-exec-", dir="/tmp"), "worker")
            self._listener = await asyncio.start_unix_server(self._serve, self._path, limit=16 * MB)
        if not self._is_recorded():
            about = {"pid": os.getpid(), "process": str(ProcessAttributes.of_this_process())}
            write_record(file_of_worker("json"), about | {"socket": str(self._path)})

    def close(self) -> None:
        with contextlib.suppress(OSError, ConfigError):
            if self._is_recorded():
                file_of_worker("json").unlink()
        self._stop_listening()

    def _is_recorded(self) -> bool:
        return bool((record := worker_record()) and record["socket"] == str(self._path))

    def _stop_listening(self) -> None:
        if self._listener:
            self._listener.close()
        if self._path:
            shutil.rmtree(self._path.parent, ignore_errors=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            if "is_unfit" in (request := json.loads(await reader.readline())):
                writer.write(json.dumps(self._answer(request)).encode() + b"\n")
                await writer.drain()
