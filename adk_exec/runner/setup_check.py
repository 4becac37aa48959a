"""What is installed, and whether it seems to be logged in."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
from pathlib import Path

from ..backends import backend_names, get_backend
from ..config import installed_program
from ..frozen import frozen
from ..process import Capture, Child, Command

_VERSION_SECONDS = 30
_VERSION = r"\d+\.\d+(?:[\w.+-]*\w)?"
_TOOLS = {
    "tmux": ("-V", "your system's package manager; --tmux needs it"),
    "docker": ("--version", "Docker or podman; --docker needs one of them"),
    "podman": ("--version", "Docker or podman; --docker needs one of them"),
}


@frozen
class Setup:
    """What was found of one CLI or tool."""

    name: str
    path: str | None
    version: str | None
    credentials: tuple[str, ...]
    """The variables that are set and the files that exist. Their contents are never read."""
    install: str


async def check_setup(*backends: str) -> list[Setup]:
    """For these backends or, with none, for all of them and for the tools that we can use."""
    names = backends or [n for n in backend_names() if get_backend(n).installation.program]
    tools = map(_tool, () if backends else _TOOLS)
    return list(await asyncio.gather(*map(_backend, names), *tools))


async def _backend(name: str) -> Setup:
    backend = get_backend(name)
    installation, path = backend.installation, installed_program(backend)
    credentials = (
        *(variable for variable in installation.credential_variables if os.environ.get(variable)),
        *(f"~/{file}" for file in installation.credential_files if (Path.home() / file).exists()),
    )
    version = await _version(str(path), "--version") if path else None
    return Setup(
        name, str(path) if path else None, version, credentials, installation.install_command
    )


async def _tool(name: str) -> Setup:
    path, (flag, how) = shutil.which(name), _TOOLS[name]
    return Setup(name, path, path and await _version(path, flag), (), how)


async def _version(*argv: str) -> str | None:
    out, err = Capture(), Capture()
    try:
        async with (
            asyncio.timeout(_VERSION_SECONDS),
            Child.start(Command(argv), Path.cwd(), os.environ, out, err) as child,
        ):
            child.stdin.end()
            await child.drain()
    except OSError:
        return None
    found = re.search(_VERSION, f"{out.text()}\n{err.text()}")
    return found[0] if found and child.status == 0 else None
