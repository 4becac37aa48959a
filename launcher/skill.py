"""`adk-exec skill`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from adk_exec import ConfigError
from adk_exec.backends import backend_names, get_backend

_NAME = "adk-exec-swarm"
_SOURCE = Path(__file__).with_name("SKILL.md")
_EXAMPLE = "\b\nExample:\n  adk-exec skill install\n  adk-exec skill install --dir .agents/skills"


@click.group(epilog=_EXAMPLE)
def skill() -> None:
    """The skill that teaches an agent to run others in tmux."""


@skill.command(epilog=_EXAMPLE)
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="Only for this agent.")
@click.option("--dir", "directory", metavar="DIR", help="Into this directory of skills instead.")
@click.option("--force", is_flag=True, help="Replace a copy that differs.")
def install(agents: tuple[str, ...], directory: str | None, force: bool) -> None:
    """Install it for codex and claude."""
    if agents and directory is not None:
        raise ConfigError("give --agent or --dir, not both")
    folders = _folders(agents) if directory is None else [Path(directory)]
    text, paths = _SOURCE.read_bytes(), [folder / _NAME / "SKILL.md" for folder in folders]
    try:
        changed = [str(path) for path in paths if path.exists() and path.read_bytes() != text]
        if changed and not force:
            raise ConfigError(
                f"a different copy is at {' and '.join(changed)}; --force replaces it"
            )
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
            click.echo(path)
    except OSError as error:
        raise ConfigError(f"cannot install at {error.filename}: {error.strerror}") from None


def _folders(agents: tuple[str, ...]) -> list[Path]:
    folders = []
    for name in agents or backend_names():
        if home := get_backend(name).skills_home:
            variable, usual = home
            folders.append(Path(os.environ.get(variable) or Path.home() / usual, "skills"))
        elif agents:
            raise ConfigError(f"we do not know where {name} keeps skills; give --dir")
    return folders
