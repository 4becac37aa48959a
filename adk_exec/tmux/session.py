"""The sessions that we started. They are found by asking tmux: we keep no list of our own."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import os
import pkgutil
import re
import shlex
import shutil
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import psutil

from .._sync import run_blocking
from ..backends import get_backend
from ..backends.tui import Tui
from ..config import Config
from ..errors import ConfigError, CrashError, shorten, unknown
from ..files import locked
from ..options import Options
from ..records import read_record, write_record
from ..settings import setting, state_directory
from . import turns
from .client import TmuxError, atmux, deadline, tmux
from .driver import TuiDriver, TurnHandle
from .pane import Pane, paste_arguments

Timeout = float | str | timedelta | None

AGENT_OPTION, FOLDER_OPTION = "@adk_exec_agent", "@adk_exec_folder"
RECORD_FILE = "session.json"
_FIELDS = (
    *("session_name", AGENT_OPTION, "pane_id", "pane_pid", "pane_dead", "session_created"),
    *("window_activity", "socket_path", "pane_start_command", FOLDER_OPTION),
)
_NO_SERVER = re.compile(r"no server running|error connecting to|server exited|no current target")
_WAITING_AFTER_MS = 15_000
_EXIT_SECONDS = 15


def full_name(backend: str, name: str) -> str:
    # tmux keeps '.' and ':' for its targets.
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]{0,99}", name, re.A):
        raise ConfigError(
            f"a tmux session's name has up to 100 letters, digits, '_' and '-', "
            f"not {shorten(repr(name), 120)}"
        )
    prefix = f"adk-exec-{backend}-"
    return prefix + name.removeprefix(prefix)


def load_tui(backend: str, memory: dict[str, str]) -> Tui:
    if not (reference := get_backend(backend).tui):
        raise ConfigError(f"{backend} has no terminal interface to run in tmux")
    tui: Tui = pkgutil.resolve_name(reference)(memory)
    return tui


def lock_path(*key: str) -> Path:
    return state_directory("tmux") / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.lock"


@dataclass
class TmuxSession:
    """An agent's TUI in a tmux session. `start`, `find` and `list_sessions` return one.

    `state` and `active`, the time of its last activity, are as they were when it was found.
    """

    name: str
    backend: str
    state: Literal["running", "waiting", "exited"]
    created: datetime
    active: datetime
    run_dir: Path | None
    _pane: str = field(repr=False)
    _pid: int = field(repr=False)
    _socket: str = field(repr=False)
    _folder: Path = field(repr=False)
    instructions: str | None = field(default=None, repr=False)
    """Text that goes before the first prompt. By default, the instructions of its role."""

    def attach_command(self) -> list[str]:
        """The argv that shows it on this terminal."""
        return attach_to(self.name, self._socket)

    @property
    def attach_hint(self) -> str:
        """The command that a person can type to attach."""
        return f"adk-exec attach {shlex.quote(self.name)}"

    def send(self, prompt: str, *, timeout: Timeout = None) -> TurnHandle:
        """Paste a prompt and submit it. A busy TUI queues it, or adds it to the current turn."""
        return run_blocking(self.asend(prompt, timeout=timeout))

    async def asend(self, prompt: str, *, timeout: Timeout = None) -> TurnHandle:
        """The async form of `send`."""
        turns.check_prompt(prompt)
        async with (
            deadline(timeout, lambda: f"{self.name} did not take the prompt in time"),
            locked(lock_path(str(self._folder))),
            self.conversation() as (driver, record),
            contextlib.AsyncExitStack() as stack,
        ):
            await driver.pane.wait_until_ready()
            if not await driver.entries():
                prompt = "\n\n".join(filter(None, [self._instructions(record), prompt]))
                if driver.tui.claims:
                    await stack.enter_async_context(locked(lock_path(self.backend)))
                    stack.callback(self._save_record, record)
                    await driver.pane.refresh()
            return await driver.deliver(_as_typed(prompt, record))

    def preview_send(self, prompt: str) -> str:
        """A shell command that types the prompt. Unlike `send`, it does not look for a dialog."""
        turns.check_prompt(prompt)
        if self.state == "exited" or not (record := self.record()):
            raise ConfigError(f"{self.name} has ended")
        client = ["tmux", "-S", self._socket]
        paste = shlex.join([*client, *paste_arguments(self._pane, self.name)])
        submit = shlex.join([*client, "send-keys", "-t", self._pane, "Enter"])
        text = shlex.quote(_as_typed(prompt, record))
        return f"printf %s {text} | {paste} && sleep 1 && {submit}"

    def wait(self, sent: TurnHandle | None = None, *, timeout: Timeout = None) -> str:
        """Return the final message of that turn, or by default of the latest one.

        A timeout leaves the turn running. If the TUI asks a question, this raises BlockedError.
        """
        return run_blocking(self.wait_async(sent, timeout=timeout))

    async def wait_async(self, sent: TurnHandle | None = None, *, timeout: Timeout = None) -> str:
        """The async form of `wait`."""
        message = f"{self.name} did not finish its turn in time"
        async with (
            self.conversation() as (driver, _),
            deadline(timeout, lambda: driver.pane.with_screen(message)),
        ):
            return await driver.answer(sent)

    await_turn = wait_async

    def rename(self, name: str) -> None:
        """Give the session another name, which must not be in use."""
        tmux(*self._rename_arguments(name))
        self.name = full_name(self.backend, name)

    def preview_rename(self, name: str) -> str:
        """The shell command that `rename` would run."""
        return shlex.join(["tmux", "-S", self._socket, *self._rename_arguments(name)])

    def _rename_arguments(self, name: str) -> list[str]:
        new = full_name(self.backend, name)
        if (current := self._current()) is None:
            raise ConfigError(f"{self.name} has ended")
        if new != current.name and any(session.name == new for session in list_sessions()):
            raise ConfigError(f"there is already a session named {new}")
        return ["rename-session", "-t", f"={current.name}", new]

    def kill(self) -> None:
        """End the session, and return when every process of its agent has exited."""
        run_blocking(self.akill())

    async def akill(self) -> None:
        """The async form of `kill`."""
        if (current := await asyncio.to_thread(self._current)) is None:
            return
        guard = None
        with contextlib.suppress(psutil.Error):
            guard = None if current.state == "exited" else psutil.Process(self._pid)
        with contextlib.suppress(TmuxError):
            await atmux("kill-session", "-t", f"={current.name}")
        end = time.monotonic() + _EXIT_SECONDS
        with contextlib.suppress(psutil.Error):
            while guard and guard.status() != psutil.STATUS_ZOMBIE and time.monotonic() < end:
                await asyncio.sleep(0.05)
        shutil.rmtree(self._folder, ignore_errors=True)

    @contextlib.asynccontextmanager
    async def conversation(self) -> AsyncIterator[tuple[TuiDriver, dict[str, Any]]]:
        """A driver for the TUI, with the session's record. `send` and `wait` are built on it."""
        record, subject = self.record(), f"{self.backend} in {self.name}"
        tui = load_tui(self.backend, record.get("memory", {}))
        pane = Pane(self._pane, self._pid, tui, subject, self.attach_hint)
        if not record:  # Its guard has removed it, and is about to exit.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(5):
                    while True:
                        await pane.refresh()
                        await asyncio.sleep(0.1)
            raise CrashError(f"{self._folder / RECORD_FILE} is missing; start {self.name} anew")
        yield TuiDriver(pane, tui, self._pid, subject), record

    def record(self) -> dict[str, Any]:
        """What is stored about the session, or an empty dict once it has ended."""
        return read_record(self._folder / RECORD_FILE, "memory", "settings") or {}

    def _save_record(self, record: dict[str, Any]) -> None:
        with contextlib.suppress(ConfigError):  # The folder is removed when the TUI exits.
            write_record(self._folder / RECORD_FILE, record)

    def _instructions(self, record: dict[str, Any]) -> str | None:
        given = Options().updated(backend=self.backend, role=record["settings"].get("role"))
        return self.instructions or Config.load().applied(given, get_backend(self.backend)).prompt

    def _current(self) -> TmuxSession | None:
        """This session as tmux has it now, even if it has been renamed."""
        return next((s for s in _sessions(0) if s._folder == self._folder), None)


