"""Any ACP agent, started by a command of the user's or from the registry."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import CrashError, shorten
from ...host import PermissionRequest
from ...options import Options
from ...process import Command
from ...results import Denial
from ..base import Backend, Capabilities, Channel, Installation, Record
from ..turn import Failure, Turn
from . import permissions, prompts, selection
from .calls import Call
from .conversation import Conversation
from .gemini import GeminiManners
from .manners import Manners
from .opencode import OpenCodeManners
from .registry import Registry
from .session import Session

_CHOOSING = {"acp_command", "acp_agent", "acp_registry", "acp_registry_file"}


class Acp(Conversation):
    name = "acp"
    installation = Installation("", "")
    capabilities = Capabilities(
        options=frozenset({"model", "tools", "on_permission", *_CHOOSING}), reports_cost=True
    )

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._chosen = selection.selected(self.options, turn.env)
        self._registry = Registry(self._chosen, turn)

    @classmethod
    def defaults(cls, env: Mapping[str, str]) -> dict[str, Any]:
        return selection.from_variables(env)

    @classmethod
    def program(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        return options.cmd or options.acp_command or ("",)

    @classmethod
    def warm_variant(cls, options: Options) -> type[Backend] | None:
        return cls

    async def prepare(self) -> None:
        """Fetch the registry, so that `command` need not block on it."""
        if self._chosen.acp_agent:
            await self._registry.fetch()

    def command(self) -> Command:
        start = Command(self._chosen.acp_command or ())
        if self._chosen.acp_agent:
            start = self._registry.command(self._chosen.acp_agent)
        self.manners = _manners_of(start.argv)(self.turn)
        confined = self.manners.confined([*start.argv, *(self.options.extra_args or ())])
        env = {name: value for name, value in start.env.items() if name not in self.turn.env}
        return Command(confined.argv, {**env, **confined.env})

    async def converse(self, channel: Channel) -> None:
        self._registry.keep()
        await super().converse(channel)

    async def configure(self, session: Session) -> None:
        if self.options.model:
            await session.choose_model(self.options.model)
        if session.mode and (mode := self.manners.mode(session.mode)):
            await session.choose(session.mode, mode)

    def blocks(self) -> list[Record]:
        return super().blocks() + prompts.files(self.turn, self._session.abilities)

    def label(self, call: Call) -> str:
        return call.kind

    async def is_allowed(self, call: Call) -> bool:
        turn = self.turn
        if turn.tool_server and permissions.is_lent(call):
            return True
        if self.options.on_permission is None:
            return permissions.is_allowed(call, turn)
        if turn.allow == "read-only" and not permissions.is_allowed(call, turn):
            return False
        request = PermissionRequest(call.name or call.title, dict(call.input), call.kind)
        return await turn.is_approved(request)

    def denial(self, call: Call) -> Denial:
        return Denial(call.kind, shorten(call.title, 200))

    def conclude(self, exit_code: int | None, stderr: str) -> None:
        if exit_code == 0 and not self.report.began:
            words = f"\nIt said: {stderr.strip()[-1000:]}" if stderr.strip() else ""
            advice = "check that the command starts it in ACP mode"
            self.report.fail(Failure(CrashError, f"the program ended at once; {advice}{words}"))


def _manners_of(argv: Sequence[str]) -> type[Manners]:
    """By the name of a program or a package. A model's name, such as gemini-2.5-pro, is neither."""
    names = [Path(word).name.partition("@")[0].removesuffix(".js") for word in argv]
    if any(name.startswith("opencode") for name in names):
        return OpenCodeManners
    is_gemini = {"gemini", "gemini-cli"} & {*names} and {"--acp", "--experimental-acp"} & {*argv}
    return GeminiManners if is_gemini else Manners
