"""Recording: the block in which runs are recorded or replayed."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

from .problems import Problems, RecordingError

if TYPE_CHECKING:
    from .base import Mode


class Recording:
    """Inside its block, every run of this process is replayed from `path`, and starts no agent.

        with Recording("tests/recordings/review.json", record="RECORD" in os.environ):
            result = runner.run("Review the last commit")

    With `record`, the runs are real, and the file is replaced if the block ends with no error. It
    serves `with` and `async with`. `paths` names more directories that differ between machines,
    as in `{"DATA": folder}`.

    A run takes the first unused recorded run with the same task or input, instructions, schemas,
    attachments, lent tools and given options. Left out are the values of `env`, who pays, the
    timeout, where it runs, and what a replay does again, such as `verify`. Each further attempt
    must have the recorded backend and reason. A difference raises RecordingError, and so does the
    end of the block, as it does if a recorded run or attempt was never asked for.

    Lent tools and `on_permission` are called again, and must reply as they did. What is written
    while one runs is not recorded. A run that was steered, interrupted or cancelled waits up to 30
    seconds for that to happen again. A race has the same winner. No delay is replayed.

    Edits are recorded below the run directory and `add_dirs`, up to 5 MB a file, but not in .git,
    .venv, node_modules or Python's caches, so an agent's commits are not. While recording, agents
    that may edit one directory take turns.

    Secrets are the values, of 8 characters or more, of `env` and of variables named like
    credentials. One replays as its variable's present value, or as `***` if that is unset or was
    printed with escapes. One in a binary file is refused. A user's or a host's name that is a plain
    word, such as "root", is replaced only in tool results and diagnostics. Adjacent pieces of text
    become one event, and ids are numbered. A backend's raw stdout is left out, and sinks get
    nothing.

    It refuses docker and modal, and cannot record tmux, jobs or child processes. A replay refuses
    tmux, and sets ADK_EXEC_REPLAYING, under which a run in a job or a child process fails. A worker
    that uses its own environment, as on PostgreSQL, does not see that variable.

    Named sessions and workspaces are kept in the state directory, even in a replay. Give a test
    that uses them an ADK_EXEC_HOME of its own.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        record: bool = False,
        paths: Mapping[str, str | os.PathLike[str]] | None = None,
    ) -> None:
        self.path, self.record = Path(path).expanduser().absolute(), record
        self._named = {name: Path(folder).absolute() for name, folder in (paths or {}).items()}
        for name in self._named:
            if not re.fullmatch(r"\w+", name):
                raise ValueError(f"a name in paths has only letters, digits and _, not {name!r}")
        self._how_to_record = "use record=True"
        self._mode: Mode | None = None
        self._installation = contextlib.ExitStack()

    def __enter__(self) -> Self:
        # pytest imports this package in every project that has it, and pydantic is slow.
        from ...runner.interception import Interceptor
        from .player import Player
        from .recorder import Recorder

        if Interceptor.current:
            raise RecordingError("another Recording is open, and a process can have only one")
        if self.record:
            self._mode = Recorder(self.path, self._named, Problems(f"{self.path} was not written."))
        else:
            advice = f"To record it from the real CLI, {self._how_to_record}."
            self._mode = Player(self.path, self._named, Problems(advice))
        self._installation.enter_context(self._mode.installed())
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        problem, mode = self._problem, self._close()
        if problem and problem is not error and not isinstance(error, KeyboardInterrupt):
            raise problem
        # A command's main function ends so when all went well.
        if error is None or (isinstance(error, SystemExit) and not error.code):
            mode.finish()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    @property
    def _problem(self) -> RecordingError | None:
        return next(iter(self._mode.problems.found), None) if self._mode else None

    def _close(self) -> Mode:
        assert self._mode
        self._installation.close()
        return self._mode
