"""Running one of our ASGI apps on a port."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import socket
from collections.abc import Iterator

import uvicorn

from ..errors import ConfigError
from ..limits import MB
from .auth import AuthMiddleware, is_loopback
from .runner import log

_SECONDS_TO_FINISH = 10
# An ASGI app sees only whole messages, so AuthMiddleware cannot enforce this limit.
_WEBSOCKET_MESSAGE_BYTES = 16 * MB


async def serve(app: AuthMiddleware, *, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serve until cancelled, and then end every turn. Port 0 is any free one.

    The address is logged to `adk_exec.serving`. One that is not loopback needs a token.
    """
    with _listener(host, port, app.has_token) as listener:
        try:
            await app.runner.check_sessions()
        except ConfigError:
            await app.runner.close()
            raise
        config = uvicorn.Config(
            app,
            lifespan="on",
            log_config=None,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
            ws_max_size=_WEBSOCKET_MESSAGE_BYTES,
        )
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        log.info("Serving %s at %s", app.runner.app_name, _url(listener))
        try:
            await asyncio.shield(serving)
        finally:
            app.runner.stop()
            server.should_exit = True
            await serving


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's. On one, uvicorn would wait for turns that may take hours."""
        yield


def _listener(host: str, port: int, has_token: bool) -> socket.socket:
    if not 0 <= port <= 65535:
        raise ConfigError(f"the port must be from 0 to 65535, not {port}")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ConfigError(f"cannot listen on {host!r}: it is not a known address") from None
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not has_token and not is_loopback(str(address[0])):
        raise ConfigError(
            f"listening on {host} would let other machines run commands here, so it needs a "
            "token: set ADK_EXEC_SERVER_TOKEN or give --token-file (in Python, token=)"
        )
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(f"port {port} is in use; choose another, or 0 for any") from None
        cause = str(error.strerror).partition(" (")[0]
        raise ConfigError(f"cannot listen on {host} port {port}: {cause}") from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
