"""Running git and other short commands, which need no guard."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from . import settings
from .errors import ConfigError, shorten

# `git rev-parse --local-env-vars` and what else git sets for a hook. Settings such as
# GIT_CONFIG_COUNT name no repository, and git itself keeps them when it enters another.
_REPOSITORY_VARIABLES = {
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
    *("GIT_CONFIG", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_PREFIX", "GIT_NAMESPACE"),
    *("GIT_NO_REPLACE_OBJECTS", "GIT_REPLACE_REF_BASE", "GIT_INTERNAL_SUPER_PREFIX"),
    "GIT_REFLOG_ACTION",
}


def git_environment() -> dict[str, str]:
    """Without the variables that, inside a hook, name the repository that called it."""
    return {
        n: value for n, value in settings.environment().items() if n not in _REPOSITORY_VARIABLES
    }


async def output_of(
    *argv: str | Path,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    can_be_killed: bool = False,
) -> bytes:
    """Return the command's stdout, or raise a ConfigError with its stderr.

    A cancellation waits for the command to end, and first kills it if `can_be_killed`.
    """
    pipe = subprocess.PIPE
    # In a job, files get the modes that its command would have given them.
    umask = int(settings.environment().get("ADK_EXEC_PROCESS", "-1").split()[0])
    try:
        # In its own session, so that Ctrl-C does not leave its work half done.
        process = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True, umask=umask
        )
    except OSError as error:
        raise ConfigError(f"{argv[0]} cannot be started: {error.strerror}; install it") from None
    running = asyncio.get_running_loop().run_in_executor(None, process.communicate, stdin)
    try:
        stdout, stderr = await asyncio.shield(running)
    except asyncio.CancelledError:
        if can_be_killed and not running.done():
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        await asyncio.wait([running])
        raise
    if process.returncode:
        message = shorten(os.fsdecode(stderr).strip(), 1000)
        raise ConfigError(f"{Path(argv[0]).name} failed: {message or process.returncode}")
    return stdout
