"""gemini on a kept process, which takes its ACP mode."""

from __future__ import annotations

import re
from pathlib import Path

from ... import settings
from ...files import read_regular
from ...options import Options
from ...process import Command
from ..acp.conversation import Conversation
from ..acp.gemini import GeminiManners, trusting
from ..base import Record
from ..turn import Turn
from . import confinement
from .cli import Gemini
from .transcript import own_folder

_MENTION = re.compile(r"(?<!\S)@([^\s,;!?()\[\]{}]*[^\s,;!?()\[\]{}.])")
_HOOKS = re.compile(rb'"hooks"(?!\s*:\s*\{\s*\})')
_SYSTEM_FOLDERS = ("/etc/gemini-cli", "/Library/Application Support/GeminiCli")


def can_serve(options: Options) -> bool:
    """Whether ACP mode would do all that the headless one does."""
    if options.extra_args or len(options.cmd or ()) > 1 or options.docker or options.modal:
        return False
    env = {**settings.environment(), **(options.env or {})}
    own = own_folder(env)
    # It does not work out a way to log in from the variables, and then cannot load a session.
    if b'"selectedType"' not in _content(own / "settings.json"):
        return False
    run_dir = Path(options.run_dir or ".").expanduser()
    repository = confinement.repository_settings(run_dir, own.parent)
    if repository and options.allow == "read-only":  # It would have to ignore GEMINI.md as well.
        return False
    # It runs no hooks round a tool call or a session, and a hook may be a safeguard.
    files = [Path(folder, "settings.json") for folder in (own, *_SYSTEM_FOLDERS)]
    files += map(Path, filter(None, [repository, env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH")]))
    files += own.glob("extensions/*/hooks/hooks.json")
    return not any(_HOOKS.search(_content(path)) for path in files)


def _content(path: Path) -> bytes:
    try:
        return read_regular(path)
    except OSError:
        return b""


class WarmGemini(Conversation):
    name, installation, capabilities = Gemini.name, Gemini.installation, Gemini.capabilities
    shows_thoughts = False  # Its headless mode has none.

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.manners = GeminiManners(turn)

    def fixed_at_start(self) -> object:
        return self.turn.readable

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.switch("--acp")
        trusting(arguments, self.turn, is_wanted=True)
        confinement.permit(arguments, self.turn)
        arguments.value(self.options.model, "--model", "-m")
        return Command(arguments.ending_with(), confinement.distrust(self.turn))

    def blocks(self) -> list[Record]:
        blocks = super().blocks()
        if self.turn.is_verbatim:
            return blocks
        # In this mode it attaches a file only if that comes as a link.
        names = dict.fromkeys(_MENTION.findall(self.turn.prompt))
        paths = [self.turn.run_dir / name for name in names]
        links = (path for path in paths if _is_within(path, self.turn.run_dir))
        return blocks + [
            {"type": "resource_link", "uri": f"file://{path}", "name": path.name} for path in links
        ]


def _is_within(path: Path, folder: Path) -> bool:
    try:
        return path.resolve(strict=True).is_relative_to(folder.resolve())
    except (OSError, RuntimeError, ValueError):
        return False
