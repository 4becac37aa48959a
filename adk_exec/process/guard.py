"""The caller's end of a guard process. guard_main.py describes the protocol."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from .readiness import readable

# The guard's start-up time is a benchmark target. So it is imported, not run as a script, to come
# from the bytecode cache, and it gets its command by marshal, which needs no slow import.
_START = (
    f"import sys; sys.path += [{str(Path(__file__).parent)!r}]; import guard_main as g; g.main()"
)
_KILL_SECONDS = 3.0


def import_path() -> list[str]:
    """Where our helper programs find their libraries: never the agent's directory."""
    return [entry for entry in sys.path if Path(entry).is_absolute() and entry != str(Path.cwd())]


class GuardClient:
    """Uses no asyncio subprocess support, so that it works on any loop in any thread."""

    def __init__(self, streams: tuple[int, int, int], held: Sequence[int]) -> None:
        self._control, child_end = socket.socketpair()
        self._control.setblocking(False)
        self._received = b""
        self._has_exited = False
        with child_end, contextlib.ExitStack() as copies:
            # A host that has closed its standard streams gives their numbers to other files.
            passed = []
            for descriptor in (child_end.fileno(), *held):
                passed.append(fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3))
                copies.callback(os.close, passed[-1])
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _START, *map(str, (os.getpid(), *passed))],
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                pass_fds=passed,
                start_new_session=True,
            )

    async def launch(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, cleanup: Sequence[str]
    ) -> None:
        """Start the agent, or raise the OSError that says why it cannot be."""
        request = marshal.dumps((list(argv), dict(env), str(cwd), list(cleanup), import_path()))
        loop = asyncio.get_running_loop()
        try:
            await loop.sock_sendall(self._control, len(request).to_bytes(4) + request)
        except asyncio.CancelledError:
            # Or the guard would wait for the rest of the command, and take T or K for a part of it.
            with contextlib.suppress(OSError):
                self._control.shutdown(socket.SHUT_WR)
            raise
        while not self.poll() and not self._received:
            await readable([self.fileno()])
        if number := self._reported("error"):
            raise OSError(number, os.strerror(number), argv[0])

    def fileno(self) -> int:
        return self._control.fileno()

    def poll(self) -> bool:
        """Read the guard's messages, and say whether it has exited, and so the agent's tree too."""
        while not self._has_exited:
            try:
                data = self._control.recv(4096)
            except BlockingIOError:
                break
            except ConnectionError:
                data = b""
            self._received += data
            self._has_exited = not data
        return self._has_exited

    @property
    def status(self) -> int | None:
        """The agent's exit status, negative for a signal; None unless it ended by itself."""
        return self._reported("exit")

    def terminate(self) -> None:
        self._send(b"T")

    def close(self) -> None:
        """Leave nothing running. It does not await, so a second cancellation cannot stop it."""
        if self._control.fileno() < 0:
            return
        if not self.poll():
            self._send(b"K")
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_KILL_SECONDS)
            if not self.poll():
                self._process.kill()
        if self._process.wait() != 0:
            self._kill_orphans()
        self._has_exited = True
        self._control.close()

    def _kill_orphans(self) -> None:
        """The guard itself was killed: end what can still be traced to the agent."""
        import psutil  # Here, to keep it out of a run's start-up.

        if (agent := self._reported("pid")) is None:
            return
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == agent:
                    found += [process, *process.children(recursive=True)]
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()
        with contextlib.suppress(OSError):
            os.killpg(agent, signal.SIGKILL)

    def _send(self, message: bytes) -> None:
        with contextlib.suppress(OSError):
            self._control.send(message)

    def _reported(self, word: str) -> int | None:
        words = self._received.decode().split()
        return int(words[words.index(word) + 1]) if word in words else None
