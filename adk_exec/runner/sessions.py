"""Names for the CLIs' own sessions, and the lock that lets one run at a time use a session.

- A name keeps its model, effort, profile, fast mode, permissions, model server and added system
  prompt until a run gives others.
- Two runs in one session take turns, and the wait counts towards the timeout.
- A run in another directory is refused where the CLI cannot move a session.
- A failed run is remembered once the agent has said or done anything.
- A session's file is replaced atomically and carries `"format": 1`. One that is damaged, or is from
  a newer version, is reported and left as it is.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .. import settings
from ..backends import Backend
from ..errors import ConfigError, unknown
from ..files import locked, locked_now
from ..frozen import frozen
from ..options import Options, Trait, check_option, names_with
from ..records import read_record, write_record


@frozen
class NamedSession:
    """The stored record of a session that has a name."""

    backend: str
    name: str
    id: str
    """The CLI's own id for it; empty if that conversation could not go on."""
    run_dir: str
    options: dict[str, Any]
    updated: str
    home: str | None = None
    """Its container's home, if it runs in one."""
    workspace: str | None = None


def list_sessions(backend: str | None = None) -> list[NamedSession]:
    """The most recently used first."""
    found = filter(None, map(_read, _paths(backend)))
    return sorted(found, key=lambda session: session.updated, reverse=True)


def remove_session(name: str, backend: str | None = None) -> None:
    """Forget a name. The CLI keeps its own transcript, unless that is in a container's home."""
    from ..places.container import remove_home, session_homes

    # A first run that failed early has left a home and no record.
    homes = {_path(home.parent.name, name): home for home in session_homes() if home.stem == name}
    found = {path for path in (*_paths(backend), *homes) if path.stem == name}
    paths = sorted(path for path in found if backend in (None, path.parent.name))
    if not paths:
        known = {path.stem for path in _paths(backend)}
        raise ConfigError(unknown("session", name, known) if known else "there are no sessions")
    if len(paths) > 1:
        owners = " and ".join(path.parent.name for path in paths)
        raise ConfigError(f"{owners} each have a session {name!r}; say which agent's to remove")
    settings.state_directory("sessions", paths[0].parent.name)
    with locked_now(paths[0].with_suffix(".lock")) as descriptor:
        if descriptor is None:
            raise ConfigError(f"the session {name!r} is in use; remove it when that run has ended")
        for home in filter(None, {homes.get(paths[0]), _recorded_home(paths[0])}):
            remove_home(home)
        paths[0].unlink(missing_ok=True)


def _recorded_home(path: Path) -> Path | None:
    with contextlib.suppress(ConfigError):  # A damaged record must stay removable.
        if (stored := _read(path)) and Path(str(stored.home)).name == f"{path.stem}.home":
            return Path(str(stored.home))
    return None


def _path(backend: str, name: str | None) -> Path:
    return settings.home() / "sessions" / backend / f"{name}.json"


def _paths(backend: str | None) -> list[Path]:
    paths = (settings.home() / "sessions").glob("*/*.json")
    return sorted(path for path in paths if backend in (None, path.parent.name))


def _read(path: Path) -> NamedSession | None:
    fields = dataclasses.fields(NamedSession)
    record = read_record(path, *(field.name for field in fields if field.default is not None))
    if record is None:
        return None
    return NamedSession(**{field.name: record.get(field.name) for field in fields})  # type: ignore[arg-type]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _home_mismatch(its_home: str | None, our_home: str | None) -> str:
    if its_home is None:
        return "was made outside a container, and cannot go on in one; run it without docker"
    if our_home is None:
        return "was made in a container, and can go on only in one; run it with docker"
    return f"has its home at {its_home}; set ADK_EXEC_DOCKER_SESSION_ROOT as it was then"


class SessionLock:
    """Keeps other runs out of a session, and reads and writes its record if it has a name."""

    def __init__(self, given: Options, backend: type[Backend], run_dir: Path) -> None:
        self._given, self._backend, self._run_dir = given, backend, run_dir
        self._path = _path(backend.name, given.session)
        self._home = None
        if given.docker and given.session:
            from ..places.container import session_home

            self._home = str(session_home(backend.name, given.session))
        self.held: tuple[int, ...] = ()
        self._holding = contextlib.AsyncExitStack()
        self.last_used: str | None = None
        """When the named session was last used."""

    @contextlib.asynccontextmanager
    async def acquired(self) -> AsyncIterator[None]:
        """Wait until no other run is in this session."""
        if self._given.session:
            settings.state_directory("sessions", self._backend.name)
            path = self._path.with_suffix(".lock")
        elif self._given.resume:
            import hashlib  # It loads OpenSSL.

            digest = hashlib.sha256(self._given.resume.encode(errors="replace")).hexdigest()
            path = settings.state_directory("locks") / digest[:32]
        else:
            yield
            return
        async with self._holding:
            descriptor = await self._holding.enter_async_context(locked(path))
            self.held = () if self._given.fork else (descriptor,)
            yield

    async def release_original(self) -> None:
        """A fork has its copy, so other runs, and other forks, need not wait for its turn."""
        if self._given.fork:
            await self._holding.aclose()

    def options(self) -> Options:
        """The given options, and for the rest those that the session was last run with."""
        given = self._given
        stored = _read(self._path) if given.session else None
        if stored is None:
            return given
        self.last_used = stored.updated
        if stored.home != self._home:
            raise ConfigError(
                f"the session {stored.name!r} {_home_mismatch(stored.home, self._home)}, "
                "or choose another name"
            )
        if (
            Path(stored.run_dir) != self._run_dir
            and not self._backend.capabilities.resumes_in_any_directory
        ):
            raise ConfigError(
                f"the session {stored.name!r} belongs to {stored.run_dir}, and {stored.backend} "
                "cannot move it; run it there, or choose another name"
            )
        if stored.workspace != given.workspace:  # Its conversation names that folder's files.
            where = f"the workspace {stored.workspace!r}" if stored.workspace else "no workspace"
            raise ConfigError(
                f"the session {stored.name!r} works in {where}; run it so, or choose another name"
            )
        kept = {name: check_option(name, value) for name, value in stored.options.items()}
        return Options().updated(**given.over(kept) | {"resume": stored.id or None})

    def remember(self, session_id: str | None, options: Options) -> None:
        if not self._given.session or self._given.fork or not session_id:
            return
        session = NamedSession(
            self._backend.name,
            self._given.session,
            session_id,
            str(self._run_dir),
            {n: v for n, v in options.given().items() if n in names_with(Trait.REMEMBERED)},
            _now(),
            self._home,
            self._given.workspace,
        )
        self._write(session)

    def forget(self) -> None:
        """Drop the CLI's session. The name keeps its options, so its permissions do not widen."""
        if self._given.session and not self._given.fork and (stored := _read(self._path)):
            self._write(dataclasses.replace(stored, id="", updated=_now()))

    def _write(self, session: NamedSession) -> None:
        self.last_used = session.updated
        write_record(self._path, dataclasses.asdict(session))
