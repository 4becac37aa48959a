"""opencode on a kept process, which takes its ACP mode."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path

from ...files import read_regular
from ...process import Command
from ..acp.conversation import Conversation
from ..acp.opencode import OpenCodeManners
from ..acp.session import Session
from ..acp.shapes import part, parts
from ..base import Channel, Record
from ..turn import Turn
from . import settings
from .run import OpenCode
from .server import Server

_POLL_SECONDS = 0.25


class WarmOpenCode(Conversation):
    name, installation, capabilities = OpenCode.name, OpenCode.installation, OpenCode.capabilities

    _server: Server

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._cold = OpenCode(turn)  # It refuses a session from another directory.
        self.manners = OpenCodeManners(turn)

    def fixed_at_start(self) -> object:
        return settings.unattended_rules(self.turn)

    def command(self) -> Command:
        self._server, arguments = Server(self.turn), self.arguments("acp")
        env = settings.variables(self.turn, settings.unattended_rules(self.turn))
        return Command(arguments.ending_with(*self._server.flags), env | self._server.variables)

    @contextlib.asynccontextmanager
    async def starting(self) -> AsyncIterator[None]:
        async with self._cold.starting():
            yield

    async def converse(self, channel: Channel) -> None:
        if channel.is_new:
            channel.memory["server"] = self._server
        self._server = channel.memory["server"]
        answering = asyncio.create_task(self._answer_subagents())
        try:
            await super().converse(channel)
        finally:
            answering.cancel()
            await asyncio.wait([answering])

    async def _answer_subagents(self) -> None:
        """Their questions are not passed on through ACP, and they would wait for ever."""
        reply = {"reply": "once" if self.turn.allow == "yolo" else "reject"}
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if any(call.name == "task" for call in self.calls.open.values()):
                for question in parts(await self._server.ask("/permission")):
                    if question.get("sessionID") != self.report.session_id:
                        await self._server.ask(f"/permission/{question.get('id')}/reply", reply)

    async def configure(self, session: Session) -> None:
        """Choose as `opencode run` would. Left alone, ACP mode has other defaults."""
        self._cold.has_started()
        config = part(await self._server.ask("/config"))
        name = config.get("default_agent") or "build"
        if session.mode and name in session.mode.offered:  # A loaded session has its last one.
            await session.choose(session.mode, name)
        agent = part(config, "agent", name)
        model = self.options.model or agent.get("model")
        if not (model or self.turn.session_id or config.get("model")):
            model = await self._usual_model(config, session)
        if model:
            await session.choose_model(model)
        if session.effort:
            own = agent.get("variant") if model and model == agent.get("model") else None
            effort = self.options.reasoning_effort or own
            is_offered = effort in session.effort.offered
            await session.choose(session.effort, str(effort) if is_offered else "default")

    async def _usual_model(self, config: Record, session: Session) -> str | None:
        """The last that the user picked, or else the first provider's best."""
        state = Path(self.turn.env.get("XDG_STATE_HOME") or self.turn.home / ".local/state")
        recent: list[Record] = []
        with contextlib.suppress(OSError, ValueError):
            saved = json.loads(read_regular(state / "opencode/model.json"))
            recent = parts(part(saved).get("recent"))
        best = part(await self._server.ask("/config/providers"), "default")
        configured = part(config, "provider") or best
        names = [f"{model.get('providerID')}/{model.get('modelID')}" for model in recent]
        names += [f"{provider}/{best[provider]}" for provider in best if provider in configured]
        offered = session.model.offered if session.model else []
        return next((name for name in names if name in offered), None)
