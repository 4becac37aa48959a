"""One session at a time on one running agent. It knows nothing of a turn, so it can serve many."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...errors import unknown
from .. import jsonrpc
from ..connection import Connection, ProcessExited
from ..json_lines import Record, dict_at, dicts_in
from ..jsonrpc import RpcError

PROTOCOL_VERSION = 1
GREETING_SECONDS = 120.0
"""Long, because npx or uvx may have to fetch the agent first."""
_CLOSING_SECONDS = 2.0
_CANCEL_AGAIN_SECONDS = 1.0


@dataclass
class Choice:
    """The models, the modes or the efforts that a session offers."""

    current: str | None
    offered: list[str]
    method: str
    key: str
    """The parameter of `method` that takes the value."""
    config_id: str | None = None

    @classmethod
    def of(cls, session: Record, what: Literal["model", "mode", "effort"]) -> Choice | None:
        """Agents offer it as a config option or, the older way, in a field of its own."""
        for option in dicts_in(session.get("configOptions")):
            if what in (option.get("category"), option.get("id")):
                groups = dicts_in(option.get("options"))
                flat = [one for each in groups for one in dicts_in(each.get("options")) or [each]]
                return cls(
                    _word(option.get("currentValue")),
                    [str(item.get("value")) for item in flat],
                    "session/set_config_option",
                    "value",
                    str(option.get("id")),
                )
        if not (field := dict_at(session, f"{what}s")):
            return None
        listed = dicts_in(field.get(f"available{what.title()}s"))
        return cls(
            _word(field.get(f"current{what.title()}Id")),
            [str(item.get("modelId") or item.get("id")) for item in listed],
            f"session/set_{what}",
            f"{what}Id",
        )


def _word(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _meta(value: Record | None) -> Record:
    return {"_meta": value} if value else {}


class SessionError(RpcError):
    """Our own finding, in which no provider's words are to be looked for."""


