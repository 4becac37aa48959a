"""`allow="none"`. No setting keeps a repository's GEMINI.md out, so it runs in a folder of ours."""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
from dataclasses import replace
from pathlib import Path

from ...errors import ConfigError
from ...process import Command
from ...settings import state_directory
from ..arguments import Arguments
from ..turn import Turn
from . import permissions, policy
from .projects import project_folder
from .settings import own_folder, write_if_changed

_SETTINGS = {
    "context": {"includeDirectoryTree": False, "memoryBoundaryMarkers": []},
    "experimental": {"autoMemory": False, "enableAgents": False},
    "general": {"checkpointing": {"enabled": False}},
    "ide": {"enabled": False},
    "mcp": {"serverCommand": ""},
    "skills": {"enabled": False},
    "tools": {"core": [policy.TOPIC], "discoveryCommand": "", "useRipgrep": False},
}
# It also takes a flag in camel case, and several short ones as one word.
_GIVES_TOOLS = re.compile(
    r"--(yolo|approval-?mode|allowed-?tools|allowed-?mcp-?server-?names|extensions"
    r"|(admin-?)?policy|include-?directories|worktree|[yew])|-[a-z]*[yew][a-z]*",
    re.I,
)
_PATH_VARIABLES = ("GEMINI_CLI_HOME", "GOOGLE_APPLICATION_CREDENTIALS")
# It cannot write to the scratch folder there, and an earlier agent may have changed this one.
_REMOTE_SCRIPT = """\
new=$HOME/.adk-exec-no-tools; rm -rf "$new" && mkdir -p "$new/.gemini" &&
cp "$0/.gemini/settings.json" "$new/.gemini" && cd "$new" && exec "$@"
"""


def folder(turn: Turn) -> Path:
    """The same in every run from one directory, as gemini tells the model its name."""
    if turn.options.is_remote:
        return turn.scratch / "no-tools"
    digest = hashlib.sha256(bytes(turn.run_dir.resolve())).hexdigest()[:16]
    return state_directory("gemini").resolve() / f"no-tools-{digest}"


def withhold_all(arguments: Arguments, turn: Turn) -> None:
    for word in (*(turn.options.cmd or ())[1:], *(turn.options.extra_args or ())):
        if _GIVES_TOOLS.fullmatch(flag := word.partition("=")[0]):
            raise ConfigError(f"allow none gives gemini no tools, so {flag} cannot be used")
    if turn.images and not turn.is_warm:
        raise ConfigError(
            "under allow none gemini takes an image only in its ACP mode, which cannot be used "
            "here; use allow read-only"
        )
    arguments.add(
        "--approval-mode=default",
        "--extensions=none",
        "--allowed-mcp-server-names=adk-exec-no-server",
        f"--policy={policy.write_denial_of_all(turn)}",
    )


def wrap(command: Command, turn: Turn, ours: Path) -> Command:
    """The command as it must be to run in `ours`."""
    argv, env = [*command.argv], {**permissions.dotenv_login(turn), **command.env}
    # An editor names its open folders there, and gemini would read their instructions.
    env |= {"GEMINI_CLI_IDE_WORKSPACE_PATH": None, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    env["GEMINI_SYSTEM_MD"] = None
    if turn.has_short_prompt:
        write_if_changed(path := turn.scratch / "system.md", turn.system_prompt)
        env["GEMINI_SYSTEM_MD"] = str(path)
    if turn.options.is_remote:
        _write_settings(ours)
        return replace(command, argv=["sh", "-c", _REMOTE_SCRIPT, str(ours), *argv], env=env)
    if "/" in argv[0]:
        argv[0] = str(turn.run_dir / argv[0])
    paths = {
        name: str(turn.run_dir / turn.env[name]) for name in _PATH_VARIABLES if turn.env.get(name)
    }
    return replace(command, argv=argv, env=paths | env)


def set_up(turn: Turn, ours: Path) -> None:
    """gemini keeps sessions by folder, so ours links to those of the run directory."""
    home = turn.run_dir / own_folder(turn.env)
    try:
        _write_settings(ours)
        (chats := project_folder(home, turn.run_dir.resolve()) / "chats").mkdir(exist_ok=True)
        link = project_folder(home, ours) / "chats"
        if link.is_symlink() and not link.exists():
            link.unlink(missing_ok=True)
        with contextlib.suppress(FileExistsError):
            link.symlink_to(Path("..", chats.parent.name, chats.name))
    except OSError as error:
        raise ConfigError(f"gemini's folder for allow none cannot be set up: {error}") from None


def _write_settings(ours: Path) -> None:
    (ours / ".gemini").mkdir(parents=True, exist_ok=True)
    write_if_changed(ours / ".gemini/settings.json", json.dumps(_SETTINGS))
