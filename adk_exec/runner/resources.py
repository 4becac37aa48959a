"""What outlasts an attempt: a scratch folder, the tool server and, if it is kept, the process."""

from __future__ import annotations

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..backends import Backend, Command, Connection, Steer, Turn
from ..limits import POOLED_PROMPT_BYTES
from ..options import SPECS, Options, Trait, names_with
from ..places.location import is_disposable
from ..process import Capture, Child
from ..settings import state_directory

if TYPE_CHECKING:
    from .pool import ProcessPool
    from .shared_process import SharedProcess
    from .tool_server import ToolServer


@dataclass(eq=False, repr=False)
class _KeptProcess:
    connection: Connection
    ending: contextlib.AsyncExitStack
    backend: type[Backend]
    setup: object
    session_id: str | None = None
    conversations_left: int = 0
    """How many more may start on it."""
    prompt_bytes: int = 0


class SessionResources:
    """It serves one invocation or, if it `keeps_process`, all the turns of a session.

    With a `pool`, it may then go on to another conversation.
    """

    def __init__(self, *, keeps_process: bool = False, pool: ProcessPool | None = None) -> None:
        self.keeps_process = keeps_process
        self.key: object = None
        """What the pool knows it by."""
        self.session_id: str | None = None
        """The session to continue, once the CLI has something to resume."""
        self.last_used: str | None = None
        """Tells whether another process has had a turn in a named session since ours."""
        self.undelivered: list[Steer] = []
        """The steers of a turn that failed, which the next turn is to carry."""
        self._pool = pool
        self._shared: SharedProcess | None = None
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

    async def placed(
        self, turn: Turn, backend: type[Backend], *, has_files: bool, schema: object
    ) -> Turn:
        """The turn, marked if it is to run on a pooled process."""
        pool, options = self._pool, turn.options
        is_ours = self._kept and self._kept.session_id == turn.session_id
        can_be_pooled = not (
            turn.fork or is_disposable(options) or (turn.session_id and not is_ours)
        )
        warm = backend.warm_variant(options) if pool and can_be_pooled else None
        if not (pool and warm and warm.can_be_pooled(options) and pool.can_serve(_program(turn))):
            await self._leave_shared()
            return turn
        # Other conversations could read its files, call its tools or be asked its questions.
        is_private = has_files or options.tools or options.mcp_servers or options.on_permission
        may_share = not (is_private or warm.has_shell(options)) and warm.can_be_shared(options)
        key = (
            warm,
            turn.run_dir,
            dict(turn.env),
            turn.route,
            turn.has_short_prompt,
            schema,
            shaping_options(options),
        )
        if not (may_share and is_ours and self._shared and self._shared.key == key):
            await self._leave_shared()
            if may_share and not turn.session_id:
                await self.end_process()
                self._shared = pool.join(key, warm)
        scratch = self._shared.scratch if self._shared else turn.scratch
        return dataclasses.replace(
            turn, is_pooled=True, is_shared=bool(self._shared), scratch=scratch
        )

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
        kept, may_keep = self._kept, turn.is_warm and (self.keeps_process or turn.is_pooled)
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
                if self._shared:
                    starting = self._shared.view(backend, command, captures)
                else:
                    await own.enter_async_context(backend.process_context())
                    # A kept process must not hold this turn's locks through the pauses.
                    locks, folder = () if may_keep else held, backend.working_directory
                    starting = Child.start(command, folder, turn.env, *captures, locks)
                connection = Connection(await own.enter_async_context(starting))
                own.push_async_exit(connection.cleanup)
                kept = _KeptProcess(
                    connection, own, type(backend), setup, None, backend.most_conversations
                )
            try:
                yield connection
            finally:
                self._note_wear(kept, backend)
            report = backend.report
            if (
                may_keep
                and report.has_ended
                and not report.ends_process
                and connection.child.is_running
            ):
                kept.session_id, self._kept = report.session_id, kept
                ending.pop_all()

    def _note_wear(self, kept: _KeptProcess, backend: Backend) -> None:
        """Give the process no new conversation if it has grown, or may hold a trace of this one."""
        turn, report, process = backend.turn, backend.report, self._shared or kept
        process.prompt_bytes += len(turn.prompt)
        may_have_left_a_command = report.called_a_tool and backend.has_shell(turn.options)
        may_have_changed_a_setting = turn.prompt.lstrip()[:1] in "/!" and not turn.is_verbatim
        is_worn = (
            not (turn.is_pooled and report.has_ended)
            or may_have_left_a_command
            or may_have_changed_a_setting
            or process.prompt_bytes > POOLED_PROMPT_BYTES
        )
        if is_worn:
            kept.conversations_left = 0
        if self._shared:
            self._shared.is_retired |= is_worn
        if self._pool and turn.is_pooled and backend.prompt_taken.is_set():
            self._pool.note(_program(turn), has_worked=True)

    async def leave_pool(self, turn: Turn) -> None:
        """Its pooled process has failed it, so the conversation goes on in one of its own."""
        await self._leave_shared()
        await self.end_process()
        if self._pool:
            self._pool.note(_program(turn), has_worked=False)
        self._pool = None

    async def end_conversation(self) -> bool:
        """Forget it, and say whether the process can serve another."""
        await self._leave_shared()
        if not ((kept := self._kept) and self._pool and kept.conversations_left > 1):
            return False
        kept.conversations_left -= 1
        kept.session_id = self.session_id = self.last_used = None
        kept.connection.child.stdout, kept.connection.child.stderr = Capture(), Capture()
        self.undelivered = []
        if self._scratch:
            shutil.rmtree(self._scratch / "files", ignore_errors=True)
        return await kept.backend.end_conversation(kept.connection)

    async def _leave_shared(self, *, keeps_process: bool = True) -> None:
        if (shared := self._shared) and self._pool:
            self._shared = None
            try:
                await self.end_process()
            finally:
                await self._pool.leave(shared, keeps_process=keeps_process)

    async def end_process(self) -> None:
        if kept := self._kept:
            self._kept = None
            # The last turn's sinks may be closed by now.
            kept.connection.child.stdout, kept.connection.child.stderr = Capture(), Capture()
            await kept.ending.aclose()

    async def aclose(self) -> None:
        async with self._resources:
            await self._leave_shared(keeps_process=False)
            await self.end_process()


def scratch_parent(options: Options) -> Path | None:
    """A container mounts it, and an engine in a virtual machine may see nothing outside HOME."""
    return state_directory("scratch") if options.docker else None


def shaping_options(options: Options) -> dict[str, Any]:
    """Those that a running process cannot change."""
    per_turn = names_with(Trait.PER_TURN)
    return {n: v for n, v in options.given().items() if SPECS[n].is_data and n not in per_turn}


def _program(turn: Turn) -> object:
    options = turn.options
    return (
        options.backend,
        options.cmd,
        options.extra_args,
        turn.allow,
        turn.has_short_prompt,
        turn.env.get("PATH"),
    )


def _setup(backend: Backend) -> object:
    turn, options = backend.turn, backend.options
    tools = [(tool.name, tool.description, tool.input_schema) for tool in options.tools or ()]
    modes = (options.on_permission is not None, turn.has_short_prompt)
    place = (turn.run_dir, dict(turn.env), turn.route, turn.mcp_servers, turn.extra_dirs)
    return type(backend), place, shaping_options(options), tools, modes, backend.restart_key()
