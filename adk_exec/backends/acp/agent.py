"""An agent that we run only through ACP, whose questions are answered by the rules of `allow`."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ...errors import CrashError, shorten
from ...limits import MB
from ...protocols.acp.calls import Call
from ...protocols.acp.session import Session
from ...protocols.json_lines import Record
from ...protocols.jsonrpc import RpcError
from ..turn import Failure, Turn
from . import permissions
from .warm import AcpBackend

_EMBEDDED_BYTES = 1 * MB


class AcpAgent(AcpBackend):
    """A named backend adds a description, a `quirks_type` and a `command`."""

    async def configure(self, session: Session) -> None:
        if not (session.mode and (mode := self.parser.quirks.mode(session.mode))):
            return
        try:
            await session.choose(session.mode, mode)
        except RpcError:
            if permissions.must_ask(self.turn):  # Otherwise it goes on asking, and gets its way.
                raise

    def blocks(self) -> list[Record]:
        return super().blocks() + _attachments(self.turn, self._session)

    async def is_allowed(self, call: Call) -> bool:
        if not self.parser.quirks.is_asking_again(call):
            call.is_granted = await permissions.is_allowed(call, self.turn)
        return call.is_granted

    def denial_detail(self, call: Call) -> str:
        command = call.input.get("command")
        return shorten(command if isinstance(command, str) else call.title, 200)

    def on_exit(self, exit_code: int | None, stderr: str) -> None:
        if exit_code == 0 and not self.report.has_started:
            words = f"\nIt said: {stderr.strip()[-1000:]}" if stderr.strip() else ""
            advice = "check that the command starts it in ACP mode"
            self.report.fail(Failure(CrashError, f"the program ended at once; {advice}{words}"))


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
