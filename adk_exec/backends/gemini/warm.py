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
from ...protocols.connection import Connection
from ...protocols.json_lines import Record
from ..acp.permissions import is_lent
from ..acp.warm import AcpBackend
from ..approvals import is_inside, is_permitted
from . import images, permissions, policy, servers, settings
from .equipment import EquippedGemini
from .quirks import GeminiQuirks, set_trust

_MENTION = re.compile(r"(?<!\S)@([^\s,;!?()\[\]{}]*[^\s,;!?()\[\]{}.])")
_DROPPED = "dropped prompt"
_INTERRUPTED = "\n\n[The user interrupted you before you had replied to that, and now says:]\n\n"


class WarmGemini(EquippedGemini, AcpBackend):
    quirks_type = GeminiQuirks
    shows_thoughts = False  # Its headless mode has none.
    most_conversations = 50  # It cannot close a session, and each holds 5 MB.
    start_seconds = 60
    serial_methods = ("session/new",)  # Several at once take ten times as long.
    _sent: list[Record]

    @classmethod
    def warm_obstacle(cls, options: Options) -> str | None:
        """What ACP mode would not do, though the headless one does."""
        if options.extra_args or len(options.cmd or ()) > 1:
            return "it has arguments of its own, in extra_args or cmd"
        if options.is_remote:
            return "it runs in a container or a sandbox"
        env = options.environment()
        # It does not work out a way to log in from the variables, and then cannot load a session.
        is_needed = (
            options.on_permission or options.allowed_commands or images.are_attached(options)
        )
        can_be_told = options.base_url or (is_needed and settings.implied_login(env))
        if not (can_be_told or settings.names_a_login(env)):
            return "neither its settings nor the environment name a way to log in"
        run_dir = _settings_directory(options)
        repository = permissions.repository_settings(run_dir, settings.own_folder(env).parent)
        if repository and options.allow == "read-only":  # It would have to ignore GEMINI.md too.
            return f"it would obey {repository}"
        if settings.has_hooks(env, run_dir):  # A hook may be a safeguard.
            return "its settings have hooks, which it does not run in the mode that can ask"
        return None

    @classmethod
    def can_be_pooled(cls, options: Options) -> bool:
        """Each session starts its own MCP servers, and they last as long as the process."""
        if options.allow == "none":
            return True
        env, run_dir = options.environment(), _settings_directory(options)
        return not (options.tools or options.mcp_servers or settings.has_servers(env, run_dir))

    @classmethod
    def can_be_shared(cls, options: Options) -> bool:
        return True

    @classmethod
    def has_shell(cls, options: Options) -> bool:
        may_be_granted = options.on_permission or options.allowed_commands
        return not options.is_read_only and bool(options.allow == "yolo" or may_be_granted)

    def restart_key(self) -> object:
        return None if self.turn.allow == "none" else self.turn.attachments_dir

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
        if turn.allow == "none":
            return False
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

    async def run_turn(self, connection: Connection) -> None:
        await super().run_turn(connection)
        quirks = self.parser.quirks
        if not (self._is_cancelled and self._has_prompted and isinstance(quirks, GeminiQuirks)):
            return
        if quirks.has_dropped_the_prompt:  # The next turn brings it back.
            connection.memory[_DROPPED] = self._sent
        for steer in self.turn.steers:
            steer.is_delivered |= not quirks.has_dropped_the_prompt

    def blocks(self) -> list[Record]:
        self._sent = [*super().blocks(), *self._mentioned_files()]
        if dropped := self.connection.memory.pop(_DROPPED, None):
            # Steers that were in it are in this prompt too.
            texts = [steer.text for steer in self.turn.steers]
            earlier = [_without(texts, block) for block in dropped]
            self._sent[:0] = [*earlier, {"type": "text", "text": _INTERRUPTED}]
        return self._sent

    def _mentioned_files(self) -> list[Record]:
        blocks: list[Record] = []
        if self.turn.is_verbatim or self.turn.allow == "none":
            return blocks
        # In this mode it attaches a file only if that comes as a link.
        for name in dict.fromkeys(_MENTION.findall(self.turn.prompt)):
            if is_inside(path := self.turn.run_dir / name, self.turn.run_dir, strict=True):
                blocks.append({"type": "resource_link", "uri": f"file://{path}", "name": path.name})
        return blocks


def _settings_directory(options: Options) -> Path:
    """Under none no repository's settings count, which leaves those in the home."""
    if options.allow == "none":
        return settings.own_folder(options.environment()).parent
    return Path(options.run_dir or ".").expanduser()


def _without(texts: list[str], block: Record) -> Record:
    for text in texts if block["type"] == "text" else ():
        block = block | {"text": block["text"].removesuffix(text)}
    return block
