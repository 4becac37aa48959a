"""What `codex-acp`, the ACP adapter around codex, does beyond or against the protocol."""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import ConfigError
from ...process import Command
from ...protocols.acp.session import Choice
from ...protocols.jsonrpc import RpcError
from ...usage import Charge, Tokens
from ..acp.quirks import AgentQuirks
from ..turn import Failure, Report, Turn
from . import errors, settings
from .permissions import SANDBOXES
from .rules import allowing_file
from .transcript import Transcript

_WRAPPER = "Internal error ("


class CodexQuirks(AgentQuirks):
    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._transcript = Transcript(
            settings.codex_home(turn.env), turn.scratch / "codex-acp.json"
        )
        self._session, self._before = "", Tokens()

    @classmethod
    def recognises(cls, programs: Sequence[str], argv: Sequence[str]) -> bool:
        return "codex-acp" in programs

    def restricted(self, argv: list[str]) -> Command:
        """Its sandbox holds it to `allow`. A refusal ends its turn, so only a callback is asked."""
        turn = self.turn
        if turn.options.is_read_only and (rules := allowing_file(settings.codex_home(turn.env))):
            raise ConfigError(
                f"codex-acp cannot be read-only here: {rules} lets commands run outside its "
                "sandbox; use the codex backend, which can ignore that file"
            )
        ours = dict(setting.split("=", 1) for setting in settings.overrides(turn))
        ours["sandbox_mode"] = SANDBOXES[turn.allow]
        if turn.options.on_permission and not turn.options.is_read_only:
            ours["approval_policy"] = "untrusted"  # It asks about all but plain reads.
        theirs = {word.removeprefix("--config=").partition("=")[0].strip() for word in argv}
        flags = (("-c", f"{key}={value}") for key, value in ours.items() if key not in theirs)
        return Command([*argv, *(word for flag in flags for word in flag)])

    def mode(self, choice: Choice) -> str | None:
        # The flags have done it. On a change of mode, Zed's adapter would also mark the directory
        # as trusted in the user's config.toml.
        return None if "full-access" in choice.offered else super().mode(choice)

    def begin(self, session_id: str) -> None:
        self._transcript.begin_turn(session_id)
        self._session, self._before = session_id, self._transcript.total

    def charges(self) -> list[Charge]:
        """It reports no tokens."""
        transcript = self._transcript
        transcript.read_new_lines(self._session)
        used = transcript.total - self._before
        return [Charge(used, transcript.model, transcript.provider)] if used.total else []

    def prompt_failure(self, error: RpcError) -> Failure:
        if not (words := str(error)).startswith(_WRAPPER):
            return super().prompt_failure(error)
        named = errors.failure_of(words.removeprefix(_WRAPPER).removesuffix(")"))
        return Failure(named.error, named.message)  # There is no other route, schema or prompt.

    def finish(self, report: Report, told: Failure | None) -> None:
        """Its message also holds its warnings, and the text of a request that it then retried."""
        super().finish(report, told)
        recorded = self._transcript.turn
        report.denials += self._transcript.denials
        if recorded.is_complete and not recorded.closing:
            report.message = None
        elif report.message and len(recorded.closing) == 1:
            said = recorded.last_text or ""
            report.message = (said or None) if said in report.message else report.message
