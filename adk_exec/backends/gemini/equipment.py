"""What the one-shot command and the kept process share in equipping gemini."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ...errors import ConfigError
from ...process import Command
from ...protocols.json_lines import Record, dict_at
from ..arguments import Arguments
from ..base import Backend
from . import endpoint, outcome, permissions, servers, settings
from .description import GeminiDescription

if TYPE_CHECKING:
    from .home import PrivateHome


class EquippedGemini(GeminiDescription, Backend):
    _home: PrivateHome | None = None

    def equipped(self, arguments: Arguments, env: dict[str, str], added: Record) -> Command:
        """`added` has the settings that this mode needs on top of the user's."""
        turn = self.turn
        permissions.permit(arguments, turn)
        servers.check(arguments, turn)
        outcome.record_responses(arguments, turn)
        model = arguments.value(self.options.model, "--model", "-m")
        command = Command(arguments.ending_with(), permissions.distrust(turn) | env)
        if not (added or turn.endpoint or self.options.append_system_prompt):
            return command
        if arguments.given("--sandbox", "-s") is not None or settings.has_sandbox(
            turn.env, turn.run_dir
        ):
            raise ConfigError(
                "gemini's own sandbox cannot be given tools, mcp_servers, append_system_prompt "
                "or base_url; turn it off"
            )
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

        self._home = PrivateHome(turn, own)
        return self._home.wrap(command)

    @contextlib.asynccontextmanager
    async def process_context(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if self._home:
                self._home.keep_changes()


def _merged(own: Record, added: Record) -> Record:
    """One level deep, so that a server of ours takes nothing over from one of the same name."""
    return own | {key: dict_at(own, key) | value for key, value in added.items()}
