"""What `claude-agent-acp`, the ACP adapter around claude, does beyond or against the protocol."""

from __future__ import annotations

from collections.abc import Sequence

from ...protocols.json_lines import Record, dict_at
from ..acp.quirks import AgentQuirks
from ..turn import Failure, Report, Turn
from .parser import ClaudeParser


class ClaudeQuirks(AgentQuirks):
    """Its updates keep the text of a withdrawn reply, so the outcome is from claude's records."""

    own_methods = ("_claude/", "_auth/")

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._records = ClaudeParser(turn, "claude")

    @classmethod
    def recognises(cls, programs: Sequence[str], argv: Sequence[str]) -> bool:
        return "claude-agent-acp" in programs

    def session_settings(self) -> Record:
        # Or `@path` would attach that file, and the model would be asked again after the turn.
        options: Record = {"verbatimPrompts": True, "promptSuggestions": False}
        if self.turn.options.is_read_only:
            # A mode yields to allow rules, and a repository's settings run commands unasked.
            options |= {"tools": ["Read", "Grep", "Glob"], "settingSources": ["user"]}
            options["strictMcpConfig"] = True
        return {"claudeCode": {"emitRawSDKMessages": True, "options": options}}

    def note(self, notification: Record) -> None:
        if record := dict_at(notification, "message"):
            self._records.events(record, self._records.translate)

    def finish(self, report: Report, told: Failure | None) -> None:
        recorded = self._records.report
        if named := recorded.failure:
            told = Failure(named.error, named.message, spoils_session=named.spoils_session)
        super().finish(report, told)
        if recorded.has_ended and not report.failure:
            report.message = recorded.message
