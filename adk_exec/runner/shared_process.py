"""A pooled process that serves several conversations at once."""

from __future__ import annotations

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from ..backends import Backend, Command
from ..process import Capture, Child
from ..protocols.multiplexer import Multiplexer

_PING_EVERY_SECONDS = 5
_HUNG_SECONDS = 20


class SharedProcess:
    """It runs in a task of its own, so that it outlasts the conversation that started it."""

    def __init__(self, key: object) -> None:
        self.key = key
        self._folder = tempfile.TemporaryDirectory(prefix="adk-exec-")
        self.scratch = Path(self._folder.name).resolve()
        self.users = self.conversations = self.prompt_bytes = 0
        self.is_retired = False
        """It takes no new conversation, and ends with the last that it has."""
        self._started: asyncio.Future[Multiplexer] = asyncio.get_running_loop().create_future()
        self._serving: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def view(
        self, backend: Backend, command: Command, captures: tuple[Capture, Capture]
    ) -> AsyncIterator[Child]:
        """In place of `Child.start`. The first caller's command starts the process."""
        self._serving = self._serving or asyncio.create_task(self._serve(backend, command))
        view = (await asyncio.shield(self._started)).view(*captures)
        try:
            yield view
        finally:
            await view.stop()

    async def _serve(self, backend: Backend, command: Command) -> None:
        starting = Child.start(
            command, backend.working_directory, backend.turn.env, Capture(), Capture()
        )
        try:
            async with backend.process_context(), starting as child:
                shared = Multiplexer(child, backend.conversation_of, backend.serial_methods)
                self._started.set_result(shared)
                tasks = [*map(asyncio.create_task, (shared.serve(), self._until_hung(shared)))]
                try:
                    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    self.is_retired = True
                    for task in tasks:
                        task.cancel()
                    await asyncio.wait(tasks)
        except Exception as error:
            if not self._started.done():
                self._started.set_exception(error)
        finally:
            self.is_retired = True

    async def _until_hung(self, shared: Multiplexer) -> None:
        while True:
            await asyncio.sleep(_PING_EVERY_SECONDS)
            if self.users and shared.has_spoken and not await shared.responds(_HUNG_SECONDS):
                return

    async def aclose(self) -> None:
        with self._folder:
            if self._serving:
                self._serving.cancel()
                await asyncio.wait([self._serving])
