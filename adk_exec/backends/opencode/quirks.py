"""What `opencode acp` does beyond, or against, the protocol."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence

from ...errors import CrashError
from ...host import SERVER_NAME
from ...process import Command
from ...protocols.acp.calls import Call
from ...protocols.acp.session import Choice
from ...protocols.json_lines import Record, dict_at
from ...usage import Charge
from ..acp.quirks import AgentQuirks, text_content
from ..turn import Failure, Report, Turn
from . import outcome, permissions, plugin
from .transcript import Transcript, database_of


class OpenCodeQuirks(AgentQuirks):
    has_message_ids = True

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._transcript = Transcript(database_of(turn.env))
        self._session, self._since = "", 0
        self._names: dict[str, str | None] = {}
        self._is_summary: dict[str, bool] = {}
        self._reviewed = 0
        self.steers: set[str] = set()
        """The ids of the messages that were added to the turn."""

    @classmethod
    def recognises(cls, programs: Sequence[str], argv: Sequence[str]) -> bool:
        return any(name.startswith("opencode") for name in programs)

    def restricted(self, argv: list[str]) -> Command:
        """It asks for nothing unless it is told to, and has no mode that withholds its shell."""
        turn, rules = self.turn, {}
        asks_of_edits = turn.options.is_read_only or turn.options.on_permission
        if asks_of_edits or turn.allow == "edit":
            # It never passes a subagent's question on, and would wait for the answer for ever.
            rules = {"bash": "ask", "task": "deny"} | ({"edit": "ask"} if asks_of_edits else {})
        settings: Record = {**permissions.OUTLASTS_REFUSALS}
        if not turn.options.is_read_only and plugin.is_needed(turn):
            settings = plugin.settings(turn, notifies=False)
        elif rules:
            settings["shell"] = "false"  # It does not ask about a line such as `> file`.
        env = permissions.variables(
            turn,
            rules,
            ("build", "plan"),
            settings=settings,
            server_rule="ask" if turn.options.on_permission else "allow",
        )
        return Command(argv, env | permissions.acp_variables(turn))

    def servers(self) -> list[Record]:
        # The lent tools are in its config. There, it would expand the others' secrets.
        return [server for server in super().servers() if server["name"] != SERVER_NAME]

    def is_asking_again(self, call: Call) -> bool:
        return call.is_granted

    def mode(self, choice: Choice) -> str | None:
        # Its modes are agents, and the rules hold only for those that we name.
        return "build" if self.turn.options.is_read_only else super().mode(choice)

    def text(self, prompt: str) -> list[Record]:
        # It takes a leading slash for a command. A block meant for the user never reaches a model.
        screen = {"type": "text", "text": ".", "annotations": {"audience": ["user"]}}
        return [screen] * self.is_command(prompt) + [{"type": "text", "text": prompt}]

    def begin(self, session_id: str) -> None:
        self._session, self._since = session_id, self._transcript.latest(session_id)

    def is_starting(self) -> bool:
        """Whether its records show that it has yet to begin its first reply to the prompt."""
        transcript, session = self._transcript, self._session
        return bool(transcript.directory(session)) and not transcript.replies(session, self._since)

    def amended(self, update: Record) -> Iterable[Record]:
        if update["sessionUpdate"] == "agent_message_chunk":
            if (message := str(update.get("messageId"))) not in self._is_summary:
                self._is_summary[message] = self._transcript.is_summary(message)
            if self._is_summary[message]:
                return
        if update["sessionUpdate"] not in ("tool_call", "tool_call_update"):
            yield update
            return
        call, given = str(update.get("toolCallId")), dict_at(update, "rawInput")
        is_shell = update.get("kind") == "execute"  # Any other call's first title is its tool.
        if not (name := self._names.setdefault(call, "bash" if is_shell else update.get("title"))):
            return
        known: Record = {"name": name}
        result = dict_at(update, "rawOutput")
        if is_shell and given.get("cwd") == str(self.turn.run_dir):  # Not the model's doing.
            known["rawInput"] = {key: value for key, value in given.items() if key != "cwd"}
        if update.get("title") == "invalid" and not is_shell and "tool" in given:
            # Its stand-in for a tool that was not offered, which then succeeds.
            self._names[call], name, result, given = None, given["tool"], given, {}
            known = {"name": name, "title": "", "rawInput": {}, "status": "failed"}
        if error := result.get("error"):
            known["content"] = text_content(error)
            known["denial"] = permissions.denial(name, given, error)
        elif "output" in result:
            known["content"] = text_content(result["output"])
        yield update | known

    def review(self, report: Report) -> None:
        if (seen := len(self._is_summary) + len(self._names)) > self._reviewed:
            self._reviewed = seen  # Once for each message and each call.
            outcome.stop_if_futile(report, self._steps())

    def charges(self) -> list[Charge]:
        """Its response counts only the turn's last request."""
        with contextlib.suppress(LookupError, TypeError, AttributeError, ValueError):
            replies = self._transcript.replies(self._session, self._since)
            done = (info for info, _ in replies if info.get("finish"))
            charges = [outcome.charge(step, step["providerID"], step["modelID"]) for step in done]
            return [charge for charge in charges if charge.tokens.total]
        return []

    def finish(self, report: Report, told: Failure | None) -> None:
        """Its response leaves out the HTTP status, and calls a reply that was cut complete."""
        steps = self._steps()
        found = outcome.judge(steps)
        if isinstance(found, Failure):
            told = found
        elif found is None and steps and steps[-1].is_summary:
            told = told or Failure(CrashError, "it stopped after compacting, with no answer")
        elif found and any(step.is_summary for step in steps):
            told = None  # A summary may fail after the answer.
        super().finish(report, told)
        # Its updates keep the text of a request that it then retried.
        if not report.failure and isinstance(found, str):
            report.message = found or None

    def _steps(self) -> list[outcome.Step]:
        """From the last steer that it took up, as an answer from before that does not count."""
        replies = self._transcript.replies(self._session, self._since)
        parents = [info.get("parentID") for info, _ in replies]
        first = max((parents.index(key) for key in self.steers if key in parents), default=0)
        return [step for _, step in replies[first:]]
