"""A short-lived app server that takes no turn, for what `codex exec` has no flag for."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Sequence

from ...errors import CrashError, ProgramNotFoundError
from ...process import Capture, Child
from ...protocols.connection import Connection, ProcessExited
from ...protocols.json_lines import Record, dict_at
from ...protocols.jsonrpc import RpcError
from ..arguments import Arguments
from ..turn import Turn
from . import equipment, protocol
from .settings import Config


@dataclasses.dataclass(eq=False, repr=False)
class SideServer:
    connection: Connection
    turn: Turn

    @property
    def provider(self) -> Record:
        """For a thread, which can never change it. This server has not read the profile's."""
        config = Config(self.turn.options, self.turn.env)
        tables = config.values("model_providers", config.provider) if config.profile else []
        defined = {f"model_providers.{config.provider}": table for table in tables[:1]}
        return {"modelProvider": config.provider, "config": defined}

    async def resume(self) -> str:
        opened = await protocol.open_thread(self.connection, self.turn, **self.provider)
        return protocol.id_of(opened)

    async def repository_settings(self) -> Record:
        """Those of `equipment.in_force` that come from the repository."""
        read = await protocol.read_config(self.connection, self.turn)
        origins = dict_at(read, "origins").items()
        theirs = [key for key, origin in origins if origin["name"]["type"] == "project"]
        found = equipment.in_force(dict_at(read, "config"))
        return {key: found[key] for key in found if any(name.startswith(key) for name in theirs)}


@contextlib.asynccontextmanager
async def side_server(turn: Turn, program: Sequence[str]) -> AsyncIterator[SideServer]:
    """Raises RunError for whatever goes wrong with it."""
    flags = Config(turn.options, turn.env).shared_flags
    turn = dataclasses.replace(turn, tool_server=None, mcp_servers=())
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