class Session:
    def __init__(self, connection: Connection, extensions: Record | None = None) -> None:
        """`extensions` are those of the agent's maker that we can use."""
        self._connection = connection
        # An agent that cannot send us notices writes them into the model's message.
        self._our_abilities = {"session": {"notices": {}}, **_meta(extensions)}
        self._call = functools.partial(jsonrpc.call, connection)
        self.id = ""
        self.abilities: Record = {}
        self.model: Choice | None = None
        self.mode: Choice | None = None
        self.effort: Choice | None = None
        self.cost: float | None = None
        self._is_greeted = self._is_idle = self._may_be_working = False
        self._earlier_ids: set[str] = set()
        self._next_cancel: asyncio.TimerHandle | None = None
        self.is_prompting = False
        """Outside a prompt, updates are a replay of history or of no consequence."""

    async def open(
        self,
        cwd: Path,
        resume: str | None,
        mcp_servers: Sequence[Record] = (),
        settings: Record | None = None,
    ) -> None:
        """`settings` are in the terms of the agent's maker."""
        if not self._is_greeted:
            await self._greet()
        remote = [server["name"] for server in mcp_servers if server.get("type") == "http"]
        if remote and not dict_at(self.abilities, "mcpCapabilities").get("http"):
            raise SessionError(
                f"the agent cannot use an MCP server over HTTP, such as {remote[0]!r}; "
                "give that server as a command"
            )
        await self.close()
        self.id, self.cost, self._is_idle = "", None, False
        place = {"cwd": str(cwd), "mcpServers": list(mcp_servers), **_meta(settings)}
        if resume:
            opened, self.id = await self._load(resume, place), resume
        else:
            opened = await self._call("session/new", **place)
            if not opened.get("sessionId") or not isinstance(opened["sessionId"], str):
                raise SessionError("the agent opened a session with no id")
            if opened["sessionId"] in self._earlier_ids:
                raise SessionError("the agent gave a new session the id of an earlier one")
            self.id = opened["sessionId"]
        self._earlier_ids.add(self.id)
        self.model, self.mode = Choice.of(opened, "model"), Choice.of(opened, "mode")
        self.effort = Choice.of(opened, "effort")

    async def _greet(self) -> None:
        try:
            async with asyncio.timeout(GREETING_SECONDS):
                agent = await self._call(
                    "initialize",
                    protocolVersion=PROTOCOL_VERSION,
                    clientCapabilities=self._our_abilities,
                )
        except TimeoutError:
            raise SessionError(
                f"the program did not answer within {GREETING_SECONDS:g} s; "
                "check that the command starts it in ACP mode"
            ) from None
        if (version := agent.get("protocolVersion")) != PROTOCOL_VERSION:
            raise SessionError(f"the agent speaks ACP version {version}, not {PROTOCOL_VERSION}")
        self.abilities, self._is_greeted = dict_at(agent, "agentCapabilities"), True

    async def _load(self, session_id: str, place: Record) -> Record:
        if self.abilities.get("loadSession"):
            method = "session/load"
        elif self._can("resume"):
            method = "session/resume"
        else:
            raise SessionError(f"the agent cannot load sessions, so {session_id} cannot go on")
        try:
            return await self._call(method, sessionId=session_id, **place)
        except RpcError as error:
            raise error.within(f"the session {session_id} could not be loaded") from None

    def takes(self, content: Literal["image", "embeddedContext"]) -> bool:
        return bool(dict_at(self.abilities, "promptCapabilities").get(content))

    def _can(self, action: str) -> bool:
        return dict_at(self.abilities, "sessionCapabilities").get(action) is not None

    async def choose_model(self, name: str) -> None:
        if self.model is None:
            raise SessionError(
                "the agent offers no choice of model; name the model in its command instead"
            )
        # Only a config option lists every value: a list of models may be a selection.
        if self.model.config_id and name not in self.model.offered:
            raise SessionError(unknown("model", name, self.model.offered))
        await self.choose(self.model, name)

    async def choose(self, choice: Choice, value: str) -> None:
        if value == choice.current:
            return
        params = {choice.key: value} | ({"configId": choice.config_id} if choice.config_id else {})
        try:
            now = await self._call(choice.method, sessionId=self.id, **params)
        except RpcError as error:
            raise error.within(f"the agent would not change to {value}") from None
        choice.current = value
        if choice is self.model:  # Each model has levels of its own.
            self.effort = Choice.of(now, "effort")

    async def prompt(self, blocks: list[Record]) -> Record:
        self.is_prompting, self._is_idle, self._may_be_working = True, False, True
        result = jsonrpc.send(self._connection, "session/prompt", sessionId=self.id, prompt=blocks)
        try:
            response = await result()
            self._is_idle, self._may_be_working = True, False
            return response
        except RpcError:
            self._may_be_working = False
            raise
        except asyncio.CancelledError:
            # An agent may work somewhere that our signals do not reach.
            self.cancel()
            self.is_prompting = False
            await _briefly(result())
            raise
        finally:
            self.is_prompting = False
            if self._next_cancel:
                self._next_cancel.cancel()

    def cancel(self) -> None:
        """It is repeated, as an agent may miss one that comes before it has begun to work."""
        if self._next_cancel:
            self._next_cancel.cancel()
        if self.is_prompting:
            jsonrpc.notify(self._connection, "session/cancel", sessionId=self.id)
            loop = asyncio.get_running_loop()
            self._next_cancel = loop.call_later(_CANCEL_AGAIN_SECONDS, self.cancel)

    async def close(self) -> None:
        """Let the agent save the session. Whatever comes of that, the answers stand."""
        if self._is_idle and self._can("close"):
            await _briefly(self._call("session/close", sessionId=self.id))

    async def release(self) -> None:
        """End its work and close it, however its last turn went, on an agent that stays running."""
        if self._may_be_working:
            jsonrpc.notify(self._connection, "session/cancel", sessionId=self.id)
        if self.id and self._can("close"):
            await _briefly(self._call("session/close", sessionId=self.id))


async def _briefly(waiting: Awaitable[object]) -> None:
    with contextlib.suppress(TimeoutError, RpcError, ProcessExited):
        async with asyncio.timeout(_CLOSING_SECONDS):
            await waiting
