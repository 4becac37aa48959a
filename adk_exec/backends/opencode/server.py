"""The HTTP server inside `opencode acp`, for what ACP cannot do. It wants a password."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import http.client
import json
import socket
from typing import Any
from urllib.parse import urlencode

from ...protocols.json_lines import Record, dict_at
from ..turn import Turn
from . import permissions

_HOST = "127.0.0.1"


class Server:
    def __init__(self, turn: Turn) -> None:
        with socket.create_server((_HOST, 0)) as probe:  # It does not tell which port it chose.
            self._port = probe.getsockname()[1]
        self.flags = ["--hostname", _HOST, "--port", str(self._port)]
        self.variables = permissions.acp_variables(turn)
        self._query = urlencode({"directory": bytes(turn.run_dir)})
        self._settings: dict[str, Any] = {}

    async def setting(self, path: str) -> Record:
        """What it reads once, as it starts."""
        if not self._settings.get(path):
            self._settings[path] = await self.ask(path)
        return dict_at(self._settings[path])

    async def ask(self, path: str, body: Record | None = None) -> Any:
        """None for any failure."""
        return await asyncio.to_thread(self._ask, "POST" if body else "GET", path, body)

    async def delete(self, path: str) -> None:
        await asyncio.to_thread(self._ask, "DELETE", path, None)

    def _ask(self, method: str, path: str, body: Record | None) -> Any:
        account = (self.variables[f"OPENCODE_SERVER_{name}"] for name in ("USERNAME", "PASSWORD"))
        login = base64.b64encode(":".join(account).encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        text = json.dumps(body) if body else None
        with (
            contextlib.suppress(OSError, ValueError, http.client.HTTPException),
            contextlib.closing(http.client.HTTPConnection(_HOST, self._port, 30)) as connection,
        ):
            connection.request(method, f"{path}?{self._query}", text, headers)
            response = connection.getresponse()
            return json.load(response) if response.status == http.client.OK else None
        return None
