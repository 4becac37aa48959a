"""What outlasts an attempt: a scratch folder, the tool server and, if it is kept, the process."""

from __future__ import annotations

import contextlib
import dataclasses
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..backends import Backend, Command, Connection, Steer, Turn
from ..options import SPECS, Options, Trait, names_with
from ..process import Capture, Child
from ..settings import state_directory

if TYPE_CHECKING:
    from .tool_server import ToolServer


@dataclass(eq=False, repr=False)
class _KeptProcess:
    connection: Connection
    ending: contextlib.AsyncExitStack
    setup: object
    session_id: str | None


class SessionResources:
    """It serves one invocation or, if it `keeps_process`, all the turns of a session."""

    def __init__(self, *, keeps_process: bool = False) -> None:
        self.keeps_process = keeps_process
        self.session_id: str | None = None
        """The session to continue, once the CLI has something to resume."""
        self.last_used: str | None = None
        """Tells whether another process has had a turn in a named session since ours."""
        self.undelivered: list[Steer] = []
        """The steers of a turn that failed, which the next turn is to carry."""
        self._resources = contextlib.AsyncExitStack()
        self._scratch: Path | None = None
        self._tool_server: tuple[ToolServer, tuple[str, ...]] | None = None
        self._kept: _KeptProcess | None = None

    def scratch(self, options: Options) -> Path:
        if self._scratch is None:
            folder = tempfile.TemporaryDirectory(prefix="adk-exec-", dir=scratch_parent(options))
            self._scratch = Path(self._resources.enter_context(folder)).resolve()
        return self._scratch

    async def blank_turn(self, options: Options, run_dir: Path, env: Mapping[str, str]) -> Turn:
        if options.tools and self._tool_server is None:
            from .tool_server import ToolServer  # The MCP SDK is slow to import.

            server = ToolServer(options.tools)
            self._tool_server = server, await self._resources.enter_async_context(server.serving())
        turn = Turn("", options, run_dir, self.scratch(options), env)
        if options.tools and self._tool_server:
            self._tool_server[0].tools = options.tools
            return dataclasses.replace(turn, tool_server=self._tool_server[1])
        return turn

    @contextlib.asynccontextmanager
    async def process(
        self,
        backend: Backend,
        command: Command,
        captures: tuple[Capture, Capture],
        held: Sequence[int],
    ) -> AsyncIterator[Connection]:
        """The kept process if it can serve this turn, or else a new one."""
        turn, setup = backend.turn, _setup(backend) if backend.turn.is_warm else None
        kept, may_keep = self._kept, turn.is_warm and self.keeps_process
        fits = kept and (kept.setup, kept.session_id) == (setup, turn.session_id)
        if not (kept and fits and kept.connection.child.is_running):
            await self.end_process()
        kept, self._kept = self._kept, None
        async with contextlib.AsyncExitStack() as ending:
            if kept:
                connection = kept.connection
                ending.push_async_exit(kept.ending)
                connection.child.stdout, connection.child.stderr = captures
                connection.is_new = False
            else:
                own = await ending.enter_async_context(contextlib.AsyncExitStack())
                await own.enter_async_context(backend.process_context())
                # A kept process must not hold this turn's locks through the pauses.
                locks = () if may_keep else held
                starting = Child.start(command, turn.run_dir, turn.env, *captures, locks)
                connection = Connection(await own.enter_async_context(starting))
                own.push_async_exit(connection.cleanup)
                kept = _KeptProcess(connection, own, setup, None)
            yield connection
            report = backend.report
            if (
                may_keep
                and report.has_ended
                and not report.ends_process
                and connection.child.is_running
            ):
                kept.session_id, self._kept = report.session_id, kept
                ending.pop_all()

    async def end_process(self) -> None:
        if kept := self._kept:
            self._kept = None
            # The last turn's sinks may be closed by now.
            kept.connection.child.stdout, kept.connection.child.stderr = Capture(), Capture()
            await kept.ending.aclose()

    async def aclose(self) -> None:
        async with self._resources:
            await self.end_process()


def scratch_parent(options: Options) -> Path | None:
    """A container mounts it, and an engine in a virtual machine may see nothing outside HOME."""
    return state_directory("scratch") if options.docker else None


def _setup(backend: Backend) -> object:
    turn, options = backend.turn, backend.options
    per_turn = names_with(Trait.PER_TURN)
    shaping = {n: v for n, v in options.given().items() if SPECS[n].is_data and n not in per_turn}
    tools = [(tool.name, tool.description, tool.input_schema) for tool in options.tools or ()]
    asks = options.on_permission is not None
    place = (turn.run_dir, dict(turn.env), turn.route, turn.mcp_servers, turn.extra_dirs)
    return type(backend), place, shaping, tools, asks, backend.restart_key()
