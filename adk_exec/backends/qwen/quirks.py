"""What `qwen --acp` does beyond, or against, the protocol."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ...errors import ContextLimitError, RefusalError
from ...process import Command
from ...protocols.json_lines import Record, dict_at, dicts_in, text_of
from ...protocols.jsonrpc import RpcError
from ...results import Denial
from ...usage import Charge
from ..acp.errors import STOPS
from ..acp.parser import tokens_of
from ..acp.quirks import AgentQuirks
from ..arguments import Arguments
from ..failures import by_kind, spoiling_if_too_long
from ..turn import Failure, Report, Turn
from . import permissions
from .settings import Settings
from .transcript import ResponseLog

_STATUS = re.compile(r"\((\d{3}) ")
_NOT_OFFERED = re.compile(r'Tool "\w+" (not found in registry|is disabled)')
_NO_RELAUNCH = "QWEN_CODE_NO_RELAUNCH"
_SESSION_LIMIT = "the conversation has passed the sessionTokenLimit in its settings"


class QwenQuirks(AgentQuirks):
    error_patterns = by_kind(truncated=r"stream ended without a finish reason")
    own_methods = ("qwen/", "_qwen")

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._log = ResponseLog(turn)
        self._told: list[Charge] = []

    @classmethod
    def recognises(cls, programs: Sequence[str], argv: Sequence[str]) -> bool:
        is_qwen = any(name in ("qwen", "qwen-code") for name in programs)
        return is_qwen and any(flag in argv for flag in ("--acp", "--experimental-acp"))

    def restricted(self, argv: list[str]) -> Command:
        arguments, settings = Arguments(argv, ()), Settings(self.turn)
        # Each would ask the model again after the turn, at a cost that nobody sees.
        settings.update("memory", enableManagedAutoMemory=False, enableManagedAutoDream=False)
        settings.update("ui", enableFollowupSuggestions=False)
        permissions.restrict(arguments, settings, self.turn)
        self._log.request(arguments)
        # Its second process, which only has a larger heap, would double the time to start.
        relaunch = {} if _NO_RELAUNCH in self.turn.env else {_NO_RELAUNCH: "true"}
        return Command(arguments.ending_with(), settings.variables() | relaunch)

    def text(self, prompt: str) -> list[Record]:
        # It puts the address of each attachment straight after the text.
        return super().text(f"{prompt}\n" if self.turn.attachments_dir else prompt)

    def begin(self, session_id: str) -> None:
        self._log.begin(session_id)

    def amended(self, update: Record) -> Iterable[Record]:
        notes = dict_at(update, "_meta")
        if usage := dict_at(notes, "usage"):
            # Its count of thoughts is an estimate, and is already in that of the output.
            self._told.append(Charge(tokens_of(usage | {"thoughtTokens": 0})))
        if not (name := notes.get("toolName")):
            yield update
            return
        known: Record = {"name": name}
        if update.get("status") == "failed" and name in permissions.KINDS:
            said = text_of([dict_at(each, "content") for each in dicts_in(update.get("content"))])
            if _NOT_OFFERED.match(said):
                known |= {"kind": permissions.KINDS[name], "denial": Denial(name)}
        yield update | known

    def charges(self) -> list[Charge]:
        """Its updates name no model, and leave out a reply that it asked for again."""
        self._log.read_new_files()
        return list(self._log.charges or self._told)

    def prompt_failure(self, error: RpcError) -> Failure:
        status = _STATUS.search(str(error))
        named = RpcError(str(error), int(status[1])) if status else error
        return spoiling_if_too_long(super().prompt_failure(named))

    def finish(self, report: Report, told: Failure | None) -> None:
        replies = self._log.replies
        if told == STOPS["max_tokens"]:  # It never means the reply by that.
            report.fail(spoiling_if_too_long(Failure(ContextLimitError, _SESSION_LIMIT)))
        elif told:
            report.fail(told)
        elif replies and not replies[-1].has_call:
            answer = self._log.answer()
            if isinstance(answer, Failure):
                report.fail(answer)
            else:
                report.message = answer or None
        elif report.message and (replies or not self._told):  # The words are not the model's.
            report.fail(Failure(RefusalError, f"it stopped the turn itself: {report.message}"))
