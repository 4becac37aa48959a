"""A short-lived app server that takes no turn, for what `codex exec` has no flag for."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Sequence

from ...errors import CrashError, ProgramNotFoundError
from ...process import Capture, Child
from ...protocols.connection import Connection, ProcessExited
from ...protocols.json_lines import dict_at
from ...protocols.jsonrpc import RpcError
from ..arguments import Arguments
from ..turn import Turn
from . import protocol
from .equipment import INSTRUCTIONS
from .settings import Config


@dataclasses.dataclass(eq=False, repr=False)
class SideServer:
    connection: Connection
    turn: Turn

    async def resume(self) -> str:
        return protocol.id_of(await protocol.open_thread(self.connection, self.turn))

    async def repository_instructions(self) -> str | None:
        """None unless they are the ones in force."""
        read = await protocol.read_config(self.connection, self.turn)
        origin = dict_at(dict_at(dict_at(read, "origins"), INSTRUCTIONS), "name")
        return (
            dict_at(read, "config").get(INSTRUCTIONS) if origin.get("type") == "project" else None
        )


@contextlib.asynccontextmanager
async def side_server(turn: Turn, program: Sequence[str]) -> AsyncIterator[SideServer]:
    """Raises RunError for whatever goes wrong with it."""
    flags = tuple(Config(turn.options, turn.env).shared_flags)
    # It has no `--profile` or `--oss`, so it must not be asked for a provider that those define.
    options = dataclasses.replace(turn.options, profile=None, cmd=None, extra_args=flags)
    turn = dataclasses.replace(turn, options=options, tool_server=None, mcp_servers=())
    command, stderr = protocol.command(turn, Arguments(program, flags, "app-server")), Capture()
    try:
        async with Child.start(command, turn.run_dir, turn.env, Capture(), stderr) as child:
            connection = Connection(child)
            await protocol.initialize(connection, turn)
            yield SideServer(connection, turn)
    except RpcError as error:
        raise CrashError(f"codex's app server said: {error}") from None
    except ProcessExited:
        raise CrashError(f"codex's app server ended: {stderr.text()[-1500:].strip()}") from None
    except OSError as error:
        kind = ProgramNotFoundError if isinstance(error, FileNotFoundError) else CrashError
        raise kind(f"{program[0]} could not be started: {error.strerror}") from None
