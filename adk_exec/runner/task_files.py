"""A typed run's use of input.json and output.json, which destroys no file of the user's.

A file is the user's if adk-exec did not write it, or if it has been changed since.

| The user's file | With a literal command | With a backend |
|---|---|---|
| It holds one of the run's schemas. | The run is refused. | The run uses a private folder. |
| Git tracks it. | The file is moved. | The run uses a private folder. |
| It is any other. | The file is moved. | The file is moved. |

A moved file goes to `saved/` in the state directory, from which nothing is ever removed. To leave
such files alone in every run, set `private_io = true` under `[general]` in config.toml.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from ..contract import claims, ownership, strict_json
from ..contract.files import ContractFiles
from ..errors import RunDirError
from ..events import Notice
from ..options import Options


class TaskFiles:
    def __init__(
        self, options: Options, run_dir: Path, *, has_input: bool, leaves_files: bool
    ) -> None:
        self._options, self._users_dir, self._run_dir = options, run_dir, run_dir
        # An agent that is itself built on adk-exec, and is given no input, answers its caller.
        outer = None if has_input else claims.inherited(run_dir)
        self.answers_outer_run = outer is not None
        self.paths = outer or ContractFiles(run_dir)
        self._leaves_files = leaves_files
        self.are_used = leaves_files or not options.backend or options.answer_by == "file"
        """False for one of many items whose agent is not told of the files."""
        self.input: bytes | None = None
        """What input.json must hold, if anything."""
        self.input_is_in_place = False
        """It came from input.json, which only a literal command needs as plain UTF-8."""
        self.notices: list[Notice] = []
        self._is_opened = self._protects_user_files = self._agent_writes_output = False

    @property
    def inside_run_dir(self) -> tuple[Path, ...]:
        is_inside = (
            self._is_opened and self.are_used and self.paths.directory.is_relative_to(self._run_dir)
        )
        return (self.paths.input, self.paths.output) if is_inside else ()

    @property
    def variables(self) -> dict[str, str]:
        owns_file_names = bool(self.paths.held)
        return (self.paths.variables if self.are_used else {}) | claims.ancestry(
            self._run_dir, owns_file_names=owns_file_names
        )

    @contextlib.asynccontextmanager
    async def opened(self, run_dir: Path) -> AsyncIterator[None]:
        """Hold the files, in the directory where the agent is to work."""
        self._run_dir, self._is_opened = run_dir, True
        if self.answers_outer_run or not self.are_used:
            yield
            return
        async with claims.claim(run_dir, await self._sharing()) as self.paths:
            # A worktree holds only copies, and in a nested run the outer run's files are moved.
            self._protects_user_files = (
                self.paths.directory == self._users_dir and not self.paths.own_folder
            )
            try:
                yield
            finally:
                self._adopt_output()
            if not self._leaves_files:  # Those of a failure stay, to be looked at.
                with contextlib.suppress(OSError):
                    self.paths.input.unlink(missing_ok=True)
                    self.paths.output.unlink(missing_ok=True)
                    self.paths.directory.rmdir()

    async def _sharing(self) -> claims.Sharing:
        if not self._leaves_files:
            return "private"
        if self._options.private_io or (self._options.workspace and self._options.backend):
            return "private"
        usual = ContractFiles(self._run_dir)
        names = [usual.input, usual.output] if self._must_write_input(usual) else [usual.output]
        at_risk = [path for path in names if os.path.lexists(path)]
        schemas = [path for path in at_risk if self._holds_a_schema(path)]
        if not self._options.backend:
            if schemas:
                raise RunDirError(
                    f"{schemas[0]} holds one of this run's schemas, and the run needs that name; "
                    "rename the file, or set private_io"
                )
            return "wait"
        if schemas or (at_risk and self._run_dir != self._users_dir):
            return "private"
        if await ownership.is_any_tracked(at_risk):
            self.notices.append(Notice("the run has a private folder, to spare a tracked file"))
            return "private"
        return "private-if-busy"

    def _must_write_input(self, paths: ContractFiles) -> bool:
        if self.input is None or paths.holds(paths.input, self.input):
            return False
        is_elsewhere = paths.directory != self._run_dir
        return is_elsewhere or not (self.input_is_in_place and self._options.backend)

    def _holds_a_schema(self, path: Path) -> bool:
        given = filter(None, [self._options.input_schema, self._options.output_schema])
        documents = [schema.document for schema in given if isinstance(schema.document, dict)]
        if not documents or not path.is_file() or ownership.is_ours(path):
            return False
        try:
            return strict_json.parse(strict_json.read_path(path)) in documents
        except (strict_json.DocumentError, MemoryError):
            return False

    def reset(self, *, agent_writes_output: bool) -> None:
        """Put the files as an attempt must find them, whatever the last one did."""
        if not self.are_used:
            return
        self._adopt_output()
        if self.input is not None and self._must_write_input(self.paths):
            self._write(self.paths.input, self.input)
        self._move_users_file(self.paths.output)
        self.paths.clear_output()
        self._agent_writes_output = agent_writes_output

    def store(self, answer: bytes, *, is_from_file: bool) -> Path | None:
        """Leave the answer in output.json, and say where it will be after the run."""
        if not self._leaves_files:
            return None
        self._agent_writes_output |= is_from_file
        self._adopt_output()
        self._write(self.paths.output, answer)
        return (self.paths.own_folder or self.paths.directory) / self.paths.output.name

    def _adopt_output(self) -> None:
        """An output.json that the agent was not asked for may be its work, and so the user's."""
        if self._protects_user_files and self._agent_writes_output:
            ownership.mark_as_ours(self.paths.output)
        self._agent_writes_output = False

    def _write(self, path: Path, data: bytes) -> None:
        if not self.paths.holds(path, data):
            self._move_users_file(path)
            self.paths.keep(path, data)
            if self._protects_user_files:
                ownership.mark_as_ours(path)

    def _move_users_file(self, path: Path) -> None:
        is_file = path.is_symlink() or (path.exists() and not path.is_dir())
        if self._protects_user_files and is_file and not ownership.is_ours(path):
            moved = (
                f"{path} was not written by adk-exec, so it is now at {ownership.move_aside(path)}"
            )
            self.notices.append(Notice(f"{moved}; private_io leaves such a file alone", "warning"))
