"""A model on loopback that answers the real agent CLIs from a script."""

from __future__ import annotations

import itertools
import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

from . import homes, strict_schema, wires
from .server import LoopbackServer, Request, Response, error_response
from .wires import Json, Wire

Script = Callable[[Json], Json]

_SHUTDOWN_POLL_SECONDS = 0.02
_CONTENT_KEYS = ("text", "structured", "shell", "read", "write", "tool")


class ScriptedModel:
    """Serves from a background thread until it is closed, and keeps every request.

    The script maps a request to a reply; without one, every reply is the text ``OK``.

    A request has ``user_text``, ``tool_results`` (since the last prompt), ``tools``, ``schema``,
    ``model``, ``path``, ``headers`` (lower-case names) and ``raw`` (the body).

    A reply is one of ``{"text": str}``, ``{"structured": value}``, ``{"shell": command}``,
    ``{"read": path}``, ``{"write": path, "content": str}``, ``{"tool": name, "args": dict}`` or
    ``{"status": int, "message": str}`` with optional ``"error"`` fields and ``"headers"``.
    ``{"context_full": True}`` is the provider's refusal of a request that is too long.

    A reply may add ``"reasoning"`` text, a ``"delay"`` in seconds, the ``"input_tokens"`` to
    report, and an ``"ending"``: ``"token_limit"``, ``"content_filter"`` or ``"broken_stream"``.
    ``"text"`` may be a list of blocks, and may come with a tool call.

    An answer reports 100 input and 20 output tokens. Most CLIs retry a 429 or a 5xx, some for
    minutes. If the script raises, the CLI gets a 400, and ``close`` raises the error. For codex,
    ``read`` and ``write`` go to its shell.

    opencode and pi accept only the models in their config, which are ``mock/scripted``, the
    default, and ``mock/other``. As in OpenAI's strict mode, a schema from codex is refused unless
    its root is an object, and every object is closed and requires all its properties.
    """

    def __init__(self, script: Script | None = None) -> None:
        self.script: Script = script or (lambda request: {"text": "OK"})
        self.requests: list[Json] = []
        self._script_errors: list[Exception] = []
        self._closed = threading.Event()
        self._server = LoopbackServer(self._respond)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(
            target=self._server.serve_forever, args=(_SHUTDOWN_POLL_SECONDS,), daemon=True
        ).start()

    def reply(self, *replies: Json) -> None:
        """Give these replies in order, and then repeat the last."""
        if not replies:
            raise ValueError("reply() needs at least one reply, such as {'text': 'Hello'}")
        remaining = itertools.chain(replies, itertools.repeat(replies[-1]))
        self.script = lambda request: next(remaining)

    def environment(self, home: str | os.PathLike[str], path: str) -> dict[str, str]:
        """Write every CLI's config under ``home``, and return a complete environment for them.

        ``path`` becomes ``PATH``. Existing config files are overwritten: use a throwaway ``home``.
        """
        return homes.environment(Path(home).absolute(), self.url, path)

    def close(self) -> None:
        """Stop serving, cut delays short, and raise the first error that the script caused."""
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        errors, self._script_errors = self._script_errors, []
        if errors:
            raise errors[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _respond(self, http: Request) -> Response:
        try:
            body = json.loads(http.body)
        except ValueError:
            return error_response({"status": 400, "message": "The body is not JSON."})
        routed = wires.route(http.path, body)
        if routed is None:
            return error_response({"status": 404, "message": f"No such API: {http.path}"})
        wire, body = routed
        request = wire.parse(body) | {"path": http.path, "headers": http.headers, "raw": http.body}
        self.requests.append(request)
        if refusal := strict_schema.refusal(body):
            return error_response(refusal)
        try:
            return self._render(self.script(request), wire, body)
        except Exception as error:
            self._script_errors.append(error)
            # Not 500, which the CLIs retry for minutes.
            return error_response({"status": 400, "message": f"The script failed: {error!r}"})

    def _render(self, reply: Json, wire: Wire, body: Json) -> Response:
        self._closed.wait(reply.get("delay", 0))
        if reply.get("context_full"):
            return error_response(wire.CONTEXT_FULL)
        if reply.get("status", 200) != 200:
            return error_response(reply)
        if not reply.keys() & _CONTENT_KEYS:
            raise KeyError(f"a reply needs one of {', '.join(_CONTENT_KEYS)}")
        if "ending" in reply and reply["ending"] not in wires.ENDINGS:
            raise ValueError(f"a reply's ending is one of {', '.join(wires.ENDINGS)}")
        content_type, payload = wire.render(reply, body)
        return Response(200, {"Content-Type": content_type} | reply.get("headers", {}), payload)
