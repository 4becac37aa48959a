"""Any ACP agent, started by a command of the user's or from the registry."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ...process import Command
from ...protocols.acp.session import Session
from ...protocols.connection import Connection
from ..registry import acp_quirks
from ..turn import Turn
from . import settings
from .agent import AcpAgent
from .description import AcpDescription
from .quirks import AgentQuirks
from .registry import Registry


class Acp(AcpDescription, AcpAgent):
    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.parser.labels_by_kind = True
        self._chosen = settings.selected(self.options, turn.env)
        self._registry = Registry(self._chosen, turn)

    async def prepare(self) -> None:
        """Fetch the registry, so that `command` need not block on it."""
        if self._chosen.acp_agent:
            await self._registry.fetch()

    def command(self) -> Command:
        start = Command(self._chosen.acp_command or ())
        if self._chosen.acp_agent:
            start = self._registry.command(self._chosen.acp_agent)
        self.parser.quirks = _quirks_of(start.argv)(self.turn)
        restricted = self.parser.quirks.restricted([*start.argv, *(self.options.extra_args or ())])
        env = {name: value for name, value in start.env.items() if name not in self.turn.env}
        return Command(restricted.argv, {**env, **restricted.env})

    async def run_turn(self, connection: Connection) -> None:
        self._registry.keep()
        await super().run_turn(connection)

    async def configure(self, session: Session) -> None:
        if self.options.model:
            await session.choose_model(self.options.model)
        await super().configure(session)


def _quirks_of(argv: Sequence[str]) -> type[AgentQuirks]:
    programs = [Path(word).name.partition("@")[0].removesuffix(".js") for word in argv]
    return next((kind for kind in acp_quirks() if kind.recognises(programs, argv)), AgentQuirks)
