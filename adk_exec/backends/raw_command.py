"""Any program, run exactly as given."""

from __future__ import annotations

from ..process import Command
from .base import Backend, Capabilities, Channel, Installation


class RawCommand(Backend):
    name = "exec"
    installation = Installation(program="", how="")
    capabilities = Capabilities(options=frozenset())

    def command(self) -> Command:
        return Command(self.arguments().ending_with(), terminal=bool(self.options.use_tty))

    async def converse(self, channel: Channel) -> None:
        self.open_turn(channel)
        if not self.turn.is_verbatim:  # A plain prompt: all of stdout is the answer.
            await self._read_plain(channel)
            return
        # The answer is in a file, so the program may print as much as it likes.
        await channel.child.drain()
        self.report.message = channel.child.stdout.text().strip() or None
