"""Checking a session's options, and starting it."""

from __future__ import annotations

import asyncio
import contextlib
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
from typing import Any

from .._sync import run_blocking
from ..backends import Backend, Turn, get_backend
from ..config import Config
from ..contract.files import existing_directory
from ..errors import ConfigError, CrashError, ProgramNotFoundError
from ..files import locked
from ..options import SPECS, Options, Trait, names_with
from ..places.option_checks import checked_backend, drop_unsupported
from ..process import find_program
from ..process.guard import import_path
from ..records import write_record
from ..settings import environment, state_directory
from . import session as sessions
from .client import TmuxError, atmux, deadline
from .pane import BlockedError
from .session import TmuxSession

_PANE_MAIN = str(Path(__file__).with_name("pane_main.py"))
_HONOURED = names_with(Trait.IN_TMUX | Trait.FIXED_IN_TMUX)
_HANDOVER_SECONDS = 60


class Launch:
    """Options that have been checked and completed, as they are for a one-shot run.

    `name` must be free. The option `session` is a name that may be taken: that session is used.
    """

    def __init__(self, *, name: str | None = None, **options: Any) -> None:
        self._given = given = Options().updated(**options)
        if given.backend is None:
            raise ConfigError("tmux needs a backend: a literal command has no known interface")
        self._backend = backend = get_backend(given.backend)
        self._tui = sessions.tui_of(backend.name, {})
        if name is not None and given.session:
            raise ConfigError("give name, for a new session, or session, to start or reuse one")
        for option, value in given.given().items():
            if option not in _HONOURED and value is not False:
                spelt = (*SPECS[option].flags, option)[0]
                raise ConfigError(f"{spelt} cannot be used in tmux, where the CLI's own TUI runs")
        checked_backend(given)
        self.options, self.warnings = drop_unsupported(Config.load().applied(given, backend))
        self.warnings += [
            f"{option} from your settings does not apply in tmux"
            for option, value in self.options.given().items()
            if option not in {*_HONOURED, *names_with(Trait.TYPED_ONLY)}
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
            command = self._tui.command(self._cli(scratch))
        finally:
            with contextlib.suppress(OSError):  # It stays if it holds files that the command names.
                scratch.rmdir()
        own = {**environment(), **(self.options.env or {})}
        names = filter(str.isidentifier, self.options.env or ())
        words = [f"-u {name}" for name, v in command.env.items() if v is None and name in own]
        words += [f'{name}="${name}"' for name in names if name not in command.env]
        words += [
            f'{name}="${name}"' if name in own else f"{name}={shlex.quote(value)}"
            for name, value in command.env.items()
            if value is not None
        ]
        opening = shlex.join(
            ["tmux", "new-session", "-d", "-s", self.name, "-c", str(self.run_dir)]
        )
        return " ".join([opening, "env", *words, shlex.join(command.argv)])

    def start(self) -> TmuxSession:
        return run_blocking(self.astart())

    async def astart(self) -> TmuxSession:
        """Return when it can take a prompt. Of the errors, only BlockedError leaves a session."""
        async with (
            deadline(self.options.timeout, lambda: f"{self.name} did not start in time"),
            locked(sessions.lock_path(self.name)),
        ):
            session = await self._existing() or await self._create()
        session.instructions = self.options.prompt
        return session

    async def _found(self) -> TmuxSession | None:
        found = await asyncio.to_thread(sessions.list_sessions)
        return next((session for session in found if session.name == self.name), None)

    async def _existing(self) -> TmuxSession | None:
        if (session := await self._found()) is None:
            return None
        if session.state == "exited" or not (record := session.record()):
            await session.akill()
            return None
        if not self._given.session:
            raise ConfigError(f"{self.name} is already running; --session or `send` talks to it")
        settings = self._settings()
        # An older record says nothing of these two, and distrust must not be assumed.
        began_with = {"env": settings["env"], "distrust_repository": False} | record["settings"]
        for option, value in settings.items():
            if option in self._given.given() and began_with.get(option) != value:
                raise ConfigError(
                    f"{self.name} was started with another {option}, and a running TUI cannot "
                    "change it; leave it unset, or choose another name"
                )
        return session

    def _settings(self) -> dict[str, Any]:
        """What cannot change later. Of what may hold a secret, only a digest is kept."""
        settings = {
            option: getattr(self.options, option) for option in names_with(Trait.FIXED_IN_TMUX)
        }
        for option in ("cmd", "extra_args", "env"):
            words = json.dumps(getattr(self.options, option), sort_keys=True)
            settings[option] = hashlib.sha256(words.encode()).hexdigest()
        settings["distrust_repository"] = bool(self.options.distrust_repository)
        return settings | {"allow": self.options.allow or "edit", "run_dir": str(self.run_dir)}

    def _cli(self, scratch: Path) -> Backend:
        env = {**environment(), **(self.options.env or {})}
        return self._backend(Turn("", self.options, self.run_dir, scratch, env))

    async def _create(self) -> TmuxSession:
        folder = Path(tempfile.mkdtemp(dir=state_directory("tmux"), prefix="session-")).resolve()
        try:
            cli = self._cli(folder)
            order = self._order(cli)
            record = {"memory": self._tui.memory, "settings": self._settings()}
            write_record(folder / sessions.RECORD, record)
            os.mkfifo(folder / "order", 0o600)
            async with cli.starting():
                session = await self._open(folder)
                await _hand_over(folder / "order", order)
                async with session.conversation() as (conversation, _):
                    await conversation.pane.until_ready()
            with contextlib.suppress(TmuxError):  # From now on, quitting the TUI ends the session.
                await atmux("set-option", "-w", "-t", session._pane, "remain-on-exit", "failed")
        except BlockedError:
            raise
        except BaseException:
            with contextlib.suppress(ConfigError, ProgramNotFoundError):
                if (made := await self._found()) and made._folder == folder:
                    await made.akill()
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return session

    def _order(self, cli: Backend) -> bytes:
        command = self._tui.command(cli)
        self.warnings += self._tui.warnings
        of_the_caller = dict.fromkeys(("COLUMNS", "LINES"))
        changed = {**cli.turn.env, **of_the_caller, "PWD": str(self.run_dir), **command.env}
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

    async def _open(self, folder: Path) -> TmuxSession:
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
        if (session := await self._found()) is None:
            raise CrashError(f"{self.name} ended as soon as it was made")
        return session


async def _hand_over(fifo: Path, order: bytes) -> None:
    give_up = time.monotonic() + _HANDOVER_SECONDS
    while True:
        try:
            descriptor = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
            break
        except OSError as error:
            if error.errno != errno.ENXIO or time.monotonic() > give_up:
                raise CrashError("the tmux pane did not start") from None
            await asyncio.sleep(0.02)
    os.set_blocking(descriptor, True)
    with contextlib.suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
        pipe.write(order)


def start(*, name: str | None = None, **options: Any) -> TmuxSession:
    return run_blocking(astart(name=name, **options))


async def astart(*, name: str | None = None, **options: Any) -> TmuxSession:
    """Start an agent's TUI in a detached session. The options are ExecRunner's."""
    launch = Launch(name=name, **options)
    session = await launch.astart()
    for warning in launch.warnings:
        logging.getLogger("adk_exec").warning(warning)
    return session
