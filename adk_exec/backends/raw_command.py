"""Any program, run exactly as given."""

from __future__ import annotations

from ..process import Command
from ..protocols.connection import Connection
from .base import Backend
from .description import Capabilities, Installation


class RawCommand(Backend):
    name = "exec"
    installation = Installation(program="", install_command="")
    capabilities = Capabilities(options=frozenset())

    def command(self) -> Command:
        return Command(self.arguments().ending_with(), terminal=bool(self.options.use_tty))

    async def run_turn(self, connection: Connection) -> None:
        self.open_turn(connection)
        if not self.turn.is_verbatim:  # A plain prompt: all of stdout is the answer.
            await self._read_plain(connection)
            return
        # The answer is in a file, so the program may print as much as it likes.
        await connection.child.drain()
        self.report.message = connection.child.stdout.text().strip() or None


class CallerCommand(RawCommand):
    """A check or a set-up command. It gets no prompt, and only its exit code counts."""

    async def run_turn(self, connection: Connection) -> None:
        connection.end_input()
        await connection.child.drain()
