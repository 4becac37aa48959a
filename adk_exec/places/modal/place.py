"""The Modal place: the caller's side of a run in a sandbox.

One sandbox serves all the attempts of a run. An image needs the agent, `sleep`, and `python3` 3.8
or later. The default image has Node 22, git and the latest CLIs, and `MODAL_FORCE_BUILD=1` builds
it again. A variable from this machine wins over one from a Modal secret. claude gets
`IS_SANDBOX=1`, so that it accepts `yolo` as root.

A CLI's transcript stays in the sandbox, so what is read only from there is missing. That is codex's
denials, and the name and price of a model that the user did not choose. `billing` chooses a route
from this machine's credentials, and does not see those in a secret. `--print-command` shows the
relay program and then the agent's command, which work only within a run.
"""

from __future__ import annotations

import asyncio
import importlib.util
import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...backends import Backend, Command, Failure
from ...backends.raw_command import CallerCommand
from ...contract.files import INPUT_VARIABLE, OUTPUT_VARIABLE
from ...errors import ConfigError, CrashError, ExecError, ProgramNotFoundError
from ...options import Options
from ...results import Changes
from .. import credentials
from ..base import CloseResult, Place
from . import relay_main, remote_main
from .supervisor_client import SupervisorClient, SupervisorExited

_SOCKET = "modal.sock"
_COLLECT_SECONDS = 300
_MAX_LIFETIME_SECONDS = 24 * 3600  # Modal's own limit.


class ModalSandbox(Place):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._supervisor: SupervisorClient | None = None
        self._sandbox_id: str | None = None
        self._attempt_succeeded = False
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
            min(
                (options.timeout or _MAX_LIFETIME_SECONDS) + _COLLECT_SECONDS, _MAX_LIFETIME_SECONDS
            )
        )
        self._supervisor = await SupervisorClient.start()
        self._sandbox_id = await self._request(
            "open",
            root=run_dir,
            address=scratch / _SOCKET,
            with_git=bool(options.modal_include_git),
            sandbox={
                "image": options.modal_image,
                "image_secret": options.modal_image_secret,
                "app_name": options.modal_app,
                "secrets": options.modal_secrets or (),
                "lifetime": lifetime,
                "cpu": options.modal_cpu,
                "memory": options.modal_memory,
            },
        )

    def environment(self, backend: type[Backend], options: Options) -> Mapping[str, str]:
        # The CLI's files keep their paths, so a backend can read the sandbox's settings locally.
        host = options.environment()
        folders = {"HOME": credentials.home_directory(host)} | credentials.relocated(
            backend.installation, host
        )
        paths = {name: str(folder) for name, folder in folders.items()}
        return {"LANG": "C.UTF-8"} | paths | credentials.variables(backend, options)

    async def stage(self, backend: Backend) -> None:
        self._attempt_succeeded = False
        env, installation = backend.turn.env, backend.installation
        if isinstance(backend, CallerCommand):
            await self._request("stage_command", homes=[env["HOME"]])
            return
        if backend.turn.attachments_dir:
            backend.prompt()  # It may write copies of attachments, which must be uploaded too.
        home_files = [file.source for file in credentials.files(installation, env)]
        await self._request(
            "stage",
            homes=[env["HOME"], *credentials.relocated(installation, env).values()],
            private=[*home_files, *credentials.key_files(installation, env)],
            contract=[env[name] for name in (INPUT_VARIABLE, OUTPUT_VARIABLE) if name in env],
        )

    def wrap(self, command: Command, backend: Backend) -> Command:
        relay = [sys.executable, "-I", "-S", relay_main.__file__]
        flags = ["--spool"] if command.spool else []
        # Unsetting them for the relay is not enough: the image or a Modal secret may set them.
        flags += [f"--unset={name}" for name, value in command.env.items() if value is None]
        address = str(backend.turn.scratch / _SOCKET)
        return Command([*relay, address, *flags, "--", *command.argv], command.env)

    def explain(self, backend: Backend, exit_code: int | None, stderr: str) -> Failure | None:
        self._attempt_succeeded = not exit_code and not backend.report.failure
        if exit_code == relay_main.LOST and relay_main.LOST_PREFIX in stderr:
            cause = stderr.rpartition(relay_main.LOST_PREFIX)[2].strip()
            return Failure(CrashError, f"lost its Modal sandbox: {cause}")
        if exit_code == remote_main.CANNOT_START and remote_main.CANNOT_START_PREFIX in stderr:
            cause = stderr.rpartition(remote_main.CANNOT_START_PREFIX)[2].strip()
            advice = "It must be in the image (see modal_image) or among the uploaded files"
            return Failure(ProgramNotFoundError, f"cannot start in the sandbox: {cause}. {advice}")
        return None

    async def collect(self) -> None:
        try:
            try:
                async with asyncio.timeout(_COLLECT_SECONDS):
                    await self._request("collect")
            except TimeoutError:
                raise CrashError(f"fetching the changes took over {_COLLECT_SECONDS} s") from None
        except ExecError as error:
            # Lost work must not pass for success, nor hide the reason why an attempt failed.
            if self._attempt_succeeded:
                raise
            self._notes.append(f"not all of the agent's changes came back: {error}")

    async def restore(self, globs: Sequence[str]) -> None:
        await self._request("restore", globs=list(globs))

    async def close(self, *, succeeded: bool) -> CloseResult:
        if self._supervisor is None:
            return CloseResult()
        try:
            summary = await self._supervisor.close()
        except SupervisorExited:
            summary = await self._terminate_with_new_supervisor()
        notes = [*self._notes, *summary.get("notes", ())]
        if problem := summary.get("error"):
            sandbox = " ".join(filter(None, ["the Modal sandbox", self._sandbox_id]))
            notes.append(f"{sandbox} may run until its lifetime is over: {problem}")
        files, conflicts = tuple(summary.get("files", ())), summary.get("conflicts", {})
        changes = Changes(files, conflicts=conflicts) if files or conflicts else None
        return CloseResult(changes, tuple(notes))

    async def _terminate_with_new_supervisor(self) -> dict[str, Any]:
        """The supervisor has died, so start another just to terminate the sandbox."""
        if self._sandbox_id is None:
            return {}
        supervisor = await SupervisorClient.start()
        try:
            try:
                await supervisor.request("adopt", sandbox_id=self._sandbox_id)
            finally:
                summary = await supervisor.close()
        except (SupervisorExited, ExecError) as error:
            return {"error": str(error)}
        return summary

    async def _request(self, method: str, **arguments: object) -> Any:
        assert self._supervisor
        try:
            return await self._supervisor.request(method, **arguments)
        except SupervisorExited as error:
            raise CrashError(str(error)) from None
