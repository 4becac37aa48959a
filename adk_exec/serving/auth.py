"""Who may reach a server that runs commands.

With no token, a request whose `Host` is not a loopback name is refused. Requests that a browser
makes for another site are always refused, links included, so the address must be typed or pasted.
Agents do not inherit `ADK_EXEC_SERVER_TOKEN`. An ExecAgent's `env` is in no graph, card or session.

An HTTP body over 64 MB gets 413. It is not read at all if its length is declared, and otherwise not
past the limit. An MCP request over 64 MB is skipped and answered with an error. A websocket message
over 16 MB closes its connection, but another ASGI server sets that limit itself.
"""

from __future__ import annotations

import base64
import hashlib
import hmac
import ipaddress
import re
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import ConfigError
from ..limits import DOCUMENT_BYTES, MB
from .runner import ServedRunner

_TOKEN = re.compile(r"[!-~]{16,}")
_TOO_LARGE = 413, f"the request is larger than the limit of {DOCUMENT_BYTES // MB} MB"
_HOST = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d+)?")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class AuthMiddleware:
    """An ASGI app that admits holders of the token or, with no token, this machine alone.

    Either way it refuses what a browser sends on behalf of another site, and a body that is over
    the size limit.
    """

    def __init__(self, app: ASGIApp, runner: ServedRunner, token: str | None) -> None:
        if token is not None and not _TOKEN.fullmatch(token):
            raise ConfigError(
                "the token must be 16 or more ASCII characters with no spaces; "
                "`openssl rand -hex 32` makes one"
            )
        self.runner = runner
        self._app = app
        self._digest = None if token is None else _digest(token.encode())

    @property
    def has_token(self) -> bool:
        """Whether clients must send a token."""
        return self._digest is not None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if refusal := self._refusal(scope):
            return await refuse(scope, receive, send, *refusal)
        if scope["type"] == "http":
            if (limited := await _size_limited(Headers(scope=scope), receive)) is None:
                return await refuse(scope, receive, send, *_TOO_LARGE)
            receive = limited
        if self.has_token:
            # Origin is checked by now, and ADK's own check would refuse a proxy's public name.
            scope = {**scope, "headers": [h for h in scope["headers"] if h[0] != b"origin"]}

        async def send_with_frame_options(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Frame-Options"] = "SAMEORIGIN"
            await send(message)

        return await self._app(scope, receive, send_with_frame_options)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        if _is_for_another_site(headers):
            return 403, "requests from other sites are refused; type the address in yourself"
        if self._digest is not None:
            is_right = hmac.compare_digest(_digest(_offered_token(headers)), self._digest)
            return None if is_right else (401, "send the token as `Authorization: Bearer TOKEN`")
        # Against DNS rebinding: a page whose name points at 127.0.0.1 sends that name as Host.
        host = _HOST.fullmatch(headers.get("host", ""))
        peer = (scope.get("client") or ["localhost"])[0]  # A Unix socket has none.
        if not (host and is_loopback(host[1] or host[2]) and is_loopback(peer)):
            return 403, "this server has no token, so it answers only on localhost"
        return None


Gate = AuthMiddleware


async def refuse(scope: Scope, receive: Receive, send: Send, status: int, reason: str) -> None:
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close", "code": 1008, "reason": reason})
    response = JSONResponse({"detail": reason}, status)
    if status == 401:
        # Basic makes a browser ask for the token. Unlike a link it stays out of the history,
        # and unlike a cookie it is not sent to the host's other ports.
        for scheme in ("Bearer", "Basic"):
            response.headers.append("WWW-Authenticate", f'{scheme} realm="adk-exec"')
    return await response(scope, receive, send)


async def _size_limited(headers: Headers, receive: Receive) -> Receive | None:
    """A `receive` for a body within the limit. A longer one is not read past the limit."""
    declared = headers.get("content-length", "")
    if declared.isdecimal() and "transfer-encoding" not in headers:
        return receive if float(declared) <= DOCUMENT_BYTES else None  # int() limits its digits.
    # Read here, since the app would turn a refusal in mid-body into an error of its own. It is
    # one buffer because a message for each tiny chunk would take far more room than the body.
    body, message = bytearray(), dict[str, Any](type="http.request", more_body=True)
    while message.get("more_body"):
        message = dict(await receive())
        body += message.get("body", b"")
        if len(body) > DOCUMENT_BYTES:
            return None
    unread = [message | {"body": bytes(body)}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _is_for_another_site(headers: Headers) -> bool:
    # Links, frames and images carry no Origin. Another port of this host is "same-site".
    if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        return True
    own = [f"{scheme}://{headers.get('host', '')}".lower() for scheme in ("http", "https")]
    return any(origin.lower() not in own for origin in headers.getlist("origin"))


def _offered_token(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(value).partition(b":")[2]
        except ValueError:
            return b""
    return value.strip().encode() if scheme.lower() == "bearer" else b""


def _digest(token: bytes) -> bytes:
    """Comparing digests keeps the token's length out of the timing too."""
    return hashlib.sha256(token).digest()
