"""The app server's notifications, put into the words of `codex exec --json`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..base import Record

UNWANTED = (
    "item/agentMessage/delta",
    "item/commandExecution/outputDelta",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
    "turn/diff/updated",
)
"""Bulky, and not in the stream of `codex exec` either."""
_BOOKKEEPING = ("userMessage", "hookPrompt", "contextCompaction")
_FIELDS = {
    "commandExecution": ("command", "aggregatedOutput", "status"),
    "mcpToolCall": ("server", "tool", "arguments", "result", "error", "status"),
    "webSearch": ("query", "action"),
}


def as_exec_records(method: str, params: Record) -> Iterator[Record]:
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


def stop_reason(hook: Record) -> str | None:
    """What a hook said, if it ended the turn. A blocked tool call or stop lets the turn go on."""
    ends = ("blocked", "stopped") if hook["eventName"] == "userPromptSubmit" else ("stopped",)
    if hook["status"] not in ends or hook["eventName"] in ("postToolUse", "stop"):
        return None
    said = (entry["text"] for entry in hook["entries"] if entry["kind"] != "context")
    return "; ".join(said) or f"its {hook['eventName']} hook gave no reason"


def in_snake_case(record: Record) -> Record:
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
        fields = in_snake_case({key: item.get(key) for key in _FIELDS.get(kind, item)})
    return fields | {"id": item["id"], "type": _snake(kind)}


def _message(error: Record) -> str:
    details = error.get("additionalDetails")
    return f"{error['message']} ({details})" if details else str(error["message"])
