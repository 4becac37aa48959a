"""`gemini --acp`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...errors import ConfigError, CrashError
from ...process import Command
from ...usage import Charge
from ..arguments import Arguments
from ..base import Record
from ..gemini import confinement
from ..gemini.transcript import Transcript, disown_if_empty
from ..turn import Failure, Report, Turn
from .manners import Manners, said
from .shapes import part, parts

_NOT_OFFERED = re.compile(r'Tool ".*" not found in registry\.')
_NEWS = {  # What it sends as if the model had said or thought it.
    "agent_message_chunk": re.compile(r"\[MODE_UPDATE\] \w+$"),
    "agent_thought_chunk": re.compile(r"\[Retry \d+/\d+\] |_\[Stream interrupted"),
}
_KINDS = {"run_shell_command": "execute", "write_file": "edit", "replace": "edit"}


def trusting(arguments: Arguments, turn: Turn, *, is_wanted: bool) -> None:
    """Trust the folder, unless a read-only run would then obey the repository."""
    settings = confinement.repository_settings(turn.run_dir, turn.home)
    if not settings or turn.allow != "read-only":
        if is_wanted:
            arguments.switch("--skip-trust")
    elif turn.tool_server:
        raise ConfigError(
            f"gemini cannot be read-only and use lent tools here: it would obey {settings}; "
            "use another agent, or --allow edit if you trust the repository"
        )
    else:
        arguments.withdraw("--skip-trust", has_value=False)


class GeminiManners(Manners):
    marks_messages = True
    _transcript: Transcript

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._told: set[str] = set()
        self._steps = self._restarts = 0
        self._is_retrying = False

    def confined(self, argv: list[str]) -> Command:
        arguments = Arguments(argv, ())
        # It starts no MCP server in a folder that it does not trust.
        trusting(arguments, self.turn, is_wanted=bool(self.turn.tool_server))
        if self.turn.allow == "read-only":
            confinement.withhold(arguments, self.turn)
        return Command(arguments.ending_with(), confinement.distrust(self.turn))

    def text(self, prompt: str) -> list[Record]:
        # A space of no width, or it may run a command of its own, such as installing an extension.
        is_command = prompt.lstrip("\ufeff").lstrip().startswith(("/", "$"))
        return super().text(f"\u200b{prompt}" if is_command else prompt)

    def begin(self, session_id: str) -> None:
        self._transcript = Transcript(self.turn.env, session_id)

    def amended(self, update: Record) -> Iterable[Record]:
        what, text = update["sessionUpdate"], str(part(update, "content").get("text"))
        yield from self._withheld(self._steps)
        if what in _NEWS and _NEWS[what].match(text):
            self._is_retrying |= bool(part(update, "_meta").get("retry"))
            yield {"sessionUpdate": "notice", "title": text}
        elif what == "agent_message_chunk":
            self._restarts += bool(part(update, "_meta").get("reset"))
            yield update | {"messageId": f"{self._steps}.{self._restarts}"}
        elif what in ("tool_call", "tool_call_update"):
            yield self._named(update)
        else:
            if what == "usage_update":  # One comes at the end of each of the model's replies.
                self._steps, self._is_retrying = self._steps + 1, False
            yield update

    def _named(self, update: Record) -> Record:
        call = str(update.get("toolCallId"))
        self._told.add(call)
        _, name, given = self._transcript.calls.get(call, (0, call.partition("__")[0], None))
        known: Record = {"name": name, "rawInput": given}
        if update.get("status") == "failed":
            error = "".join(
                part(c, "content").get("text", "") for c in parts(update.get("content"))
            )
            if name != "run_shell_command" or _NOT_OFFERED.fullmatch(error):  # Not a granted one.
                known["denial"] = confinement.denial(self.turn, name, error)
        return update | known

    def _withheld(self, before: float) -> Iterable[Record]:
        """It says nothing of a call to a tool that it was not offered."""
        self._transcript.catch_up()
        # A copy, because handling one call reads the transcript again, and gemini is still writing.
        for call, (step, name, _) in list(self._transcript.calls.items()):
            error = self._transcript.errors.get(call, "")
            if step < before and call not in self._told and _NOT_OFFERED.fullmatch(error):
                update = {"sessionUpdate": "tool_call", "toolCallId": call, "status": "failed"}
                yield self._named(update | {"kind": _KINDS.get(name), "content": said(error)})

    def unsent(self) -> Iterable[Record]:
        return self._withheld(float("inf"))

    def charges(self) -> list[Charge]:
        self._transcript.catch_up()
        return self._transcript.charges()

    def conclude(self, report: Report) -> None:
        disown_if_empty(self.turn, report)

    def failure(self, told: Failure | None) -> Failure | None:
        if self._is_retrying and not told:  # When its retries run out it reports an ordinary end.
            return Failure(CrashError, "the model's reply was cut off")
        return told
