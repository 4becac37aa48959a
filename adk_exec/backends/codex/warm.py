"""Turns on one kept `codex app-server`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ...errors import AuthError, ContextLimitError, CrashError
from ...events import Event
from ...options import Options
from ...process import Command
from ...protocols import jsonrpc
from ...protocols.connection import Connection
from ...protocols.json_lines import Record, dict_at
from ...protocols.jsonrpc import RpcError
from ..turn import Failure, Turn
from . import errors, protocol
from .oneshot import Codex
from .parser import CodexParser
from .settings import SHARED_FLAGS, codex_home, overrides
from .transcript import tokens_of

_BOOKKEEPING = ("userMessage", "hookPrompt", "contextCompaction")
_FIELDS = {
    "commandExecution": ("command", "aggregatedOutput", "status"),
    "mcpToolCall": ("server", "tool", "arguments", "result", "error", "status"),
    "webSearch": ("query", "action"),
}
_SUB_AGENT_ITEMS = ("collabAgentToolCall", "subAgentActivity")


class AppServerParser(CodexParser):
    """Reads the app server's notifications by putting them as `codex exec --json` would."""

    turn_id: object = None
    has_delegated = False

    def translate(self, record: Record) -> Iterable[Event]:
        method, params = record["method"], record["params"]
        is_our_thread = params.get("threadId") in (None, self.report.session_id)
        if not is_our_thread or _turn_of(params) not in (None, self.turn_id):
            return
        if method == "thread/tokenUsage/updated":
            yield from self.update_usage(tokens_of(_in_snake_case(params["tokenUsage"]["total"])))
        is_idle = method == "thread/status/changed" and params["status"]["type"] == "idle"
        if is_idle and self.report.skipped_oversize_line and self.report.message is None:
            # The line that ends the turn repeats the answer, so it will be skipped as well.
            self.report.end()
            self.report.ends_process = True
        self.has_delegated |= params.get("item", {}).get("type") in _SUB_AGENT_ITEMS
        if method == "hook/completed":
            self.hook_reason = _stop_reason(params["run"]) or self.hook_reason
        is_cut = method == "turn/completed" and params["turn"]["status"] == "interrupted"
        if is_cut and self.hook_reason:
            self.report.fail(errors.blocked(self.hook_reason))
            return
        for translated in _as_exec_records(method, params):
            yield from super().translate(translated)


class WarmCodex(Codex):
    parser_type = AppServerParser
    parser: AppServerParser
    connection: Connection

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._held: list[Record] = []
        """Notifications that came before we knew which turn is ours."""

    @classmethod
    def can_stay_warm(cls, options: Options) -> bool:
        """The app server has neither `--profile` nor `--ignore-rules`, nor exec's other flags."""
        if options.profile:
            return False
        home = codex_home(options.environment())
        if options.allow == "read-only" and any(home.glob("rules/*.rules")):
            return False
        if any(word == "exec" or word.startswith("-") for word in (options.cmd or ())[1:]):
            return False
        words = iter(options.extra_args or ())
        return all(
            word.partition("=")[0] in SHARED_FLAGS and ("=" in word or next(words, None))
            for word in words
        )

    def restart_key(self) -> object:
        return tuple(overrides(self.turn))

    def command(self) -> Command:
        return protocol.command(self.turn, self.arguments("app-server"), self.cleanup())

    async def run_turn(self, connection: Connection) -> None:
        report, parser = self.report, self.parser
        parser.begin(connection.memory.setdefault("transcript", parser.transcript))
        self.has_turn_begun = connection.is_new
        try:
            if connection.is_new:
                report.session_id = await protocol.open_thread(connection, self.turn)
            await self._start_turn(connection)
        except protocol.LoginError as error:
            report.abandon(Failure(AuthError, str(error)))
        except RpcError as error:
            is_too_long = re.search(errors.INPUT_TOO_LARGE, str(error))
            report.abandon(Failure(ContextLimitError if is_too_long else CrashError, str(error)))
        await connection.read_until(lambda: report.has_ended)
        await self.finish(connection)
        # Ending the process is what stops a command or a sub-agent that the turn left running.
        report.ends_process |= bool(parser.open_calls) or parser.has_delegated

    async def _start_turn(self, connection: Connection) -> None:
        thread, parser = str(self.report.session_id), self.parser
        for event in parser.thread_started(thread):
            await connection.emit(event)
        turn = {
            "input": [{"type": "text", "text": self.prompt()}],
            "outputSchema": self.turn.schema,
        }
        started = await jsonrpc.call(connection, "turn/start", threadId=thread, **turn)
        if not (turn_id := dict_at(started, "turn").get("id")):
            raise RpcError("it started a turn with no id")
        parser.turn_id, self.has_turn_begun = turn_id, True
        self.report.start()
        for record in self._held:
            for event in parser.events(record, parser.translate):
                await connection.emit(event)

    async def revert(self, turn_id: str, connection: Connection) -> None:
        try:
            await protocol.revert(connection, self.report.session_id, turn_id)
        finally:  # The transcript goes on in another file, which the next process will find.
            self.report.ends_process = True

    def translate(self, record: Record) -> Iterable[Event]:
        match record:
            case {"id": _, "method": _}:
                jsonrpc.refuse(self.connection, record)
            case {"method": str(), "params": dict(params)}:
                if self.parser.turn_id:
                    yield from super().translate(record)
                elif self.connection.is_new or _turn_of(params):
                    self._held.append(record)


