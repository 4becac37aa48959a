"""Running git, docker and the like, which end by themselves."""

from __future__ import annotations

import asyncio
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .. import settings
from ..errors import ConfigError, shorten

_REDIRECTS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}


def git_environment() -> dict[str, str]:
    """Without the variables that, inside a hook, name the repository that called it."""
    return {name: value for name, value in settings.environment().items() if name not in _REDIRECTS}


async def output_of(
    *argv: str | Path, env: Mapping[str, str] | None = None, stdin: bytes = b""
) -> bytes:
    """Its stdout, or a ConfigError with its own words. A cancellation waits for it to end."""

    def run() -> subprocess.CompletedProcess[bytes]:
        # In its own session, so that Ctrl-C does not leave its work half done.
        return subprocess.run(
            argv, input=stdin, capture_output=True, env=env, start_new_session=True
        )

    running = asyncio.get_running_loop().run_in_executor(None, run)
    try:
        done = await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.wait([running])
        raise
    except OSError as error:
        raise ConfigError(f"{argv[0]} cannot be started: {error.strerror}; install it") from None
    if done.returncode:
        words = shorten(os.fsdecode(done.stderr).strip(), 1000)
        raise ConfigError(f"{Path(argv[0]).name} failed: {words or done.returncode}")
    return done.stdout
