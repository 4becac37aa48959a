"""Checking a session's options, and starting it."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import errno
import hashlib
import json
import logging
import os
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Unpack

from .._sync import run_blocking
from ..backends import Backend, Turn, get_backend
from ..config import Config
from ..contract.files import existing_directory
from ..errors import ConfigError, CrashError, ProgramNotFoundError
from ..files import locked
from ..options import SPECS, Options, Trait, names_with
from ..options.keywords import RunOptions
from ..places.option_checks import checked_backend, drop_unsupported
from ..process import find_program
from ..process.guard import import_path
from ..records import write_record
from ..settings import state_directory
from . import session as sessions
from .client import TmuxError, atmux, deadline
from .pane import BlockedError
from .session import TmuxSession

_PANE_MAIN = str(Path(__file__).with_name("pane_main.py"))
_SUPPORTED = names_with(Trait.IN_TMUX | Trait.FIXED_IN_TMUX)
_FIFO = "order"
_PANE_START_SECONDS = 60


class Launch:
    """A session's options, checked and completed from config, before anything is started.

    It takes the arguments of `start`, and raises ConfigError for an option that a TUI cannot
    honour. `warnings` lists the settings that will have no effect.

        launch = tmux.Launch(backend="codex", allow="read-only")
        print(launch.preview())
        session = launch.start()
    """

    def __init__(self, *, name: str | None = None, **options: Unpack[RunOptions]) -> None:
        self._given = given = Options().updated(**options)
        if given.backend is None:
            raise ConfigError("tmux needs a backend: a literal command has no known interface")
        self._backend = backend = get_backend(given.backend)
        self._tui = sessions.load_tui(backend.name, {})
        if name is not None and given.session:
            raise ConfigError("give name, for a new session, or session, to start or reuse one")
        for option, value in given.given().items():
            if option not in _SUPPORTED and value is not False:
                flag = (*SPECS[option].flags, option)[0]
                raise ConfigError(f"{flag} cannot be used in tmux, where the CLI's own TUI runs")
        checked_backend(given)
        self.options, self.warnings = drop_unsupported(Config.load().applied(given, backend))
        if self.options.allow == "none":
            raise ConfigError("allow none cannot be used in tmux; use read-only")
        if self.options.base_url:  # Left out, it would send the work to the usual provider.
            raise ConfigError("base_url, from your settings, cannot be used in tmux")
        self.warnings += [
            f"{option} from your settings does not apply in tmux"
            for option, value in self.options.given().items()
            if option not in {*_SUPPORTED, *names_with(Trait.TYPED_ONLY)}
            and value
            and value != "auto"
        ]
        self.run_dir = existing_directory(given.run_dir).resolve()
        chosen = name if name is not None else given.session or os.urandom(3).hex()
        self.name = sessions.full_name(backend.name, chosen)

    def preview(self) -> str:
        """A shell command that opens the same TUI, without our guard and with no secret."""
        scratch = Path(tempfile.mkdtemp(prefix="adk-exec-")).resolve()
        try:
            command = self._tui.command(self._new_backend(scratch))
        finally:
            with contextlib.suppress(OSError):  # It stays if it holds files that the command names.
                scratch.rmdir()
        own = self.options.environment()
        names = filter(str.isidentifier, self.options.env or ())
        words = [f"-u {name}" for name, v in command.env.items() if v is None and name in own]
        words += [f'{name}="${name}"' for name in names if name not in command.env]
        words += [
            f'{name}="${name}"' if name in own else f"{name}={shlex.quote(value)}"
            for name, value in command.env.items()
            if value is not None
        ]
        new_session = shlex.join(
            ["tmux", "new-session", "-d", "-s", self.name, "-c", str(self.run_dir)]
        )
        return " ".join([new_session, "env", *words, shlex.join(command.argv)])

    def start(self) -> TmuxSession:
        """Return once the TUI can take a prompt. Only a BlockedError leaves a session behind."""
        return run_blocking(self.astart())

    async def astart(self) -> TmuxSession:
        """The async form of `start`."""
        async with (
            deadline(self.options.timeout, lambda: f"{self.name} did not start in time"),
            locked(sessions.lock_path(self.name)),
        ):
            session = await self._reusable_session() or await self._create()
        session.instructions = self.options.prompt
        return session

    async def _find_session(self) -> TmuxSession | None:
        found = await asyncio.to_thread(sessions.list_sessions)
        return next((session for session in found if session.name == self.name), None)

    async def _reusable_session(self) -> TmuxSession | None:
        if (session := await self._find_session()) is None:
            return None
        if session.state == "exited" or not (record := session.record()):
            await session.akill()
            return None
        if not self._given.session:
            raise ConfigError(f"{self.name} is already running; --session or `send` talks to it")
        settings = self._settings()
        # An older record says nothing of these two, and distrust must not be assumed.
        started_with = {"env": settings["env"], "distrust_repository": False} | record["settings"]
        for option, value in settings.items():
            if option in self._given.given() and started_with.get(option) != value:
                raise ConfigError(
                    f"{self.name} was started with another {option}, and a running TUI cannot "
                    "change it; leave it unset, or choose another name"
                )
        return session

    def _settings(self) -> dict[str, Any]:
        """The options that cannot change later. Those that may hold a secret are hashed."""
        settings = {
            option: getattr(self.options, option) for option in names_with(Trait.FIXED_IN_TMUX)
        }
        for option in ("cmd", "extra_args", "env"):
            words = json.dumps(getattr(self.options, option), sort_keys=True)
            settings[option] = hashlib.sha256(words.encode()).hexdigest()
        settings["distrust_repository"] = bool(self.options.distrust_repository)
        return settings | {"allow": self.options.allow or "edit", "run_dir": str(self.run_dir)}

    def _new_backend(self, scratch: Path) -> Backend:
        env = self.options.environment()
        options = dataclasses.replace(self.options, append_system_prompt=None)
        return self._backend(Turn("", options, self.run_dir, scratch, env))

    async def _create(self) -> TmuxSession:
        folder = Path(tempfile.mkdtemp(dir=state_directory("tmux"), prefix="session-")).resolve()
        try:
            backend = self._new_backend(folder)
            request = self._pane_request(backend)
            record = {"memory": self._tui.memory, "settings": self._settings()}
            write_record(folder / sessions.RECORD_FILE, record)
            os.mkfifo(folder / _FIFO, 0o600)
            async with backend.starting():
                session = await self._new_session(folder)
                await _write_to_fifo(folder / _FIFO, request)
                async with session.conversation() as (driver, _):
                    await driver.pane.wait_until_ready()
            with contextlib.suppress(TmuxError):  # From now on, quitting the TUI ends the session.
                await atmux("set-option", "-w", "-t", session._pane, "remain-on-exit", "failed")
        except BlockedError:
            raise
        except BaseException:
            with contextlib.suppress(ConfigError, ProgramNotFoundError):
                if (created := await self._find_session()) and created._folder == folder:
                    await created.akill()
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return session

    def _pane_request(self, backend: Backend) -> bytes:
        """The command and its environment, as pane_main.py reads them."""
        command = self._tui.command(backend)
        self.warnings += self._tui.warnings
        unset = dict.fromkeys(("COLUMNS", "LINES"))
        changed = {**backend.turn.env, **unset, "PWD": str(self.run_dir), **command.env}
        env = {name: value for name, value in changed.items() if value is not None}
        try:
            program = find_program(command.argv[0], self.run_dir, env)
        except FileNotFoundError as error:
            how = self._backend.installation.install_command
            raise ProgramNotFoundError(
                f"{command.argv[0]} was {error.strerror}; to install it: {how}"
            ) from None
        argv = [str(program), *command.argv[1:]]
        return json.dumps(
            [argv, env, str(self.run_dir), list(command.cleanup), import_path()]
        ).encode()

    async def _new_session(self, folder: Path) -> TmuxSession:
        option = (";", "set-option", "-t", f"={self.name}:")
        words = (
            *("new-session", "-d", "-s", self.name, "-n", self._backend.name),
            *("-x", "160", "-y", "50", sys.executable, "-I", "-S", _PANE_MAIN, str(folder)),
            *(*option, sessions.AGENT_OPTION, self._backend.name),
            *(*option, sessions.FOLDER_OPTION, str(folder)),
            *(*option, "destroy-unattached", "off"),
            *(*option, "-w", "remain-on-exit", "on"),  # For its last screen.
        )
        try:
            await atmux(*words)
        except TmuxError as error:
            if "server exited" not in str(error):  # As it does when its last session has ended.
                raise
            await atmux(*words)
        if (session := await self._find_session()) is None:
            raise CrashError(f"{self.name} ended as soon as it was made")
        return session


async def _write_to_fifo(fifo: Path, request: bytes) -> None:
    end = time.monotonic() + _PANE_START_SECONDS
    while True:
        try:
            descriptor = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
            break
        except OSError as error:
            if error.errno != errno.ENXIO or time.monotonic() > end:
                raise CrashError("the tmux pane did not start") from None
            await asyncio.sleep(0.02)
    os.set_blocking(descriptor, True)
    with contextlib.suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
        pipe.write(request)


def start(*, name: str | None = None, **options: Unpack[RunOptions]) -> TmuxSession:
    """Start an agent's TUI in a detached session, and return once it can take a prompt.

    The options are ExecRunner's, less those that a TUI cannot honour. `name` must not be in use.
    Give `session` instead to reuse the session of that name if it is running.

        session = tmux.start(backend="codex", name="fix", allow="read-only")
        print(session.wait(session.send("Why does the build fail?")))
        session.kill()
    """
    return run_blocking(astart(name=name, **options))


async def astart(*, name: str | None = None, **options: Unpack[RunOptions]) -> TmuxSession:
    """The async form of `start`."""
    launch = Launch(name=name, **options)
    session = await launch.astart()
    for warning in launch.warnings:
        logging.getLogger("adk_exec").warning(warning)
    return session
