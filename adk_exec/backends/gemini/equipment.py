"""What the one-shot command and the kept process share in equipping gemini."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import ConfigError
from ...process import Command
from ...protocols.json_lines import Record, dict_at
from ...settings import state_directory
from ..arguments import Arguments
from ..base import Backend
from ..turn import Turn
from . import endpoint, permissions, recording, servers, settings
from .description import GeminiDescription

if TYPE_CHECKING:
    from .home import PrivateHome


class EquippedGemini(GeminiDescription, Backend):
    _home: PrivateHome | None = None

    @functools.cached_property
    def _project(self) -> Path:
        """The folder whose settings it reads."""
        if self.turn.allow != "none":
            return self.turn.run_dir
        from . import no_tools

        return no_tools.folder(self.turn)

    @property
    def working_directory(self) -> Path:
        return self.turn.run_dir if self.options.is_remote else self._project

    def equipped(self, arguments: Arguments, env: dict[str, str], added: Record) -> Command:
        """`added` has the settings that this mode needs on top of the user's."""
        turn = self.turn
        if turn.allow != "none":
            permissions.permit(arguments, turn)
            servers.check(arguments, turn)
            return self._configured(arguments, turn, env, added)
        from . import no_tools

        no_tools.withhold_all(arguments, turn)
        moved = replace(turn, run_dir=self._project)
        if turn.has_short_prompt:  # That holds the text already.
            moved = replace(moved, options=replace(turn.options, append_system_prompt=None))
        return no_tools.wrap(self._configured(arguments, moved, env, added), turn, self._project)

    def _configured(
        self, arguments: Arguments, turn: Turn, env: dict[str, str], added: Record
    ) -> Command:
        recording.request(arguments, turn)
        model = arguments.value(self.options.model, "--model", "-m")
        env = _for_a_faster_start(turn) | permissions.distrust(turn) | env
        command = Command(arguments.ending_with(), env)
        needs_a_home = added or turn.endpoint or turn.options.append_system_prompt
        if (needs_a_home or turn.allow == "none") and (
            arguments.given("--sandbox", "-s") is not None
            or settings.has_sandbox(turn.env, turn.run_dir)
        ):
            raise ConfigError(
                "gemini's own sandbox cannot be given tools, mcp_servers, append_system_prompt, "
                "base_url or allow none; turn it off"
            )
        if not needs_a_home:
            return command
        # What a container has is a copy of this file, which its agent may have replaced by a link.
        host = self.options.environment() if self.options.is_remote else turn.env
        own = _merged(settings.parsed(settings.own_folder(host) / "settings.json"), added)
        if turn.endpoint:
            endpoint.check(turn, model)
            own = endpoint.applied(own, turn, model)
            command = replace(
                command, env={**command.env, **endpoint.variables(turn, turn.endpoint)}
            )
        from .home import PrivateHome  # A plain run's start-up is a benchmark target.

        self._home = PrivateHome(replace(turn, run_dir=self.turn.run_dir), own)
        return self._home.wrap(command)

    @contextlib.asynccontextmanager
    async def process_context(self) -> AsyncIterator[None]:
        if self.working_directory != self.turn.run_dir:
            from . import no_tools

            no_tools.set_up(self.turn, self._project)
        try:
            yield
        finally:
            if self._home:
                self._home.keep_changes()


def _for_a_faster_start(turn: Turn) -> dict[str, str]:
    # It would load twice, to raise its heap limit. Its commands get this variable either way.
    ours = {"GEMINI_CLI_NO_RELAUNCH": "true"}
    # The cache would change the node programs that a shell runs.
    if turn.options.is_read_only and not turn.options.is_remote:
        with contextlib.suppress(ConfigError):
            ours["NODE_COMPILE_CACHE"] = str(state_directory("gemini", "node-cache"))
    return {name: value for name, value in ours.items() if name not in turn.env}


def _merged(own: Record, added: Record) -> Record:
    """One level deep, so that a server of ours takes nothing over from one of the same name."""
    return own | {key: dict_at(own, key) | value for key, value in added.items()}
