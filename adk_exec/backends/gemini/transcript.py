"""gemini's record of a session, for what its ACP mode leaves out."""

from __future__ import annotations

import collections
import contextlib
import glob
import json
from collections.abc import Mapping
from pathlib import Path

from ...errors import CapacityError
from ...files import open_regular
from ...usage import Charge, Tokens
from ..base import Record
from ..turn import Report, Turn


def own_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or env.get("HOME") or Path.home(), ".gemini")


def disown_if_empty(turn: Turn, report: Report) -> None:
    """gemini drops a prompt that failed at once, so a retry must not resume what that began."""
    is_retried = report.failure and report.failure.error is CapacityError
    if is_retried and not report.worked and not turn.session_id:
        report.session_id = None


def charge(model: str, stats: Mapping[str, int]) -> Charge:
    given, cached, said = stats["input_tokens"], stats.get("cached", 0), stats["output_tokens"]
    thought = max(0, stats["total_tokens"] - given - said)
    tokens = Tokens(given - cached, cached, output=said + thought, reasoning=thought)
    return Charge(tokens, model, "google")


class Transcript:
    """What is added from now on. A file that is missing or of another shape tells nothing."""

    def __init__(self, env: Mapping[str, str], session: str) -> None:
        pattern = f"tmp/*/chats/session-*-{glob.escape(session[:8])}.jsonl"
        self._offsets: dict[Path, int] = {}
        with contextlib.suppress(OSError, ValueError):
            self._offsets = {path: path.stat().st_size for path in own_folder(env).glob(pattern)}
        self._steps: dict[str, tuple[str, dict[str, int]]] = {}
        self.calls: dict[str, tuple[int, str, Record]] = {}
        """By id, and in order: the number of the step that made it, its tool and its input."""
        self.errors: dict[str, str] = {}

    def catch_up(self) -> None:
        for path, offset in self._offsets.items():
            with contextlib.suppress(OSError), open_regular(path) as file:
                file.seek(offset)
                while (line := file.readline()).endswith(b"\n"):
                    self._offsets[path] += len(line)
                    with contextlib.suppress(LookupError, TypeError, ValueError):
                        self._note(json.loads(line))

    def _note(self, record: Record) -> None:
        match record:
            case {"type": "gemini", "id": str(step)}:  # Written again whenever it changes.
                self._steps[step] = (str(record.get("model")), _stats(record.get("tokens")))
                number = list(self._steps).index(step)
                for call in record.get("toolCalls") or ():
                    self.calls[call["id"]] = (number, str(call["name"]), dict(call["args"]))
            case {"type": "user", "content": list(pieces)}:
                for piece in pieces:
                    match piece:
                        case {"functionResponse": {"id": id, "response": {"error": str(error)}}}:
                            self.errors[id] = error

    def charges(self) -> list[Charge]:
        models: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for model, stats in self._steps.values():
            models[model].update(stats)
        return [charge(model, stats) for model, stats in models.items() if stats["total_tokens"]]


def _stats(tokens: object) -> dict[str, int]:
    if not isinstance(tokens, dict):
        return {}
    counts = {f"{name}_tokens": int(tokens[name]) for name in ("input", "output", "total")}
    return counts | {"cached": int(tokens.get("cached", 0))}