def _turn_of(params: Record) -> object:
    return params.get("turnId") or params.get("turn", {}).get("id")


def _as_exec_records(method: str, params: Record) -> Iterator[Record]:
    match method, params:
        case "item/started" | "item/completed", {"item": item}:
            is_blank = item["type"] == "reasoning" and not item["summary"]
            if item["type"] not in _BOOKKEEPING and not is_blank:
                yield {"type": method.replace("/", "."), "item": _item(item)}
        case "turn/completed", {"turn": {"status": "completed"}}:
            yield {"type": "turn.completed"}
        case "turn/completed", {"turn": turn}:
            error = turn.get("error") or {"message": f"its turn ended as {turn['status']}"}
            code = _snake(str(error.get("codexErrorInfo")))
            yield {"type": "turn.failed", "error": {"message": _message(error), "code": code}}
        case "error", {"error": error}:
            yield {"type": "error", "message": _message(error)}
        case ("warning", {"message": text}) | ("deprecationNotice", {"summary": text}):
            yield {"type": "item.completed", "item": {"type": "error", "message": text}}


def _stop_reason(hook: Record) -> str | None:
    """What a hook said, if it ended the turn. A blocked tool call or stop lets the turn go on."""
    ends = ("blocked", "stopped") if hook["eventName"] == "userPromptSubmit" else ("stopped",)
    if hook["status"] not in ends or hook["eventName"] in ("postToolUse", "stop"):
        return None
    said = (entry["text"] for entry in hook["entries"] if entry["kind"] != "context")
    return "; ".join(said) or f"its {hook['eventName']} hook gave no reason"


def _in_snake_case(record: Record) -> Record:
    return {_snake(key): value for key, value in record.items()}


def _snake(name: str) -> str:
    return re.sub(r"[A-Z]", r"_\g<0>", name).lower()


def _item(item: Record) -> Record:
    kind = item["type"]
    if kind == "reasoning":
        fields: Record = {"text": "\n".join(item["summary"])}
    elif kind == "fileChange":
        changes = [{"path": c["path"], "kind": c["kind"]["type"]} for c in item["changes"]]
        fields = {"changes": changes, "status": item["status"]}
    else:
        fields = _in_snake_case({key: item.get(key) for key in _FIELDS.get(kind, item)})
    return fields | {"id": item["id"], "type": _snake(kind)}


def _message(error: Record) -> str:
    details = error.get("additionalDetails")
    return f"{error['message']} ({details})" if details else str(error["message"])
