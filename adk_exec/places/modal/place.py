"""The seam, for Modal."""

from __future__ import annotations

import asyncio
import importlib.util
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...backends import Backend, Command, Failure
from ...contract.files import INPUT_VARIABLE, OUTPUT_VARIABLE
from ...errors import ConfigError, CrashError, ExecError, ProgramNotFoundError
from ...options import Options
from ...results import Changes
from .. import credentials
from ..base import CloseResult, Place
from . import relay_main, remote_main
from .supervisor_client import KeeperGone, Line

_SOCKET = "modal.sock"
_COLLECT_SECONDS = 300
_LONGEST_LIFE = 24 * 3600  # Modal's own limit.


class ModalSandbox(Place):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._line: Line | None = None
        self._sandbox_id: str | None = None
        self._ended_well = False
        self._notes: list[str] = []

    async def open(self, run_dir: Path, scratch: Path) -> None:
        options = self.options
        if importlib.util.find_spec("modal") is None:
            raise ConfigError("Modal's SDK is not installed: pip install 'adk-exec[modal]'")
        if options.modal_include_git and not (run_dir / ".git").is_dir():
            raise ConfigError(
                f"modal_include_git needs a .git folder in {run_dir}: "
                "run at the top of a repository, and not in a worktree"
            )
        # It outlasts the deadline, so that the work of a run that timed out can be fetched.
        lifetime = math.ceil(
            min((options.timeout or _LONGEST_LIFE) + _COLLECT_SECONDS, _LONGEST_LIFE)
        )
        self._line = Line()
        self._sandbox_id = await self._ask(
            "open",
            root=run_dir,
            address=scratch / _SOCKET,
            with_git=bool(options.modal_include_git),
            sandbox={
                "image": options.modal_image,
                "secrets": options.modal_secrets or (),
                "lifetime": lifetime,
                "cpu": options.modal_cpu,
                "memory": options.modal_memory,
            },
        )

    def environment(self, backend: type[Backend], options: Options) -> Mapping[str, str]:
        # The CLI's files keep their paths, so a backend finds here the settings that it has there.
        host = credentials.host_environment(options)
        folders = {"HOME": credentials.home(host)} | credentials.relocated(
            backend.installation, host
        )
        paths = {name: str(folder) for name, folder in folders.items()}
        return {"LANG": "C.UTF-8"} | paths | credentials.variables(backend, options)

    async def stage(self, backend: Backend) -> None:
        self._ended_well = False
        env, installation = backend.turn.env, backend.installation
        if backend.turn.attachments_dir:
            backend.prompt()  # It may write copies of files there, which must go too.
        own = [belonging.source for belonging in credentials.files(installation, env)]
        await self._ask(
            "stage",
            homes=[env["HOME"], *credentials.relocated(installation, env).values()],
            private=[*own, *credentials.key_files(installation, env)],
            contract=[env[name] for name in (INPUT_VARIABLE, OUTPUT_VARIABLE) if name in env],
        )

    def wrap(self, command: Command, backend: Backend) -> Command:
        relay = [sys.executable, "-I", "-S", relay_main.__file__]
        flags = ["--spool"] if command.spool else []
        # The image or a Modal secret may set what the relay itself never had.
        flags += [f"--unset={name}" for name, value in command.env.items() if value is None]
        address = str(backend.turn.scratch / _SOCKET)
        return Command([*relay, address, *flags, "--", *command.argv], command.env)

    def explain(self, backend: Backend, exit_code: int | None, stderr: str) -> Failure | None:
        self._ended_well = not exit_code and not backend.report.failure
        if exit_code == relay_main.LOST and relay_main.LOST_MARK in stderr:
            cause = stderr.rpartition(relay_main.LOST_MARK)[2].strip()
            return Failure(CrashError, f"lost its Modal sandbox: {cause}")
        if exit_code == remote_main.CANNOT_START and remote_main.CANNOT_START_MARK in stderr:
            cause = stderr.rpartition(remote_main.CANNOT_START_MARK)[2].strip()
            advice = "It must be in the image (see modal_image) or among the uploaded files"
            return Failure(ProgramNotFoundError, f"cannot start in the sandbox: {cause}. {advice}")
        return None

    async def collect(self) -> None:
        try:
            try:
                async with asyncio.timeout(_COLLECT_SECONDS):
                    await self._ask("collect")
            except TimeoutError:
                raise CrashError(f"fetching the changes took over {_COLLECT_SECONDS} s") from None
        except ExecError as error:
            # Lost work must not pass for success, nor hide the reason why an attempt failed.
            if self._ended_well:
                raise
            self._notes.append(f"not all of the agent's changes came back: {error}")

    async def close(self, *, succeeded: bool) -> CloseResult:
        if self._line is None:
            return CloseResult()
        try:
            left = await self._line.finish()
        except KeeperGone:
            left = await self._terminate_afresh()
        notes = [*self._notes, *left.get("notes", ())]
        if trouble := left.get("trouble"):
            sandbox = " ".join(filter(None, ["the Modal sandbox", self._sandbox_id]))
            notes.append(f"{sandbox} may run until its lifetime is over: {trouble}")
        files, conflicts = tuple(left.get("files", ())), left.get("conflicts", {})
        changes = Changes(files, conflicts=conflicts) if files or conflicts else None
        return CloseResult(changes, tuple(notes))

    async def _terminate_afresh(self) -> dict[str, Any]:
        if self._sandbox_id is None:
            return {}
        line = Line()
        try:
            try:
                await line.ask("adopt", sandbox_id=self._sandbox_id)
            finally:
                left = await line.finish()
        except (KeeperGone, ExecError) as error:
            return {"trouble": str(error)}
        return left

    async def _ask(self, verb: str, **arguments: object) -> Any:
        assert self._line
        try:
            return await self._line.ask(verb, **arguments)
        except KeeperGone as error:
            raise CrashError(str(error)) from None
