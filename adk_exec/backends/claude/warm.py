"""Turns on a kept claude, which is the one-shot command with its input left open."""

from __future__ import annotations

from ...options import Options
from ..arguments import Arguments
from .oneshot import BUDGET_FLAG, Claude, speaks_records


class WarmClaude(Claude):
    @classmethod
    def can_stay_warm(cls, options: Options) -> bool:
        arguments = Arguments(options.cmd or (), options.extra_args or ())
        # Its own cost limit counts over the process's life, and not for each turn.
        has_limit = options.max_cost is not None or arguments.given(BUDGET_FLAG) is not None
        return speaks_records(arguments) and not has_limit

    def restart_key(self) -> object:
        return self.turn.schema, self.turn.attachments_dir, self.turn.tool_server
