"""The container place: one container for each attempt, and one home for each agent."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import os
import time
from collections.abc import Mapping
from pathlib import Path

from ... import settings
from ...backends import Backend, Command, Failure
from ...errors import ConfigError, CrashError, ProgramNotFoundError, shorten
from ...options import Options
from ...subprocesses import git_environment, output_of
from .. import credentials
from ..base import CloseResult, Place
from . import entrypoint
from .engine import DEFAULT_IMAGE, Engine, find_engine, installed_clients, run_client
from .homes import ContainerHome, remove_home, session_home
from .run_command import RunCommand


class Container(Place):
    """The place that `docker=True` selects."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        if "HOME" in (options.docker_env or ()):
            raise ConfigError("docker_env cannot set HOME: a container gets a private one")
        self._image = options.docker_image or DEFAULT_IMAGE
        self._engine: Engine | None = None
        self._git_paths: tuple[Path, ...] = ()
        self._homes: dict[str, ContainerHome] = {}
        self._run_command: RunCommand | None = None

    async def open(self, run_dir: Path, scratch: Path) -> None:
        if credentials.home_directory(settings.environment()).resolve().is_relative_to(run_dir):
            raise ConfigError(
                f"a container that works in {run_dir} would get your whole home directory, "
                "with every login in it; run it in a project's directory"
            )
        engine = await asyncio.to_thread(find_engine)
        if problem := await asyncio.to_thread(engine.image_problem, self._image):
            raise ConfigError(problem)
        if self.options.worktree or self.options.workspace:
            # git needs the repository. The .git file is read-only too, as our git will follow it.
            found = await output_of(
                *("git", "-C", run_dir, "rev-parse", "--show-toplevel", "--git-common-dir"),
                env=git_environment(),
            )
            top, common = os.fsdecode(found).splitlines()
            link = Path(top, ".git")
            self._git_paths = ((run_dir / common).resolve(), *[link] * (link.parent == run_dir))
        self._engine = engine

    def environment(self, backend: type[Backend], options: Options) -> Mapping[str, str]:
        variables = credentials.variables(backend, options)
        host = options.environment()
        if self._engine is None:  # A preview makes no home, so it reads the user's own logins.
            paths = credentials.path_variables(backend.installation) & host.keys()
            return {name: host[name] for name in paths} | variables
        # Now and not in `stage`, because the logins in the home decide the billing route.
        if backend.name not in self._homes:
            if options.session:
                settings.state_directory("containers")
                path = session_home(backend.name, options.session)
            else:
                folder = settings.state_directory("containers", "runs").resolve()
                path = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{backend.name}-{_random_id()}"
            home = self._homes[backend.name] = ContainerHome(
                path, is_persistent=bool(options.session)
            )
            home.copy_in(credentials.files(backend.installation, host))
        return variables | {"HOME": str(self._homes[backend.name].path)}

    async def stage(self, backend: Backend) -> None:
        self._homes[backend.name].clear_start_marker()

    def wrap(self, command: Command, backend: Backend) -> Command:
        if self._engine is None:
            return _preview_command(backend).build(command, backend)
        home = self._homes[backend.name].path
        self._run_command = RunCommand(
            self._engine, f"adk-exec-{_random_id()}", home, self._git_paths
        )
        return self._run_command.build(command, backend)

    def explain(self, backend: Backend, exit_code: int | None, stderr: str) -> Failure | None:
        if exit_code is not None and not self._homes[backend.name].has_started():
            message = shorten(stderr.strip(), 1500) or f"exit code {exit_code}"
            return Failure(CrashError, f"could not be started in a container: {message}")
        if exit_code == 127 and stderr.rstrip().endswith(entrypoint.NOT_FOUND):
            program = backend.program(backend.options, backend.turn.env)[0] or "its program"
            return Failure(
                ProgramNotFoundError,
                f"could not be started: the image {self._image} has no {program}. "
                "Add it to the image, or choose another with docker_image",
            )
        return None

    async def collect(self) -> None:
        for home in self._homes.values():
            home.was_used |= home.has_started()

    async def close(self, *, succeeded: bool) -> CloseResult:
        # In one thread, so that a second cancellation cannot leave copies of logins behind.
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        cleaning = loop.run_in_executor(None, context.run, self._clean_up, succeeded)
        return CloseResult(notes=await asyncio.shield(cleaning))

    def _clean_up(self, succeeded: bool) -> tuple[str, ...]:
        if self._run_command and not succeeded:
            # The guard's own removal may still be under way, or have come before the container.
            with contextlib.suppress(ConfigError):
                run_client(*self._run_command.remove_argv)
        notes = []
        for name, home in self._homes.items():
            notes += [
                f"{name} changed its copy of {login} in the container, and yours is as it was; "
                "if that was a refresh, you may have to sign in again"
                for login in home.remove_copies()
            ]
            if not succeeded and (home.was_used or home.has_started()):
                notes.append(f"the container's home is kept at {home.path}")
            elif not home.is_persistent:
                try:
                    remove_home(home.path)
                except ConfigError as error:
                    notes.append(str(error))
        return tuple(notes)


def _preview_command(backend: Backend) -> RunCommand:
    """For a printed command: a home in the scratch folder, with links instead of copies."""
    try:
        engine = find_engine()
    except ConfigError:
        try:
            path = installed_clients()[0]
        except ConfigError:
            path = "docker"
        engine = Engine(path, is_podman="podman" in Path(path).name, is_rootless=False)
    home = backend.turn.scratch / "home"
    home.mkdir()
    host = backend.options.environment()
    files = list(credentials.files(backend.installation, host))
    for file in files:
        (home / file.name).parent.mkdir(parents=True, exist_ok=True)
        (home / file.name).symlink_to(file.source)
    return RunCommand(
        engine, f"adk-exec-{_random_id()}", home, tuple(file.source for file in files)
    )


def _random_id() -> str:
    return os.urandom(6).hex()
