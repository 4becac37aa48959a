"""The caller's steps around the agent's turns: set-up, putting back protected files, and checks."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from pathlib import Path
from typing import TypeVar

from .. import settings
from .._secrets import Masker
from .._sync import in_thread
from ..backends import Failure
from ..changes.uncommitted import abbreviate
from ..contract import claims, prompts
from ..errors import ConfigError, RunDirError, VerificationError
from ..events import CheckFinished, CheckStarted, Emit, Notice
from ..globs import Globs
from ..options import Options
from ..options.types import CheckFunction
from ..places import Location
from ..results import Check, Result
from . import checks
from .control import Control
from .execution import printable
from .protection import ProtectedFiles, Violation

T = TypeVar("T")

_KEPT_CHARACTERS = 8000
_SHOWN_CHARACTERS = 1500


class Verifier:
    def __init__(
        self,
        options: Options,
        location: Location,
        scratch: Path,
        emit: Emit,
        control: Control,
    ) -> None:
        self._options, self._location = options, location
        self._emit, self._control = emit, control
        where = (options, location, scratch, control)
        self._commands = checks.CommandRunner("the check", *where)
        self._setup = checks.CommandRunner("the set-up command", *where)
        self._masker = Masker(options.secrets, settings.environment())
        self._protected: ProtectedFiles | None = None
        self._has_told_of_violation = self._owns_file_names = False
        self.checks: list[Check] = []
        """Those of the latest round."""
        self.feedback = ""
        """What to tell the agent about that round."""

    async def set_up(self, held: Sequence[int]) -> None:
        """Raises ConfigError for a set-up command that fails, or a check that cannot start."""
        location = self._location
        if self._options.workspace_setup and location.needs_setup:
            async with location.untracked():
                for line in self._options.workspace_setup:
                    await self._setup.require(line)
                    await self._emit(Notice(self._masker.masked(f"setting up: {line}")))
                    if not (done := self._masked(await self._setup.run(line, held))).passed:
                        failed = f"the set-up command `{done.name}` exited with {done.exit_code}"
                        raise ConfigError(failed + _said(done))
            location.mark_set_up()
        for check in self._options.verify or ():
            if isinstance(check, str):
                await self._commands.require(check)

    @contextlib.asynccontextmanager
    async def protecting(self, contract_files: Collection[Path]) -> AsyncIterator[None]:
        """However the block ends, the protected files are as they were."""
        self._owns_file_names = any(p.parent == self._location.run_dir for p in contract_files)
        if not self._options.protect:
            yield
            return
        files = ProtectedFiles(self._location.run_dir, self._options.protect, contract_files)
        with contextlib.closing(files):
            warnings = await _to_its_end(files.record)
            self._protected = files
            for warning in warnings:
                await self._warn(warning)
            earlier = await self._location.earlier_work()
            if names := [*filter(Globs(files.globs).cover, earlier)]:
                await self._warn(
                    f"earlier runs in the workspace changed the protected {abbreviate(names)}; "
                    "this run keeps those changes"
                )
            try:
                yield
            finally:
                await self._restore("the agent")

    async def verdict(
        self, result: Result, held: Sequence[int], *, may_ask_again: bool
    ) -> Failure | None:
        """The failure, if the agent's work is not accepted. Raises RunError if it cannot tell."""
        self.checks, self.feedback = [], ""
        violation = await self._restore("the agent", in_place_too=True)
        if self._options.verify:
            await self._run_checks(self._options.verify, result, held)
        failed = [check for check in self.checks if not check.passed]
        if self.checks:
            self._location.mark_checked(passed=not failed)
        restored = [*violation.changed, *violation.added] if violation else []
        # Its answer may describe edits that are now gone. That is worth one more turn, not three.
        if not (failed or (restored and may_ask_again and not self._has_told_of_violation)):
            return None
        self._has_told_of_violation |= bool(restored)
        self.feedback = prompts.fix(failed, restored)
        if not failed:
            return Failure(VerificationError, f"changed the protected {abbreviate(restored)}")
        names = ", ".join(f"`{check.name}`" for check in failed)
        return Failure(VerificationError, f"did not pass {names}{_said(failed[0])}")

    async def _run_checks(
        self, sources: Sequence[str | CheckFunction], result: Result, held: Sequence[int]
    ) -> None:
        self._location.mark_checked(passed=False)  # Until they have all passed.
        if any(map(callable, sources)):
            result = dataclasses.replace(result, changes=await self._location.changes_so_far())
        async with self._location.untracked():
            try:
                for source in sources:
                    await self._emit(CheckStarted(self._masker.masked(checks.name_of(source))))
                    so_far = dataclasses.replace(result, checks=tuple(self.checks))
                    check = await self._run_check(source, so_far, held)
                    self.checks.append(check)
                    await self._emit(CheckFinished(check))
                    if names := await self._location.after_check():
                        await self._warn(
                            f"the check `{check.name}` changed {abbreviate(names)}, and the "
                            "changes lack that; have the agent run such a tool itself"
                        )
            finally:
                await self._restore("a check")

    async def _run_check(
        self, source: str | CheckFunction, result: Result, held: Sequence[int]
    ) -> Check:
        if isinstance(source, str):
            check = await self._commands.run(source, held)
        else:
            try:
                with claims.nesting(self._location.run_dir, owns_file_names=self._owns_file_names):
                    async with self._control.deadline.enforced():
                        check = await checks.call_function(source, result)
            except TimeoutError:
                late = self._control.expiry
                raise late.error(f"the check {checks.name_of(source)} {late.message}") from None
        # A check runs the agent's code, which could rewrite the tests from there.
        if violation := await self._restore("a check", remove_new=False, in_place_too=True):
            note = f"\nWhile it ran, protected files were changed: {abbreviate(violation.changed)}"
            check = dataclasses.replace(check, passed=False, output=check.output + note)
        return self._masked(check)

    def _masked(self, check: Check) -> Check:
        """Masked before it is cut, so that no cut goes through a secret."""
        output = self._masker.masked(check.output)[-_KEPT_CHARACTERS:]
        return dataclasses.replace(check, name=self._masker.masked(check.name), output=output)

    async def _restore(
        self, who: str, *, remove_new: bool = True, in_place_too: bool = False
    ) -> Violation | None:
        """With `in_place_too`, a place that has its own copy of the files is put right as well."""
        if (files := self._protected) is None:
            return None
        if violation := await _to_its_end(lambda: files.restore(remove_new=remove_new)):
            done = {"put back": violation.changed, "removed": violation.added}
            told = " and ".join(f"{verb} {abbreviate(n)}" for verb, n in done.items() if n)
            where = f"the other versions are in {violation.saved_in}"
            await self._warn(f"{who} touched protected files, so we {told}; {where}")
        if in_place_too and (violation or remove_new):
            await self._location.place.restore(files.globs)
        return violation

    async def _warn(self, text: str) -> None:
        await self._emit(Notice(printable(text), "warning"))


def _said(check: Check) -> str:
    said = printable(check.output[-_SHOWN_CHARACTERS:]).strip()
    return said and f"\nIt said: {said}"


async def _to_its_end(work: Callable[[], T]) -> T:
    """In a thread. A cancellation waits for it, so that no file is left half put back."""
    running = asyncio.ensure_future(in_thread(work))
    try:
        return await asyncio.shield(running)
    except OSError as error:
        raise RunDirError(f"cannot protect {error.filename}: {error.strerror}") from None
    finally:
        await asyncio.wait([running])
