"""A job's files, on their way between machines that share only a PostgreSQL database."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from ...options import Options
from ...results import Result
from ...runner import ExecRunner
from ..database import Database


def send(
    db: Database, owner: str, options: Options, prompt_file: Path | None = None
) -> frozenset[str]:
    """Store the files that the jobs of `owner` start from, and name the options that they cover."""
    return frozenset()


def refresh(db: Database, owner: str) -> None:
    """Send the files again as they are now, if this machine is the one that sent them."""


async def run(
    db: Database,
    owner: str,
    keywords: dict[str, Any],
    work: Callable[[ExecRunner, Path | None], Awaitable[Result]],
    prompt_file: Path | None = None,
) -> Result:
    """In a worker, call `work` with a runner and a prompt file that exist here."""
    return await work(ExecRunner(**keywords), prompt_file)


def collect(db: Database, owner: str) -> None:
    """In the submitter's repository, make a branch of each change that has come back."""


def forget(db: Database, owner: str) -> None:
    """Delete what is stored for `owner` alone."""
