"""opencode on a kept process, which takes its ACP mode."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from ...events import Event, Notice
from ...host import PermissionRequest
from ...options import Options
from ...process import Command
from ...protocols import jsonrpc
from ...protocols.acp.calls import Call, updated
from ...protocols.acp.session import Session, SessionError
from ...protocols.connection import Connection
from ...protocols.json_lines import Record, dict_at, dicts_in
from ..acp.warm import AcpBackend
from ..approvals import is_permitted
from ..config_files import read_object
from ..turn import Steer, Turn
from . import equipment, permissions, plugin
from .oneshot import OpenCodeBase
from .quirks import OpenCodeQuirks
from .server import Server
from .steering import Steering

_POLL_SECONDS = 0.25
_START_POLL_SECONDS = 0.02

_shared_servers: dict[Path, Server] = {}
"""Those of the running shared processes, by their scratch folders."""


class WarmOpenCode(OpenCodeBase, AcpBackend):
    quirks_type = OpenCodeQuirks
    most_conversations = 300
    start_seconds = 60
    _server: Server

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.parser.quirks = self._quirks = OpenCodeQuirks(turn)
        self._steering: Steering | None = None
        self._approved: set[tuple[object, object]] = set()
        """The calls that the plugin has let through, each by its session and its id."""

    @classmethod
    def warm_obstacle(cls, options: Options) -> str | None:
        if options.extra_args or len(options.cmd or ()) > 1:
            return "extra_args, and flags in cmd, are for `opencode run`, and this needs ACP mode"
        if options.is_remote:
            return "its ACP mode is out of reach in a container or a sandbox"
        return None

    @classmethod
    def can_be_pooled(cls, options: Options) -> bool:
        return not options.mcp_servers  # All its sessions use one instance of each server.

    @classmethod
    def can_be_shared(cls, options: Options) -> bool:
        return options.is_read_only

    @classmethod
    def has_shell(cls, options: Options) -> bool:
        return not options.is_read_only

    def restart_key(self) -> object:
        return permissions.unattended_rules(self.turn), self.turn.schema

    def command(self) -> Command:
        turn, arguments = self.turn, self.arguments("acp")
        if plugin.is_needed(turn):
            rules = permissions.approving_rules(turn)
            env = permissions.variables(turn, rules, settings=plugin.settings(turn))
        else:
            env = permissions.variables(turn, permissions.unattended_rules(turn))
        self._server = Server(turn)
        return Command(arguments.ending_with(*self._server.flags), env | self._server.variables)

    @contextlib.asynccontextmanager
    async def process_context(self) -> AsyncIterator[None]:
        with contextlib.ExitStack() as ending:
            if self.turn.is_shared:
                _shared_servers[self.turn.scratch] = self._server
                ending.callback(_shared_servers.pop, self.turn.scratch)
            async with super().process_context():
                yield

    async def run_turn(self, connection: Connection) -> None:
        if connection.is_new:
            connection.memory["server"] = _shared_servers.get(self.turn.scratch, self._server)
        self._server = connection.memory["server"]
        answering = asyncio.create_task(self._answer_subagents())
        try:
            await super().run_turn(connection)
        finally:
            answering.cancel()
            await asyncio.wait([answering])
            if self._steering:
                await self._steering.settle()

    async def before_prompt(self, session: Session) -> None:
        if plugin.is_needed(self.turn) and plugin.LOADED not in self.connection.memory:
            raise SessionError(
                "it did not load the plugin that asks for permission; unset OPENCODE_PURE"
            )
        states = await self._server.ask("/mcp") if self.turn.mcp_servers else {}
        for server in self.turn.mcp_servers:
            if (state := dict_at(states, server.name)).get("status") != "connected":
                cause = str(state.get("error") or state.get("status") or "opencode gave no cause")
                cause = cause.replace(server.url, "its url") if server.url else cause
                raise SessionError(f"the MCP server {server.name!r} did not start: {cause}")
        if self.turn.images and session.model and await self._is_blind(session.model.current):
            advice = 'if it can see, add "image" to its modalities.input in opencode.json'
            words = f"opencode withholds images from {session.model.current}; {advice}"
            await self.connection.emit(Notice(words, "warning"))

    async def _is_blind(self, model: str | None) -> bool:
        provider, _, name = (model or "").partition("/")
        known = dicts_in((await self._server.setting("/config/providers")).get("providers"))
        found = next((each for each in known if each.get("id") == provider), None)
        return dict_at(found, "models", name, "capabilities", "input").get("image") is False

    async def steer(self, steer: Steer) -> None:
        if await self._has_begun():
            if self._steering is None:
                self._steering = Steering(self._server, self._transcript, self._session.id)
            await self._steering.add(steer, self._quirks.steers)

    async def interrupt(self) -> None:
        self._is_cancelled = True
        await self._has_begun()
        await super().interrupt()

    async def _has_begun(self) -> bool:
        """Until it has, it loses a cancellation, and a steer could come before the prompt."""
        while self._session.is_prompting and self._quirks.is_starting():
            await asyncio.sleep(_START_POLL_SECONDS)
        return self._session.is_prompting

    def translate(self, record: Record) -> Iterable[Event]:
        request = dict_at(record, "params")
        if record.get("method") == plugin.LOADED:
            self.connection.memory[plugin.LOADED] = True
        elif record.get("method") == plugin.STARTING:  # A provider may use a call's id again.
            self._approved.discard((request.get("sessionID"), request.get("callID")))
        elif (asked := plugin.call_in(request)) and self._session.is_prompting:
            is_own = request.get("sessionId") == self._session.id  # A subagent's are not shown.
            call = updated(self.parser.open_calls if is_own else {}, asked)
            jsonrpc.serve(
                self.connection,
                record,
                lambda: self._permit(call, request, lambda _: self._approve(request, asked)),
            )
            yield from self.parser.progress(call, is_asking=True) if is_own else ()
        else:
            yield from super().translate(record)

    async def _approve(self, request: Record, asked: Record) -> bool:
        key = request.get("sessionId"), asked["toolCallId"]
        paths = tuple(place["path"] for place in asked["locations"])
        call = PermissionRequest(
            asked["name"], dict(dict_at(asked, "rawInput")), asked["kind"], paths
        )
        # A server's tools work at every level.
        is_served = call.kind == "other"
        verdict = await (
            self.turn.is_approved(call) if is_served else is_permitted(self.turn, call)
        )
        if verdict:
            self._approved.add(key)
        return verdict

    async def is_allowed(self, call: Call) -> bool:
        return self._grants(self._session.id, call.id)

    def _grants(self, session: object, call: object) -> bool:
        """The answer to one of its own questions, such as about a path outside the directory."""
        return self.turn.allow == "yolo" or (session, call) in self._approved

    def denial_detail(self, call: Call) -> str:
        return str(call.input.get("filePath", ""))

    async def _answer_subagents(self) -> None:
        """Their questions are not passed on through ACP, and they would wait for ever."""
        while not self.options.is_read_only:  # It has none then.
            await asyncio.sleep(_POLL_SECONDS)
            if any(call.name == "task" for call in self.parser.open_calls.values()):
                for question in dicts_in(await self._server.ask("/permission")):
                    if (session := question.get("sessionID")) != self.report.session_id:
                        call = dict_at(question, "tool").get("callID")
                        reply = {"reply": "once" if self._grants(session, call) else "reject"}
                        await self._server.ask(f"/permission/{question.get('id')}/reply", reply)

    async def configure(self, session: Session) -> None:
        """Choose as `opencode run` would. Left alone, ACP mode has other defaults."""
        self._first_start.close()
        config = await self._server.setting("/config")
        name = config.get("default_agent") or "build"
        if session.mode and name in session.mode.offered:  # A loaded session has its last one.
            await session.choose(session.mode, name)
        agent = dict_at(config, "agent", name)
        model = equipment.model(self.turn) or agent.get("model")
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
        recent = dicts_in(read_object(state / "opencode/model.json").get("recent"))
        best = dict_at(await self._server.setting("/config/providers"), "default")
        configured = dict_at(config, "provider") or best
        names = [f"{model.get('providerID')}/{model.get('modelID')}" for model in recent]
        names += [f"{provider}/{best[provider]}" for provider in best if provider in configured]
        offered = session.model.offered if session.model else []
        return next((name for name in names if name in offered), None)
