"""gemini on a kept process, which takes its ACP mode."""

from __future__ import annotations

import re
from pathlib import Path

from ...options import Options
from ...process import Command
from ...protocols.json_lines import Record
from ..acp.warm import AcpBackend
from ..approvals import is_inside
from . import outcome, permissions, settings
from .description import GeminiDescription
from .quirks import GeminiQuirks, set_trust

_MENTION = re.compile(r"(?<!\S)@([^\s,;!?()\[\]{}]*[^\s,;!?()\[\]{}.])")


class WarmGemini(GeminiDescription, AcpBackend):
    quirks_type = GeminiQuirks
    shows_thoughts = False  # Its headless mode has none.

    @classmethod
    def can_stay_warm(cls, options: Options) -> bool:
        """Whether ACP mode would do all that the headless one does."""
        if options.extra_args or len(options.cmd or ()) > 1 or options.is_remote:
            return False
        env = options.environment()
        # It does not work out a way to log in from the variables, and then cannot load a session.
        if not settings.names_a_login(env):
            return False
        run_dir = Path(options.run_dir or ".").expanduser()
        repository = permissions.repository_settings(run_dir, settings.own_folder(env).parent)
        if repository and options.allow == "read-only":  # It would have to ignore GEMINI.md too.
            return False
        # It runs no hooks round a tool call or a session, and a hook may be a safeguard.
        return not settings.has_hooks(env, run_dir)

    def restart_key(self) -> object:
        return self.turn.attachments_dir

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.switch("--acp")
        set_trust(arguments, self.turn, is_wanted=True)
        permissions.permit(arguments, self.turn)
        outcome.record_responses(arguments, self.turn)
        arguments.value(self.options.model, "--model", "-m")
        return Command(arguments.ending_with(), permissions.distrust(self.turn))

    def blocks(self) -> list[Record]:
        blocks = super().blocks()
        if self.turn.is_verbatim:
            return blocks
        # In this mode it attaches a file only if that comes as a link.
        for name in dict.fromkeys(_MENTION.findall(self.turn.prompt)):
            if is_inside(path := self.turn.run_dir / name, self.turn.run_dir, strict=True):
                blocks.append({"type": "resource_link", "uri": f"file://{path}", "name": path.name})
        return blocks
