"""What `copilot --acp` does beyond, or against, the protocol.

It sends its errors, its notices and its sub-agents' words as the model's message, and ends every
turn with `end_turn`. Each of its own events comes just before the update that it explains.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import ClassVar

from ...errors import CrashError
from ...files import write_atomically
from ...process import Command
from ...protocols.acp.calls import Call
from ...protocols.acp.session import Choice
from ...protocols.json_lines import Record, dict_at
from ...results import Denial
from ...usage import Charge, Tokens
from ..acp.quirks import AgentQuirks, notice, text_content
from ..arguments import Arguments
from ..failures import BY_FINISH_REASON, by_kind, provider_failure, spoiling_if_too_long
from ..turn import Failure, Report, Turn
from . import permissions

_EVENTS = (
    *("assistant.turn_start", "assistant.turn_retry", "assistant.message", "assistant.usage"),
    *("session.info", "session.warning", "session.error", "tool.execution_start", "abort"),
)
_STATUS = re.compile(r"(Info|Warning|Error): ")
_NOT_OFFERED = re.compile(r"Tool '(\w+)' does not exist\.")
_TOOL_MILLISECONDS = 24 * 60 * 60 * 1000  # A lent tool may wait for a person.


class CopilotQuirks(AgentQuirks):
    has_turn_usage = False
    error_patterns = by_kind(truncated="missing finish_reason")
    extensions: ClassVar[Record] = {"github.com/copilot": {"events": _EVENTS}}
    own_methods = ("github.com/copilot/",)

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._has_events = self._is_aborted = False
        self._status: Record | None = None
        self._failure: Failure | None = None
        self._calls: dict[object, Record] = {}
        self._charges: list[Charge] = []
        self._earlier = ""  # The replies that were cut at the token limit, which this one goes on.
        self._pieces: list[str] = []
        self._ending: object = None
        self._is_whole = False

    @classmethod
    def recognises(cls, programs: Sequence[str], argv: Sequence[str]) -> bool:
        return "copilot" in programs and "--acp" in argv

    def restricted(self, argv: list[str]) -> Command:
        arguments = Arguments(argv, ())
        env = permissions.restrict(arguments, self.turn)
        # It ignores a session's servers, unless they are remote.
        if local := [server for server in super().servers() if "command" in server]:
            listed = {
                each["name"]: {"command": each["command"], "args": each["args"]}
                | {"tools": ["*"], "timeout": _TOOL_MILLISECONDS}
                for each in local
            }
            path = self.turn.scratch / "copilot-servers.json"
            write_atomically(path, json.dumps({"mcpServers": listed}).encode())
            arguments.add(f"--additional-mcp-config=@{path}")
        return Command(arguments.ending_with(), env)

    def servers(self) -> list[Record]:
        return [server for server in super().servers() if "command" not in server]

    def is_asking_again(self, call: Call) -> bool:
        # First about a path outside the directory, then about the call. A patch has many paths.
        return call.is_granted and (call.kind == "execute" or len(call.paths) == 1)

    def mode(self, choice: Choice) -> str | None:
        # Its flags set the permissions. Plan mode would only change what the model aims at.
        return next((mode for mode in choice.offered if mode.endswith("#agent")), None)

    def note(self, notification: Record) -> None:
        kind, data = notification["type"], dict_at(notification, "data")
        if kind == "assistant.usage":
            self._charges.append(Charge(_tokens(data), data.get("model")))
        elif kind == "tool.execution_start":
            self._calls[data.get("toolCallId")] = data
        elif kind.startswith("session."):
            self._status = data
        if not (notification.get("agentId") or data.get("parentToolCallId")):
            self._follow_reply(kind, data)

    def _follow_reply(self, kind: str, data: Record) -> None:
        """The data of an event is left out if it is large."""
        match kind:
            case "assistant.turn_start":
                is_continued = self._ending == "length" and not self._is_whole
                self._earlier = self._earlier + "".join(self._pieces) if is_continued else ""
                self._pieces, self._ending, self._failure = [], None, None
                self._has_events, self._is_whole = True, False
            case "assistant.turn_retry":
                self._pieces = []
            case "assistant.usage" if not self._is_whole:  # A later one is for a summary.
                is_filtered = data.get("contentFilterTriggered")
                self._ending = "content_filter" if is_filtered else data.get("finishReason")
            case "assistant.message":
                self._is_whole = True
                if isinstance(data.get("content"), str) and data.get("chunkCount", 1) == 1:
                    self._pieces = [data["content"]]  # With nothing of a sub-agent's in it.
            case "session.error":
                words = data.get("message") or "it reported an error"
                self._failure = provider_failure(words, data.get("statusCode"), self.error_patterns)
            case "abort":
                self._is_aborted = True

    def amended(self, update: Record) -> Iterable[Record]:
        match update["sessionUpdate"], dict_at(update, "content").get("text"):
            case "agent_message_chunk", str(text):
                yield from self._chunk(update, text)
            case "tool_call" | "tool_call_update", _:
                self._earlier, self._pieces = "", []
                yield self._named(update)
            case _:
                yield update

    def _chunk(self, update: Record, text: str) -> Iterable[Record]:
        status, level = self._status, _STATUS.match(text)
        is_announced = status is not None and text.endswith(str(status.get("message", "")))
        if not (level and (is_announced or not self._has_events)):
            if not self._is_whole:
                self._pieces.append(text)
            yield update
            return
        self._status, words = None, text[level.end() :]
        if level[1] == "Error" and not self._has_events:
            self._failure = self._failure or provider_failure(words)
        # The others repeat a tool call, or list the tools that we withheld.
        if dict_at(status).get("infoType") not in ("file_created", "configuration"):
            yield notice(words, "warning" if level[1] == "Warning" else "info")

    def _named(self, update: Record) -> Record:
        started, result = (
            self._calls.get(update.get("toolCallId"), {}),
            dict_at(update, "rawOutput"),
        )
        known: Record = {"name": started.get("toolName")}
        if server := started.get("mcpServerName"):
            known["_meta"] = {"copilot": {"mcp": {"server_name": server}}}
        if isinstance(said := result.get("content") or result.get("message"), str):
            known["content"] = text_content(said)
            absent = _NOT_OFFERED.match(said) if update.get("status") == "failed" else None
            if absent and absent[1] in permissions.WRITING_TOOLS:
                given = dict_at(started, "arguments")
                known["denial"] = Denial(absent[1], given.get("command") or given.get("path") or "")
        return update | known

    def charges(self) -> list[Charge]:
        return list(self._charges)

    def finish(self, report: Report, told: Failure | None) -> None:
        if failure := told or self._failure or BY_FINISH_REASON.get(str(self._ending)):
            report.fail(spoiling_if_too_long(failure))
        elif self._is_aborted and report.denials:
            report.message = None
        elif self._is_aborted or (self._has_events and not self._is_whole):
            report.fail(Failure(CrashError, "it stopped before the model had finished"))
        elif self._has_events:
            report.message = self._earlier + "".join(self._pieces) or None


def _tokens(usage: Record) -> Tokens:
    names = ("input", "cacheRead", "cacheWrite", "output", "reasoning")
    given, read, written, said, thought = (int(usage.get(f"{n}Tokens") or 0) for n in names)
    return Tokens(max(0, given - read - written), read, written, said, thought)
