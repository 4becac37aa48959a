"""The place: one container for each attempt, and one home for each agent."""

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
from .. import credentials
from ..base import CloseResult, Place
from ..subprocesses import git_environment, output_of
from . import entrypoint
from .engine import DEFAULT_IMAGE, Engine, ask, find_engine, installed
from .homes import Home, remove_home, session_home
from .run_command import Launch


class Container(Place):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        if "HOME" in (options.docker_env or ()):
            raise ConfigError("docker_env cannot set HOME: a container gets a private one")
        self._image = options.docker_image or DEFAULT_IMAGE
        self._engine: Engine | None = None
        self._repository: tuple[Path, ...] = ()
        self._homes: dict[str, Home] = {}
        self._launch: Launch | None = None

    async def open(self, run_dir: Path, scratch: Path) -> None:
        if credentials.home(settings.environment()).resolve().is_relative_to(run_dir):
            raise ConfigError(
                f"a container that works in {run_dir} would get your whole home directory, "
                "with every login in it; run it in a project's directory"
            )
        engine = await asyncio.to_thread(find_engine)
        if problem := await asyncio.to_thread(engine.missing, self._image):
            raise ConfigError(problem)
        if self.options.worktree:
            # git needs the repository. Its link to it is read-only too, as our git will follow it.
            found = await output_of(
                *("git", "-C", run_dir, "rev-parse", "--show-toplevel", "--git-common-dir"),
                env=git_environment(),
            )
            top, common = os.fsdecode(found).splitlines()
            link = Path(top, ".git")
            self._repository = ((run_dir / common).resolve(), *[link] * (link.parent == run_dir))
        self._engine = engine

    def environment(self, backend: type[Backend], options: Options) -> Mapping[str, str]:
        variables = credentials.variables(backend, options)
        host = credentials.host_environment(options)
        if self._engine is None:  # A preview makes no home, so it judges the logins where they are.
            paths = credentials.host_paths(backend.installation) & host.keys()
            return {name: host[name] for name in paths} | variables
        # Now and not in `stage`, because the logins in the home decide the billing route.
        if backend.name not in self._homes:
            if options.session:
                settings.state_directory("containers")
                path = session_home(backend.name, options.session)
            else:
                folder = settings.state_directory("containers", "runs").resolve()
                path = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{backend.name}-{_random()}"
            home = self._homes[backend.name] = Home(path, is_durable=bool(options.session))
            home.furnish(credentials.files(backend.installation, host))
        return variables | {"HOME": str(self._homes[backend.name].path)}

    async def stage(self, backend: Backend) -> None:
        self._homes[backend.name].forget_start()

    def wrap(self, command: Command, backend: Backend) -> Command:
        if self._engine is None:
            return _rehearsal(backend).command(command, backend)
        home = self._homes[backend.name].path
        self._launch = Launch(self._engine, f"adk-exec-{_random()}", home, self._repository)
        return self._launch.command(command, backend)

    def explain(self, backend: Backend, exit_code: int | None, stderr: str) -> Failure | None:
        if exit_code is not None and not self._homes[backend.name].has_started():
            said = shorten(stderr.strip(), 1500) or f"exit code {exit_code}"
            return Failure(CrashError, f"could not be started in a container: {said}")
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
        leaving = loop.run_in_executor(None, context.run, self._leave, succeeded)
        return CloseResult(notes=await asyncio.shield(leaving))

    def _leave(self, succeeded: bool) -> tuple[str, ...]:
        if self._launch and not succeeded:
            # The guard's own removal may still be under way, or have come before the container.
            with contextlib.suppress(ConfigError):
                ask(*self._launch.removal)
        notes = []
        for name, home in self._homes.items():
            notes += [
                f"{name} changed its copy of {login} in the container, and yours is as it was; "
                "if that was a refresh, you may have to sign in again"
                for login in home.take_copies_back()
            ]
            if not succeeded and (home.was_used or home.has_started()):
                notes.append(f"the container's home is kept at {home.path}")
            elif not home.is_durable:
                try:
                    remove_home(home.path)
                except ConfigError as error:
                    notes.append(str(error))
        return tuple(notes)


def _rehearsal(backend: Backend) -> Launch:
    """For a printed command: a home in the scratch folder, with links in the place of copies."""
    try:
        engine = find_engine()
    except ConfigError:
        try:
            path = installed()[0]
        except ConfigError:
            path = "docker"
        engine = Engine(path, is_podman="podman" in Path(path).name, is_rootless=False)
    home = backend.turn.scratch / "home"
    home.mkdir()
    host = credentials.host_environment(backend.options)
    files = list(credentials.files(backend.installation, host))
    for file in files:
        (home / file.name).parent.mkdir(parents=True, exist_ok=True)
        (home / file.name).symlink_to(file.source)
    return Launch(engine, f"adk-exec-{_random()}", home, tuple(file.source for file in files))


def _random() -> str:
    return os.urandom(6).hex()
