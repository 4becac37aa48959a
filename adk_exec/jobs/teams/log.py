"""A node's log, which is another name for the history's record of its latest turn."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from ... import settings
from ...history.folder import record_path


def log_path(run: str, node: str) -> Path:
    return settings.state_directory("teams", run) / f"{node}.log"


def link_log(log: Path, run_id: str) -> None:
    """A hard link, so that the log outlasts the history's limits, until its run is removed."""
    link = log.with_name(f".{run_id}")
    with contextlib.suppress(OSError):  # It is only a log.
        with contextlib.suppress(FileNotFoundError, FileExistsError), log.open("rb") as file:
            if not file.readline().startswith(b'{"type": "run"'):  # That of release 0.1.
                os.link(log, log.with_suffix(".log.old"))
        try:
            os.link(record_path(run_id), link)
        except FileNotFoundError:  # The history is off, and the last turn's log would mislead.
            log.unlink()
        else:
            link.replace(log)
