"""Reading the notifications of `codex app-server`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ...events import Event
from ...protocols.json_lines import Record
from . import errors
from .parser import CodexParser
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

    def is_ours(self, params: Record) -> bool:
        is_our_thread = params.get("threadId") in (None, self.report.session_id)
        return is_our_thread and turn_of(params) in (None, self.turn_id)

    def translate(self, record: Record) -> Iterable[Event]:
        method, params = record["method"], record["params"]
        if not self.is_ours(params):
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


def turn_of(params: Record) -> object:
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
