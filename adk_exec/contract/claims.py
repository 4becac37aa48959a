"""Locking a directory's input.json and output.json, so that one run at a time uses them.

An agent may itself use adk-exec in the same directory. A nested run with no input reads and answers
the outer run's files. A nested backend with an input gets a private folder. A nested command with
an input borrows the two names, and the outer run's files are put back when it ends.
`ADK_EXEC_ANCESTORS` carries what this needs, so an agent must keep it in the environment.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

from .._sync import waiting_thread
from ..errors import RunDirError
from ..files import lock, locked, try_lock
from .files import OUTPUT_VARIABLE, PRIVATE, ContractFiles, explained, private_folder

_ANCESTORS_VARIABLE = "ADK_EXEC_ANCESTORS"
_OWNS_FILE_NAMES = "#holds-names"

Sharing = Literal["wait", "private-if-busy", "private"]

_holding_threads: dict[Path, int] = {}
_ancestors_in_process: ContextVar[tuple[str, ...]] = ContextVar("ancestors", default=())


def inherited(run_dir: Path) -> ContractFiles | None:
    """The files of the run whose agent we are, if that run is in this same directory."""
    directory = Path(os.environ.get(OUTPUT_VARIABLE, "/")).parent
    is_here = OUTPUT_VARIABLE in os.environ and (
        directory == run_dir or directory.parent == run_dir / PRIVATE
    )
    return ContractFiles(directory) if is_here else None


def ancestry(run_dir: Path, *, owns_file_names: bool = False) -> dict[str, str]:
    """The variable that tells nested runs, at any depth, which directories wait for them."""
    return {_ANCESTORS_VARIABLE: " ".join([*_ancestors(), *_tokens(run_dir, owns_file_names)])}


@contextlib.contextmanager
def nesting(run_dir: Path, *, owns_file_names: bool) -> Iterator[None]:
    """`ancestry`, for the runs that a function called in this block starts in this process."""
    known = _ancestors_in_process.get()
    reset = _ancestors_in_process.set((*known, *_tokens(run_dir, owns_file_names)))
    try:
        yield
    finally:
        _ancestors_in_process.reset(reset)


def _tokens(run_dir: Path, owns_file_names: bool) -> list[str]:
    token = run_dir.as_uri()  # It has no spaces.
    return [token, token + _OWNS_FILE_NAMES] if owns_file_names else [token]


def ancestors_inside(folder: Path) -> int:
    """How many of the runs that this process is nested in work in that folder, or below it."""
    prefix = f"{folder.as_uri()}/"
    tokens = (token for token in _ancestors_of_process() if not token.endswith(_OWNS_FILE_NAMES))
    return sum(f"{token}/".startswith(prefix) for token in tokens)


def _ancestors() -> list[str]:
    return [*_ancestors_of_process(), *_ancestors_in_process.get()]


def _ancestors_of_process() -> list[str]:
    return os.environ.get(_ANCESTORS_VARIABLE, "").split()


@contextlib.asynccontextmanager
async def claim(run_dir: Path, sharing: Sharing) -> AsyncIterator[ContractFiles]:
    """Lock the directory's input.json and output.json, or else use a private folder."""
    token = run_dir.as_uri()
    if sharing == "wait" and (depth := _ancestors().count(token + _OWNS_FILE_NAMES)):
        folder = private_folder(run_dir)
        async with _exclusive(folder.with_name(f"nested-{depth}.lock")) as descriptor:
            with _with_outer_files_moved(
                ContractFiles(run_dir, (descriptor,), folder), folder
            ) as files:
                yield files
        return
    with contextlib.ExitStack() as stack:
        is_nested = token in _ancestors()
        if sharing == "wait" or (sharing == "private-if-busy" and not is_nested):
            with explained(f"cannot lock {run_dir} (private_io needs no lock)"):
                descriptor = os.open(run_dir, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                if sharing == "wait" and not is_nested:  # The holder may be waiting for us.
                    _refuse_deadlock(run_dir)
                    await lock(descriptor)
                is_ours = try_lock(descriptor)
            if is_ours:
                # Closing is not enough: a fork of this process may have a copy.
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
                stack.enter_context(_held_by_this_thread(run_dir))
                yield ContractFiles(run_dir, (descriptor,))
                return
        folder = private_folder(run_dir)
        with contextlib.suppress(OSError):  # The lock only shows a later run that it is in use.
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try_lock(descriptor)
        yield ContractFiles(folder)


@contextlib.asynccontextmanager
async def _exclusive(path: Path) -> AsyncIterator[int]:
    _refuse_deadlock(path)
    async with locked(path) as descriptor:
        with _held_by_this_thread(path):
            yield descriptor


@contextlib.contextmanager
def _with_outer_files_moved(files: ContractFiles, folder: Path) -> Iterator[ContractFiles]:
    """Move the outer run's files to `folder`, as a nested command may know no other paths."""
    pairs = [(path, folder / f"outer-{path.name}") for path in (files.input, files.output)]
    with explained(f"cannot move the outer run's files to {folder}"):
        for path, aside in pairs:
            with contextlib.suppress(FileNotFoundError):
                path.rename(aside)
    try:
        yield files
    finally:
        with explained(f"cannot put back the outer run's files from {folder}"):
            for path, aside in pairs:
                with contextlib.suppress(FileNotFoundError):
                    path.rename(folder / path.name)
                with contextlib.suppress(FileNotFoundError):
                    aside.rename(path)


@contextlib.contextmanager
def _held_by_this_thread(path: Path) -> Iterator[None]:
    _holding_threads[path] = threading.get_ident()
    try:
        yield
    finally:
        _holding_threads.pop(path, None)


def _refuse_deadlock(path: Path) -> None:
    if (holder := _holding_threads.get(path)) is not None and holder == waiting_thread.get():
        raise RunDirError(
            "the run directory is in use by a run on the event loop that this call blocks; "
            "await arun() instead, or set private_io"
        )
