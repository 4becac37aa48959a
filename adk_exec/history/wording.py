"""A record in words, which the terminal and the page both show. Nothing here is escaped."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ..usage import format_cost
from .reading import Entry, RunRecord, RunSummary

Tone = Literal["plain", "quiet", "good", "bad"]

_STREAMED = {"text": "says", "reasoning": "thinks"}
_STATUS = {
    "running": "It is still running.",
    "failed": "It failed.",
    "cancelled": "It was cancelled by its caller.",
    "killed": "It was killed: its process died before the run had ended.",
    "unknown": "Its outcome is unknown, as the end of its record could not be written.",
}


@dataclass(frozen=True)
class Step:
    """A row of the timeline."""

    seconds: float
    label: str
    text: str
    tone: Tone = "plain"
    detail: str = ""
    """A long text, of which a reader may want only the start."""
    continues: bool = False
    """It has further lines of the step before it."""


def verdict(run: RunRecord) -> str:
    if run.status != "ok":
        return _STATUS[run.status]
    count = len(run.checks)
    if not count:
        return "It succeeded. No checks were run."
    return f"It succeeded, and passed {'its check' if count == 1 else f'all {count} checks'}."


def request_facts(run: RunSummary) -> list[tuple[str, str]]:
    origin = run.origin.to_json()
    asked = [f"{run.user}, through {origin.pop('via')}", *(f"{k} {v}" for k, v in origin.items())]
    options = {name: value for name, value in run.options.items() if name != "prompt"}
    facts = {
        "Started": f"{run.started.astimezone():%F %T %Z}",
        "Where": f"{run.directory} on {run.host}",
        "Asked by": ", ".join(asked),
        "Options": "\n".join(f"{name}: {_value(value)}" for name, value in options.items()),
        "Prompt": run.options.get("prompt"),
        "Task": run.task if run.input_json is None else None,
        "Input": run.input_json,
    }
    return [(name, text) for name, text in facts.items() if text]


def outcome_facts(run: RunRecord) -> list[tuple[str, str]]:
    answer = run.output_json or run.final_message
    facts = {
        "Error": run.error and f"{run.error_kind}: {run.error}",
        "Answer" if run.status == "ok" else "Last message": answer,
        "Took": None if run.seconds is None else f"{run.seconds:,.1f} s",
        "Usage": _usage(run),
    }
    return [(name, text) for name, text in facts.items() if text]


def changed_files(changes: dict[str, Any]) -> str:
    more = changes["file_count"] - len(changes["files"])
    names = [name.replace("\n", "\\n") for name in changes["files"]]
    return "\n".join([*names, f"and {more:,} more"] if more else names) or "No file was changed."


def _usage(run: RunSummary) -> str:
    usage = run.usage
    if not usage.charges:
        return "none" if run.is_usage_complete else "not reported"
    tokens = f"{usage.tokens.total:,} tokens"
    if run.cost is not None:
        is_estimate = any(charge.reported_cost is None for charge in usage.charges)
        return f"{tokens}, {format_cost(run.cost)}{' at list prices' if is_estimate else ''}"
    known = f"at least {format_cost(usage.known_cost)}" if usage.known_cost else "unpriced"
    return f"{tokens if run.is_usage_complete else f'at least {tokens}'}, {known}"


def steps(entries: Iterable[Entry]) -> Iterator[Step]:
    """Streamed text comes in whole lines, each as soon as it is complete."""
    kind, began, rest, continues = "", 0.0, "", False

    def streamed(text: str) -> Step:
        tone: Tone = "quiet" if kind == "reasoning" else "plain"
        return Step(began, _STREAMED[kind], text, tone, continues=continues)

    for entry in entries:
        step = None if entry.type in _STREAMED else _step(entry)
        if step or (entry.type in _STREAMED and entry.type != kind):
            if rest:
                yield streamed(rest)
            kind, began, rest, continues = entry.type, entry.seconds, "", False
        if step:
            yield step
        elif entry.type in _STREAMED:
            lines, newline, rest = (rest + entry.data["text"]).rpartition("\n")
            if newline:
                yield streamed(lines)
                continues = True
    if rest:
        yield streamed(rest)


def _step(entry: Entry) -> Step | None:
    at, data = entry.seconds, entry.data
    match entry.type:
        case "attempt_started":
            model = f" with {data['model']}" if data["model"] else ""
            why = "" if data["reason"] == "start" else f" ({data['reason']})"
            return Step(at, "attempt", f"{data['backend']}{model} begins{why}")
        case "attempt_ended" if data["error"]:
            return Step(at, "attempt", data["error"], "bad")
        case "attempt_ended":
            return Step(at, "attempt", f"{data['backend']} has answered")
        case "started":
            return Step(at, "session", data["session_id"], "quiet")
        case "tool_call":
            given = "\n".join(f"{name}: {_value(value)}" for name, value in data["input"].items())
            return Step(at, "calls", data["name"], detail=given)
        case "tool_result" if data["is_error"]:
            return Step(at, "gets", "an error", "bad", data["output"])
        case "tool_result":
            return Step(at, "gets", "a result", "quiet", data["output"])
        case "check_started":
            return Step(at, "check", f"running: {data['name']}", "quiet")
        case "check_finished" if data["passed"]:
            return Step(at, "check", f"passed: {data['name']}", "good")
        case "check_finished":
            return Step(at, "check", f"FAILED: {data['name']}", "bad", data["output"])
        case "notice" if data["level"] == "warning":
            return Step(at, "warning", data["text"], "bad")
        case "notice":
            return Step(at, "notice", data["text"], "quiet")
        case "capacity_retry":
            return Step(at, "waits", f"{data['delayMs'] / 1000:.0f} s, as the model is at capacity")
        case "fallback":
            return Step(at, "fallback", f"{data['backend']} takes over after {data['after']}")
        case "left_out":
            return Step(at, "left out", f"{data['events']:,} events are not in this record", "bad")
    return None


def _value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