def _as_typed(prompt: str, record: dict[str, Any]) -> str:
    return turns.as_typed(prompt, takes_commands=record["settings"]["allow"] != "read-only")


def attach_to(name: str, socket: str) -> list[str]:
    is_inside = os.environ.get("TMUX", "").rsplit(",", 2)[0] == socket
    verb = "switch-client" if is_inside else "attach-session"
    return ["tmux", "-S", socket, verb, "-t", f"={name}"]


def list_sessions() -> list[TmuxSession]:
    """The sessions that adk-exec started, the most recently active first."""
    return _sessions(_waiting_after_ms())


def find(name: str) -> TmuxSession:
    """Find a session by its full name, or by its short name if only one agent has that."""
    sessions = list_sessions()
    found = [s for s in sessions if s.name == name]
    found = found or [s for s in sessions if s.name == f"adk-exec-{s.backend}-{name}"]
    if len(found) > 1:
        raise ConfigError(f"{name!r} could be {' or '.join(sorted(s.name for s in found))}")
    if not sessions:
        raise ConfigError(f"there is no session {name!r}, nor any other; --tmux starts one")
    if not found:
        raise ConfigError(unknown("session", name, (s.name for s in sessions)))
    return found[0]


def _sessions(waiting_after_ms: int) -> list[TmuxSession]:
    try:
        output = tmux("list-panes", "-a", "-F", "\t".join(f"#{{{name}}}" for name in _FIELDS))
    except TmuxError as error:
        if _NO_SERVER.search(str(error)):
            return []
        raise
    sessions = {}
    for row in (line.split("\t", len(_FIELDS) - 1) for line in output.splitlines()):
        if len(row) != len(_FIELDS):
            continue
        name, backend, pane, pid, is_dead, created, active, socket, command, folder = row
        if not (backend and folder and Path(folder).name in command):  # A pane of the user's.
            continue
        is_quiet = (time.time() - int(active)) * 1000 >= waiting_after_ms
        session = sessions[folder] = TmuxSession(
            name,
            backend,
            "exited" if is_dead == "1" else "waiting" if is_quiet else "running",
            datetime.fromtimestamp(int(created), UTC),
            datetime.fromtimestamp(int(active), UTC),
            None,
            pane,
            int(pid),
            socket,
            Path(folder),
        )
        with contextlib.suppress(ConfigError, LookupError):
            session.run_dir = Path(session.record()["settings"]["run_dir"])
    return sorted(sessions.values(), key=lambda s: (s.active, s.created), reverse=True)


def _waiting_after_ms() -> int:
    if not (given := setting("LIST_WAITING_AFTER_MS")):
        return int(Config.load().general.get("list_waiting_after_ms", _WAITING_AFTER_MS))
    if not re.fullmatch(r"[0-9]{1,15}", given[1]):
        raise ConfigError(f"{given[0]} must be milliseconds, not {shorten(given[1], 40)!r}")
    return int(given[1])
