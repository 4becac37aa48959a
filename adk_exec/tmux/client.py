"""Running tmux commands, and limiting how long an operation takes."""

from __future__ import annotations

import asyncio
import contextlib
import os
import subprocess
from collections.abc import AsyncIterator, Callable

from ..errors import ConfigError, ProgramNotFoundError, RunTimeoutError, shorten
from ..options import check_option

POLL_SECONDS = 0.2
_TIMEOUT_SECONDS = 60


class TmuxError(ConfigError):
    """tmux refused a command."""


def tmux(*arguments: str, stdin: bytes = b"") -> str:
    """Return tmux's output. An argument that is just `;` begins another command."""
    try:
        # -u, or outside a UTF-8 locale it prints `_` for much of a screen.
        done = subprocess.run(
            ["tmux", "-u", *arguments],
            input=stdin,
            capture_output=True,
            start_new_session=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except OSError as error:
        raise ProgramNotFoundError(
            f"tmux cannot be started: {error.strerror}; install it"
        ) from None
    except subprocess.TimeoutExpired:
        raise RunTimeoutError("the tmux server does not answer") from None
    if done.returncode:
        raise TmuxError(f"tmux failed: {shorten(os.fsdecode(done.stderr).strip(), 1000)}")
    return done.stdout.decode(errors="replace")


async def atmux(*arguments: str, stdin: bytes = b"") -> str:
    """A cancellation waits for the command, so that what it made can be removed."""
    running = asyncio.ensure_future(asyncio.to_thread(tmux, *arguments, stdin=stdin))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


@contextlib.asynccontextmanager
async def deadline(timeout: object, message: Callable[[], str]) -> AsyncIterator[None]:
    """Raise RunTimeoutError with that message if the block takes too long."""
    seconds = check_option("timeout", timeout)
    try:
        async with asyncio.timeout(seconds or None):
            yield
    except TimeoutError:
        raise RunTimeoutError(message()) from None
