"""Putting a CLI's request for permission to the person at the terminal."""

from __future__ import annotations

import json
import os
import re
import termios

from ..errors import ConfigError
from ..files import lock
from ..host import PermissionRequest
from ..process.readiness import readable

_TERMINAL = "/dev/tty"
_CLEAR_LINE = "\r\x1b[K"


def is_available() -> bool:
    try:
        os.close(os.open(_TERMINAL, os.O_RDWR))
    except OSError:
        return False
    return True


def require() -> None:
    if not is_available():
        raise ConfigError(
            'on_permission is "ask", but there is no terminal to ask on; '
            "use allow and allowed_commands, or give a function"
        )


async def ask(agent: str, request: PermissionRequest) -> bool:
    """Not on stdin and stderr, which may hold the task and go to a log."""
    with open(_TERMINAL, "r+b", buffering=0) as terminal:  # noqa: PTH123
        await lock(terminal.fileno())  # Other runs may have questions too.
        termios.tcflush(terminal, termios.TCIFLUSH)  # What was typed earlier is no answer.
        question = f"{_CLEAR_LINE}{agent} asks to use {described(request)}\nAllow? [y/N] "
        terminal.write(question.encode(errors="replace"))
        await readable([terminal.fileno()])
        return terminal.read(4096).strip().lower() in (b"y", b"yes")


def described(request: PermissionRequest) -> str:
    """All of it, as a part that was cut could be the harmful one. Nothing in it is invisible."""
    lines = [f"{request.tool}:"]
    for key, value in request.input.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"  {key}: {text}".replace("\n", "\n    | "))
    return re.sub(r"[^\n\t -~]", _visible, "\n".join(lines))


def _visible(found: re.Match[str]) -> str:
    return found[0] if found[0].isprintable() else ascii(found[0])[1:-1]
