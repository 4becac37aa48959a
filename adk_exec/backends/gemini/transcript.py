"""gemini's record of a session, for what its streams leave out."""

from __future__ import annotations

import collections
import contextlib
import glob
import json
import os
from collections.abc import Mapping
from typing import Literal

from ...files import GrowingFile
from ...protocols.json_lines import Record, dict_at
from ...usage import Charge, Tokens
from .settings import own_folder

CONTEXT = "<session_context>"
"""How the message starts that gemini itself opens a session with."""
Entry = Literal["nothing", "request", "calls", "reply", "uncounted reply", "rollback"]


def charge(model: str, stats: Mapping[str, int]) -> Charge:
    given, cached, said = stats["input_tokens"], stats.get("cached", 0), stats["output_tokens"]
    thought = max(0, stats["total_tokens"] - given - said)
    tokens = Tokens(given - cached, cached, output=said + thought, reasoning=thought)
    return Charge(tokens, model, "google")


class Transcript:
    """What is added from now on. A file that is missing or of another shape tells nothing."""

    def __init__(self, env: Mapping[str, str], session: str, *, from_start: bool = False) -> None:
        pattern = f"tmp/*/chats/session-*-{glob.escape(session[:8])}.jsonl"
        self._files: list[GrowingFile] = []
        with contextlib.suppress(OSError, ValueError):
            found = own_folder(env).glob(pattern) if session else ()
            # The folder for allow none is a link to another.
            paths = sorted({path.resolve() for path in found}, key=os.path.getmtime)
            self._files = [GrowingFile(p, 0 if from_start else p.stat().st_size) for p in paths]
        self.last: Entry | None = "nothing" if self._files else None
        """The latest entry. An uncounted reply lacks the token counts that earlier ones had."""
        self.reply = ""
        self.steps: dict[str, tuple[str, dict[str, int]]] = {}
        self.calls: dict[str, tuple[int, str, Record]] = {}
        """By id, and in order: the number of the step that made it, its tool and its input."""
        self.errors: dict[str, str] = {}
        self._first_request: str | None = None
        self._is_first_removed = False

    @property
    def has_lost_its_start(self) -> bool:
        """Whether the first request was taken back, or never recorded."""
        return self.last == "nothing" or self._is_first_removed

    @property
    def last_tokens(self) -> int:
        """What the latest step used."""
        return next((stats.get("total_tokens", 0) for _, stats in reversed(self.steps.values())), 0)

    def read_new_lines(self) -> None:
        for line in (line for file in self._files for line in file.new_lines()):
            with contextlib.suppress(LookupError, TypeError, ValueError):
                self._note(dict_at(json.loads(line)))

    def _note(self, record: Record) -> None:
        removed = [record.get("$rewindTo"), *dict_at(record, "$patch").get("removeIds", ())]
        self._is_first_removed |= bool(self._first_request) and self._first_request in removed
        match record:
            case {"type": "gemini", "id": str(step)}:  # Written again whenever it changes.
                self.steps[step] = (str(record.get("model")), _stats(record.get("tokens")))
                number = list(self.steps).index(step)
                for call in record.get("toolCalls") or ():
                    self.calls[call["id"]] = (number, str(call["name"]), dict_at(call, "args"))
                self._note_reply(record)
            case {"$rewindTo": _} | {"$patch": {"removeIds": _}} if self.last == "request":
                self.last = "rollback"
            case {"type": "user", "content": [{"text": str(text)}, *_]} if text.startswith(CONTEXT):
                pass
            case {"type": "user", "content": list(pieces)}:
                self.last, self._first_request = "request", self._first_request or record.get("id")
                for piece in pieces:
                    match piece:
                        case {"functionResponse": {"id": id, "response": {"error": str(error)}}}:
                            self.errors[id] = error

    def _note_reply(self, record: Record) -> None:
        content = record.get("content")
        if record.get("toolCalls"):
            self.last = "calls"
        elif isinstance(content, str):
            is_uncounted = not record.get("tokens") and self.charges()
            self.last, self.reply = "uncounted reply" if is_uncounted else "reply", content
        elif not content:  # Any other list is a message that gemini made up or copied.
            self.last, self.reply = "reply", ""

    def charges(self) -> list[Charge]:
        models: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for model, stats in self.steps.values():
            models[model].update(stats)
        return [charge(model, stats) for model, stats in models.items() if stats["total_tokens"]]


def _stats(tokens: object) -> dict[str, int]:
    if not isinstance(tokens, dict):
        return {}
    counts = {f"{name}_tokens": int(tokens[name]) for name in ("input", "output", "total")}
    return counts | {"cached": int(tokens.get("cached", 0))}
