"""Any program, run exactly as given."""

from __future__ import annotations

from ..process import Command
from .base import Backend, Capabilities, Channel, Installation


class Literal(Backend):
    name = "exec"
    installation = Installation(program="", how="")
    capabilities = Capabilities(options=frozenset())

    def command(self) -> Command:
        return Command(self.arguments().ending_with(), terminal=bool(self.options.use_tty))

    async def converse(self, channel: Channel) -> None:
        self.open_turn(channel)
        await channel.child.drain()
        self.report.message = channel.child.stdout.text().strip() or None
