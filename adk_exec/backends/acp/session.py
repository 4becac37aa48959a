"""One session on one running agent. It knows nothing of a turn, so it can serve many."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import unknown
from ..base import Record
from .choices import Choice
from .faults import Fault, Gone
from .shapes import part

if TYPE_CHECKING:
    from .link import Link

PROTOCOL_VERSION = 1
GREETING_SECONDS = 120.0
"""Long, because npx or uvx may have to fetch the agent first."""
_PARTING_SECONDS = 2.0


class Session:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.id = ""
        self.abilities: Record = {}
        self.model: Choice | None = None
        self.mode: Choice | None = None
        self.effort: Choice | None = None
        self.cost: float | None = None
        self._is_greeted = self._is_idle = False
        self.is_prompting = False
        """Outside a prompt, updates are a replay of history or of no consequence."""

    async def open(self, cwd: Path, resume: str | None, mcp_servers: Sequence[Record] = ()) -> None:
        if not self._is_greeted:
            await self._greet()
        self.id, self.cost = "", None
        place = {"cwd": str(cwd), "mcpServers": list(mcp_servers)}
        if resume:
            opened, self.id = await self._load(resume, place), resume
        else:
            opened = await self.link.request("session/new", **place)
            if not opened.get("sessionId") or not isinstance(opened["sessionId"], str):
                raise Fault.saying("the agent opened a session with no id")
            self.id = opened["sessionId"]
        self.model, self.mode = Choice.of(opened, "model"), Choice.of(opened, "mode")
        self.effort = Choice.of(opened, "effort")

    async def _greet(self) -> None:
        try:
            async with asyncio.timeout(GREETING_SECONDS):
                agent = await self.link.request(
                    "initialize", protocolVersion=PROTOCOL_VERSION, clientCapabilities={}
                )
        except TimeoutError:
            raise Fault.saying(
                f"the program did not answer within {GREETING_SECONDS:g} s; "
                "check that the command starts it in ACP mode"
            ) from None
        if (version := agent.get("protocolVersion")) != PROTOCOL_VERSION:
            raise Fault.saying(f"the agent speaks ACP version {version}, not {PROTOCOL_VERSION}")
        self.abilities, self._is_greeted = part(agent, "agentCapabilities"), True

    async def _load(self, session_id: str, place: Record) -> Record:
        if self.abilities.get("loadSession"):
            method = "session/load"
        elif self._can("resume"):
            method = "session/resume"
        else:
            raise Fault.saying(f"the agent cannot load sessions, so {session_id} cannot go on")
        try:
            return await self.link.request(method, sessionId=session_id, **place)
        except Fault as fault:
            raise fault.within(f"the session {session_id} could not be loaded") from None

    def _can(self, action: str) -> bool:
        return part(self.abilities, "sessionCapabilities").get(action) is not None

    async def choose_model(self, name: str) -> None:
        if self.model is None:
            raise Fault.saying(
                "the agent offers no choice of model; name the model in its command instead"
            )
        # Only a config option lists every value: gemini's list of models is a selection.
        if self.model.config_id and name not in self.model.offered:
            raise Fault.saying(unknown("model", name, self.model.offered))
        await self.choose(self.model, name)

    async def choose(self, choice: Choice, value: str) -> None:
        if value == choice.current:
            return
        try:
            now = await self.link.request(choice.method, sessionId=self.id, **choice.params(value))
        except Fault as fault:
            raise fault.within(f"the agent would not change to {value}") from None
        choice.current = value
        if choice is self.model:  # Each model has levels of its own.
            self.effort = Choice.of(now, "effort")

    async def prompt(self, blocks: list[Record]) -> Record:
        self.is_prompting, self._is_idle = True, False
        try:
            response = await self.link.request("session/prompt", sessionId=self.id, prompt=blocks)
            self._is_idle = True
            return response
        except asyncio.CancelledError:
            # An agent may work somewhere that our signals do not reach.
            self.is_prompting = False
            await self.link.notify("session/cancel", sessionId=self.id)
            with contextlib.suppress(TimeoutError, Fault, Gone):
                async with asyncio.timeout(_PARTING_SECONDS):
                    await self.link.response()
            raise
        finally:
            self.is_prompting = False

    async def close(self) -> None:
        """Let the agent save the session. Whatever comes of that, the answers stand."""
        async with contextlib.aclosing(self.link):
            if self._is_idle and self._can("close"):
                with contextlib.suppress(TimeoutError, Fault, Gone):
                    async with asyncio.timeout(_PARTING_SECONDS):
                        await self.link.request("session/close", sessionId=self.id)
