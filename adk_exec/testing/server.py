"""The HTTP side of the scripted model."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

from .wires import Json


class Request(NamedTuple):
    path: str
    headers: dict[str, str]
    body: str


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


def error_response(reply: Json) -> Response:
    """Encode a ``{"status", "message"}`` reply in a shape that every CLI understands."""
    error = {"code": reply["status"], "message": reply["message"]} | reply.get("error", {})
    headers = {"Content-Type": "application/json"} | reply.get("headers", {})
    return Response(reply["status"], headers, json.dumps({"error": error}).encode())


class LoopbackServer(ThreadingTCPServer):
    """Answers each POST on a free loopback port, in a thread of its own."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, respond: Callable[[Request], Response]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Tests stop CLIs in the middle of a request on purpose.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: LoopbackServer

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:  # The client hung up.
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.respond(Request(self.path, headers, body.decode(errors="replace")))
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep stderr quiet."""
