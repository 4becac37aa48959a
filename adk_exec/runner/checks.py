"""Running the caller's commands and functions, where the agent works.

A command gets the run's variables and an empty stdin. It counts towards `timeout`, and nothing that
it starts outlives it. If its program is missing, the run raises `ConfigError` before the agent
starts. A relative path, such as `./check.sh`, starts where the agent works. To check a script that
the agent is yet to write, name its interpreter, as in `sh build.sh`.

If a check changes an existing file, a warning names it. In a local workspace or worktree the file
is also put back before the next check, which therefore tests what would be applied.

A function may be async. It runs in the caller's process, so it finds a workspace's files through
`result.changes.worktree`, and a job cannot store one. If it returns a value such as `0` or `""`,
the run ends with `VerificationError`, because that could mean either a pass or a failure.

A `Check` keeps the last 8,000 characters of its output, with secrets masked.
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._sync import in_daemon_thread
from ..backends import Turn
from ..backends.raw_command import CallerCommand
from ..contract import claims
from ..errors import ConfigError, ProgramNotFoundError, VerificationError, shorten
from ..events import Event
from ..options import Options
from ..options.types import CheckFunction
from ..places import Location
from ..process import Capture, find_program
from ..results import Check, Result
from .control import Control
from .execution import Execution, execute, printable
from .resources import SessionResources

# Python takes a source file that has changed within the second, and not in size, for unchanged.
_VARIABLES = {"PYTHONDONTWRITEBYTECODE": "1"}
_OF_THE_AGENT = ("backend", "extra_args", "use_tty", "session")


def name_of(check: str | CheckFunction) -> str:
    return check if isinstance(check, str) else getattr(check, "__name__", type(check).__name__)


async def call_function(function: CheckFunction, result: Result) -> Check:
    name, began = name_of(function), time.monotonic()
    verdict: Any
    try:
        verdict = await in_daemon_thread(function, result)
        verdict = await verdict if inspect.isawaitable(verdict) else verdict
    except (Exception, SystemExit) as error:  # Such as for a file that the agent did not write.
        verdict = f"{type(error).__name__}: {error}"
    # An exit code of 0 means a pass and a count of 0 may not, so we do not guess.
    if not (verdict is None or isinstance(verdict, bool) or (isinstance(verdict, str) and verdict)):
        raise VerificationError(
            f"the check {name} returned {shorten(repr(verdict), 80)}; return True or None if "
            "it passes, and False or the reason if it fails"
        )
    reason = verdict if isinstance(verdict, str) else ""
    return Check(name, verdict is None or verdict is True, reason, None, time.monotonic() - began)


class _Output:
    """Both streams, in the order in which they came."""

    def __init__(self) -> None:
        self.capture = Capture()
        self.write = self.capture.add


class CommandRunner:
    """`role` names a command in messages, as in "the check"."""

    def __init__(
        self, role: str, options: Options, location: Location, scratch: Path, control: Control
    ) -> None:
        self._role, self._location = role, location
        self._scratch, self._control = scratch, control
        self._options = dataclasses.replace(options, **dict.fromkeys(_OF_THE_AGENT))

    async def require(self, line: str) -> None:
        """Raises ConfigError if the command's program cannot start."""
        program = shlex.split(line)[0]
        if self._options.is_remote:
            found = await self._execute(["sh", "-c", 'command -v "$1"', "sh", program], _Output())
            self._raise_unless_it_ran(found, line)
            problem = found.failure and "not found in the image"
        else:
            problem = self._why_not_here(program)
        if problem:
            advice = "; give a command and its arguments as one string" * program.startswith("-")
            advice += "; to set a variable, start with env" * ("=" in program and not advice)
            if self._options.worktree or self._options.workspace:
                lacks = "; for a file that git ignores, use workspace_copy or workspace_setup"
                advice += lacks * (self._anchored(program) != program and not advice)
            raise ConfigError(
                f"{self._role} `{line}` cannot start: {program} was {problem}{advice}"
            )

    def _anchored(self, program: str) -> str:
        """Or it would also be sought in our own directory, whose copy may test other files."""
        is_path = os.sep in program and not (program.startswith("~") or self._options.is_remote)
        return str(self._location.run_dir / program) if is_path else program

    def _why_not_here(self, program: str) -> str | None:
        env = self._location.environment(CallerCommand, self._options)
        try:
            path = find_program(self._anchored(program), self._location.run_dir, env)
            if not os.access(path, os.X_OK):
                return "found, but is not executable"
            with path.open("rb") as file:
                head = file.readline(256)
        except PermissionError:  # A program can be executable and not readable.
            return None
        except OSError as error:
            return str(error.strerror)
        if not head.startswith(b"#!"):
            return None if b"\0" in head or not head.isascii() else "found, but has no #! line"
        # Only these separate words for the kernel, so the CR of a CRLF is a part of the name.
        words = [*filter(None, os.fsdecode(head[2:]).strip("\n").replace("\t", " ").split(" ")), ""]
        is_by_env = words[0].endswith("/env") and words[1][:1].isalpha() and "=" not in words[1]
        try:
            find_program(interpreter := words[is_by_env], self._location.run_dir, env)
        except OSError:
            return f"found, but not its interpreter {interpreter!r}"
        return None

    async def run(self, line: str, held: Sequence[int]) -> Check:
        """Raises a RunError if the run's time is up, or if its place has failed."""
        output, (program, *arguments) = _Output(), shlex.split(line)
        execution = await self._execute([self._anchored(program), *arguments], output, held)
        await self._location.place.collect()
        failure, text = execution.failure, output.capture.text()
        if failure and failure.error is ProgramNotFoundError:  # The agent has removed it.
            text = failure.message
        else:
            self._raise_unless_it_ran(execution, line)
        return Check(line, failure is None, printable(text), execution.exit_code, execution.seconds)

    def _raise_unless_it_ran(self, execution: Execution, line: str) -> None:
        """Whether a command passes is known only if it ended by itself."""
        failure = execution.failure
        is_stopped = self._control.is_interrupted or not execution.exit_code
        if failure and (execution.has_place_failed or is_stopped):
            raise failure.error(f"{self._role} `{line}` {failure.message}")

    async def _execute(
        self, argv: list[str], output: _Output, held: Sequence[int] = ()
    ) -> Execution:
        location = self._location
        options = dataclasses.replace(self._options, cmd=tuple(argv), stdout=output, stderr=output)
        env = location.environment(CallerCommand, options)
        env = {**_VARIABLES, **env, **claims.ancestry(location.run_dir)}
        command = CallerCommand(Turn("", options, location.run_dir, self._scratch, env))
        # Resources of its own, so that the agent's kept process stays.
        async with contextlib.aclosing(SessionResources()) as resources:
            return await execute(command, location.place, resources, _ignore, self._control, held)


async def _ignore(event: Event) -> None:
    pass
