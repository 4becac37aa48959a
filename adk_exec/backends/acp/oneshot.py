"""Any ACP agent, started by a command of the user's or from the registry."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

from ...errors import CrashError, shorten
from ...limits import MB
from ...process import Command
from ...protocols.acp.calls import Call
from ...protocols.acp.session import Session
from ...protocols.connection import Connection
from ...protocols.json_lines import Record
from ..registry import acp_quirks
from ..turn import Failure, Turn
from . import permissions, settings
from .description import AcpDescription
from .quirks import AgentQuirks
from .registry import Registry
from .warm import AcpBackend

_EMBEDDED_BYTES = 1 * MB


class Acp(AcpDescription, AcpBackend):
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
        if session.mode and (mode := self.parser.quirks.mode(session.mode)):
            await session.choose(session.mode, mode)

    def blocks(self) -> list[Record]:
        return super().blocks() + _attachments(self.turn, self._session)

    async def is_allowed(self, call: Call) -> bool:
        if not (call.is_granted and self.parser.quirks.asks_twice):
            call.is_granted = await permissions.is_allowed(call, self.turn)
        return call.is_granted

    def denial_detail(self, call: Call) -> str:
        return shorten(call.title, 200)

    def on_exit(self, exit_code: int | None, stderr: str) -> None:
        if exit_code == 0 and not self.report.has_started:
            words = f"\nIt said: {stderr.strip()[-1000:]}" if stderr.strip() else ""
            advice = "check that the command starts it in ACP mode"
            self.report.fail(Failure(CrashError, f"the program ended at once; {advice}{words}"))


def _quirks_of(argv: Sequence[str]) -> type[AgentQuirks]:
    programs = [Path(word).name.partition("@")[0].removesuffix(".js") for word in argv]
    return next((kind for kind in acp_quirks() if kind.recognises(programs, argv)), AgentQuirks)


def _attachments(turn: Turn, session: Session) -> list[Record]:
    """Those that the prompt names come too, as an agent may refuse to read outside its folder."""
    found = sorted(turn.attachments_dir.rglob("*")) if turn.attachments_dir else []
    named = [path for path in found if path.is_file() and str(path) in turn.prompt]
    sent = {image.path for image in turn.images if session.takes("image")}
    return [_file(path, session.takes("embeddedContext")) for path in named if path not in sent]


def _file(path: Path, can_embed: bool) -> Record:
    if can_embed and path.stat().st_size <= _EMBEDDED_BYTES:
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in (text := path.read_bytes().decode("utf-8-sig")):
                return {"type": "resource", "resource": {"uri": path.as_uri(), "text": text}}
    return {"type": "resource_link", "uri": path.as_uri(), "name": path.name}
