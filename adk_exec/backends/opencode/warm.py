"""opencode on a kept process, which takes its ACP mode."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import http.client
import json
import socket
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from ...options import Options
from ...process import Command
from ...protocols.acp.calls import Call
from ...protocols.acp.session import Session
from ...protocols.connection import Connection
from ...protocols.json_lines import Record, dict_at, dicts_in
from ..acp.warm import AcpBackend
from ..config_files import read_object
from ..turn import Turn
from . import permissions
from .oneshot import OpenCodeBase
from .quirks import OpenCodeQuirks

_HOST = "127.0.0.1"
_POLL_SECONDS = 0.25


class Server:
    """The HTTP server inside `opencode acp`, for what `opencode run` does and ACP cannot."""

    def __init__(self, turn: Turn) -> None:
        with socket.create_server((_HOST, 0)) as probe:  # It does not tell which port it chose.
            self._port = probe.getsockname()[1]
        self.flags = ["--hostname", _HOST, "--port", str(self._port)]
        self.variables = permissions.acp_variables(turn)
        self._query = urlencode({"directory": bytes(turn.run_dir)})

    async def ask(self, path: str, body: Record | None = None) -> Any:
        """None for any failure."""
        return await asyncio.to_thread(self._ask, path, body)

    def _ask(self, path: str, body: Record | None) -> Any:
        account = (self.variables[f"OPENCODE_SERVER_{name}"] for name in ("USERNAME", "PASSWORD"))
        login = base64.b64encode(":".join(account).encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        method, text = ("POST", json.dumps(body)) if body else ("GET", None)
        with (
            contextlib.suppress(OSError, ValueError, http.client.HTTPException),
            contextlib.closing(http.client.HTTPConnection(_HOST, self._port, 30)) as connection,
        ):
            connection.request(method, f"{path}?{self._query}", text, headers)
            response = connection.getresponse()
            return json.load(response) if response.status == http.client.OK else None
        return None


class WarmOpenCode(OpenCodeBase, AcpBackend):
    quirks_type = OpenCodeQuirks
    _server: Server

    @classmethod
    def can_stay_warm(cls, options: Options) -> bool:
        # The user's words are meant for `opencode run`, and a container's port is out of reach.
        return not (options.extra_args or len(options.cmd or ()) > 1 or options.is_remote)

    def restart_key(self) -> object:
        return permissions.unattended_rules(self.turn)

    def command(self) -> Command:
        self._server, arguments = Server(self.turn), self.arguments("acp")
        env = permissions.variables(self.turn, permissions.unattended_rules(self.turn))
        return Command(arguments.ending_with(*self._server.flags), env | self._server.variables)

    async def run_turn(self, connection: Connection) -> None:
        if connection.is_new:
            connection.memory["server"] = self._server
        self._server = connection.memory["server"]
        answering = asyncio.create_task(self._answer_subagents())
        try:
            await super().run_turn(connection)
        finally:
            answering.cancel()
            await asyncio.wait([answering])

    def denial_detail(self, call: Call) -> str:
        return str(call.input.get("filePath", ""))

    async def _answer_subagents(self) -> None:
        """Their questions are not passed on through ACP, and they would wait for ever."""
        reply = {"reply": "once" if self.turn.allow == "yolo" else "reject"}
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if any(call.name == "task" for call in self.parser.open_calls.values()):
                for question in dicts_in(await self._server.ask("/permission")):
                    if question.get("sessionID") != self.report.session_id:
                        await self._server.ask(f"/permission/{question.get('id')}/reply", reply)

    async def configure(self, session: Session) -> None:
        """Choose as `opencode run` would. Left alone, ACP mode has other defaults."""
        self._first_start.close()
        config = dict_at(await self._server.ask("/config"))
        name = config.get("default_agent") or "build"
        if session.mode and name in session.mode.offered:  # A loaded session has its last one.
            await session.choose(session.mode, name)
        agent = dict_at(config, "agent", name)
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
        recent = dicts_in(read_object(state / "opencode/model.json").get("recent"))
        best = dict_at(await self._server.ask("/config/providers"), "default")
        configured = dict_at(config, "provider") or best
        names = [f"{model.get('providerID')}/{model.get('modelID')}" for model in recent]
        names += [f"{provider}/{best[provider]}" for provider in best if provider in configured]
        offered = session.model.offered if session.model else []
        return next((name for name in names if name in offered), None)
