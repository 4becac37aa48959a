"""The folder through which a lead's shell reaches us, as a sandbox allows files but no socket.

The agent can put anything there, or replace the folder. So we hold it by a descriptor, follow no
link, and write only files that we create.
"""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import json
import os
import shlex
import shutil
import stat
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from ...limits import DOCUMENT_BYTES
from . import relay_main

VARIABLE = "ADK_EXEC_MAILBOX"

Serve = Callable[[list[str], str | None], Awaitable[tuple[int, str, str]]]
"""From a command's words and stdin to its exit code, stdout and stderr."""

_POLL_SECONDS = 0.05
_MOST_AT_ONCE = 128


def relay(words: list[str]) -> int | None:
    """In a lead's shell, pass an `adk-exec` command's arguments to the process that runs the lead.

    It returns the command's exit code, or None outside a lead's shell.
    """
    folder = os.environ.get(VARIABLE)
    return relay_main.relay(Path(folder), words) if folder else None


@contextlib.asynccontextmanager
async def serving(serve: Serve, program: Path) -> AsyncIterator[Path]:
    """Yield the folder, and serve it. Meanwhile `program` is a command that only relays to it."""
    with contextlib.ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="adk-exec-mailbox-"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # It tells a relay that we are running.
        stack.callback(shutil.rmtree, program.parent, ignore_errors=True)
        _install(program, folder)
        watching = asyncio.create_task(_watch(descriptor, serve))
        try:
            yield folder
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)


def _install(program: Path, folder: Path) -> None:
    # A CLI may run it outside any sandbox, so it loads no code from a virtual environment, which
    # may be in the agent's directory.
    relay = shutil.copyfile(relay_main.__file__, program.with_name("relay.py"))
    words = [os.path.realpath(sys.executable), "-I", "-S", str(relay), str(folder)]
    program.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    program.chmod(0o700)


async def _watch(folder: int, serve: Serve) -> None:
    async with asyncio.TaskGroup() as group:
        in_progress: dict[str, asyncio.Task[None]] = {}
        while True:
            in_progress = {name: task for name, task in in_progress.items() if not task.done()}
            with contextlib.suppress(OSError):
                waiting = {name for name in os.listdir(folder) if name.endswith(".request")}
                for name in sorted(waiting - in_progress.keys())[
                    : _MOST_AT_ONCE - len(in_progress)
                ]:
                    in_progress[name] = group.create_task(_serve_request(folder, name, serve))
            await asyncio.sleep(_POLL_SECONDS)


async def _serve_request(folder: int, name: str, serve: Serve) -> None:
    try:
        code, stdout, stderr = await serve(*_read_request(folder, name))
    except Exception as error:  # One bad request must not end the service.
        code, stdout, stderr = 2, "", f"adk-exec: cannot serve that: {type(error).__name__}\n"
    temporary, reply = f"{os.urandom(8).hex()}.draft", f"{name.removesuffix('.request')}.reply"
    with contextlib.suppress(OSError):
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with os.fdopen(os.open(temporary, flags, 0o600, dir_fd=folder), "w") as file:
            json.dump({"code": code, "stdout": stdout, "stderr": stderr}, file)
        try:
            os.rename(temporary, reply, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(temporary, dir_fd=folder)


def _read_request(folder: int, name: str) -> tuple[list[str], str | None]:
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            is_regular = stat.S_ISREG(os.fstat(descriptor).st_mode)
            data = os.read(descriptor, DOCUMENT_BYTES) if is_regular else b""
        finally:
            os.close(descriptor)
    finally:
        os.unlink(name, dir_fd=folder)
    match json.loads(data):
        case {"words": list(words), "stdin": str() | None as stdin}:
            return [str(word) for word in words], stdin
    raise ValueError(name)
