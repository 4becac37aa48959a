"""gemini on a kept process, which takes its ACP mode."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ...errors import shorten
from ...host import PermissionRequest
from ...options import Options
from ...process import Command
from ...protocols.acp.calls import Call
from ...protocols.json_lines import Record
from ..acp.permissions import is_lent
from ..acp.warm import AcpBackend
from ..approvals import is_inside, is_permitted
from . import permissions, policy, servers, settings
from .equipment import EquippedGemini
from .quirks import GeminiQuirks, set_trust

_MENTION = re.compile(r"(?<!\S)@([^\s,;!?()\[\]{}]*[^\s,;!?()\[\]{}.])")


class WarmGemini(EquippedGemini, AcpBackend):
    quirks_type = GeminiQuirks
    shows_thoughts = False  # Its headless mode has none.

    @classmethod
    def warm_obstacle(cls, options: Options) -> str | None:
        """What ACP mode would not do, though the headless one does."""
        if options.extra_args or len(options.cmd or ()) > 1:
            return "it has arguments of its own, in extra_args or cmd"
        if options.is_remote:
            return "it runs in a container or a sandbox"
        env = options.environment()
        # It does not work out a way to log in from the variables, and then cannot load a session.
        can_be_told = options.base_url or (
            cls.needing_warm(options) and settings.implied_login(env)
        )
        if not (can_be_told or settings.names_a_login(env)):
            return "neither its settings nor the environment name a way to log in"
        run_dir = Path(options.run_dir or ".").expanduser()
        repository = permissions.repository_settings(run_dir, settings.own_folder(env).parent)
        if repository and options.allow == "read-only":  # It would have to ignore GEMINI.md too.
            return f"it would obey {repository}"
        if settings.has_hooks(env, run_dir):  # A hook may be a safeguard.
            return "its settings have hooks, which it does not run in the mode that can ask"
        return None

    def restart_key(self) -> object:
        return self.turn.attachments_dir

    def command(self) -> Command:
        arguments = self.arguments()
        arguments.switch("--acp")
        set_trust(arguments, self.turn, is_wanted=True)
        env, added = self.turn.env, {}
        if not settings.names_a_login(env) and (login := settings.implied_login(env)):
            added = {"security": {"auth": {"selectedType": login}}}
        return self.equipped(arguments, servers.StartLog(self.turn).env, added)

    async def is_allowed(self, call: Call) -> bool:
        turn = self.turn
        if turn.tool_server and is_lent(call):
            return True
        if call.kind != "execute" and not self.options.on_permission:
            return await super().is_allowed(call)
        if call.kind == "fetch":  # It asks only because of the mode that edits need.
            return turn.allow != "read-only"
        paths = sorted({os.path.normpath(turn.run_dir / path) for path in call.paths})
        request = PermissionRequest(call.name, dict(call.input), call.kind, tuple(paths))
        return await is_permitted(turn, request)

    def denial_detail(self, call: Call) -> str:
        return shorten(call.title, 200) if policy.asked_tools(self.turn) else ""

    def blocks(self) -> list[Record]:
        blocks = super().blocks()
        if self.turn.is_verbatim:
            return blocks
        # In this mode it attaches a file only if that comes as a link.
        for name in dict.fromkeys(_MENTION.findall(self.turn.prompt)):
            if is_inside(path := self.turn.run_dir / name, self.turn.run_dir, strict=True):
                blocks.append({"type": "resource_link", "uri": f"file://{path}", "name": path.name})
        if not any(block["type"] == "resource_link" for block in blocks):
            return blocks
        # Beside a link it drops an image, unless that comes as a resource.
        embedded = [
            {"uri": image.path.as_uri(), "mimeType": image.media_type, "blob": image.base64()}
            for image in self.turn.images
        ]
        others = [block for block in blocks if block["type"] != "image"]
        return others + [{"type": "resource", "resource": resource} for resource in embedded]
