"""A running agent: its guard and its three streams."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import field
from pathlib import Path

from ..frozen import frozen
from .capture import Capture
from .guard import GuardClient, import_path
from .programs import find_program
from .readiness import readable
from .start_limits import launch_slot
from .streams import InputPipe, OutputPipe, OutputTooLarge, Spool

_TERMINAL_MAIN = str(Path(__file__).with_name("terminal_main.py"))
_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.002, 0.05


@frozen
class Command:
    """How to start a program."""

    argv: Sequence[str]
    env: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    """Set on top of the run's environment. None unsets."""
    terminal: bool = False
    spool: bool = False
    """Send stdout to a regular file instead of a pipe."""
    cleanup: Sequence[str] = ()
    """A command, by absolute path, that ends what signals cannot reach, such as a container.

    The guard runs it, in the same environment, once the tree has ended, however that came about.
    """


class Child:
    """Both output streams advance only while `read` or `stop` is awaited."""

    stdout: Capture
    stderr: Capture

    def __init__(
        self, guard: GuardClient, stdin: InputPipe, out: OutputPipe | Spool, err: OutputPipe
    ):
        self.stdin = stdin
        self._guard, self._out, self._err = guard, out, err

    @classmethod
    @contextlib.asynccontextmanager
    async def start(
        cls,
        command: Command,
        cwd: Path,
        env: Mapping[str, str],
        stdout: Capture,
        stderr: Capture,
        held: Sequence[int] = (),
    ) -> AsyncIterator[Child]:
        """Run a command for the length of a block. OSError means that it could not start.

        The guard keeps the `held` descriptors open, so their locks outlast the whole tree.
        """
        merged = {**env, "PWD": str(cwd), **command.env}
        env = {name: value for name, value in merged.items() if value is not None}
        program = str(find_program(command.argv[0], cwd, env))
        argv = [program, *command.argv[1:]]
        if command.terminal:
            settings = [os.pathsep.join(import_path()), env.get("LC_CTYPE", "")]
            argv = [sys.executable, "-I", "-S", _TERMINAL_MAIN, *settings, *argv]
        async with contextlib.AsyncExitStack() as stack:
            slot = await stack.enter_async_context(contextlib.AsyncExitStack())
            await slot.enter_async_context(launch_slot())
            with contextlib.ExitStack() as child_ends:

                def register(stream: InputPipe | OutputPipe | Spool) -> int:
                    stack.callback(stream.close)
                    child_ends.callback(os.close, stream.child_end)
                    return stream.child_end

                ends = (
                    register(stdin := InputPipe()),
                    register(out := Spool() if command.spool else OutputPipe()),
                    register(err := OutputPipe()),
                )
                guard = GuardClient(ends, held)
                stack.callback(guard.close)
            child = cls(guard, stdin, out, err)
            child.stdout, child.stderr = stdout, stderr
            try:
                await guard.launch(argv, env, cwd, command.cleanup)
                await slot.aclose()
                if command.terminal:
                    await child._check_terminal_start(program)
                yield child
            finally:
                await child.stop()

    async def _check_terminal_start(self, program: str) -> None:
        """Raise the OSError that the terminal's process met in starting the program, if any."""
        while not (stderr_data := self._err.read(last=False)) and not self._guard.poll():
            await readable([self._guard.fileno(), *self._err.awaitable_descriptors])
        number, _, rest = (stderr_data := stderr_data or self._err.read(last=False)).partition(
            b"\n"
        )
        self.stderr.add(rest if number.isdigit() else stderr_data)
        if number.isdigit() and int(number):
            raise OSError(int(number), os.strerror(int(number)), program)

    @property
    def status(self) -> int | None:
        """The exit status, negative for a signal; None unless the agent ended by itself."""
        return self._guard.status

    @property
    def is_running(self) -> bool:
        return not self._guard.poll() and self.status is None

    async def read(self) -> bytes:
        """The next piece of stdout; empty once the whole tree has ended. Safe to cancel."""
        pause = _MIN_POLL_SECONDS
        while True:
            await asyncio.sleep(0)  # A flood must not starve the loop, nor escape a timeout.
            has_ended = self._guard.poll()
            if errors := self._err.read(last=has_ended):
                self.stderr.add(errors)
            if chunk := self._out.read(last=has_ended):
                self.stdout.add(chunk)
                return chunk
            if has_ended:
                return b""
            pipes = [*self._out.awaitable_descriptors, *self._err.awaitable_descriptors]
            follows_file = isinstance(self._out, Spool)
            await readable([self._guard.fileno(), *pipes], pause if follows_file else None)
            pause = min(pause * 1.3, _MAX_POLL_SECONDS)

    async def drain(self) -> None:
        """Wait for the end, passing the output to the captures only."""
        while await self.read():
            pass

    async def stop(self) -> None:
        """End the tree: SIGTERM, then SIGKILL after a short grace."""
        self._guard.terminate()
        try:
            with contextlib.suppress(OutputTooLarge):
                await self.drain()
        finally:
            self._guard.close()
        self.stdout.finish()
        self.stderr.finish()
