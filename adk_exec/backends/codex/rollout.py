"""Codex's transcript of a thread, for what its event stream leaves out.

The stream names no model, gives no usage for a failed turn, counts tokens from the thread's
beginning, and leaves out the calls that the sandbox refused.
"""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import json
import re
from pathlib import Path

from ...files import open_regular
from ...results import Denial
from ...usage import Tokens
from ..base import Record

_WANTED = (b"token_", b"turn_context", b"_meta", b"call_output", b"thread_settings")
# A failed command in Linux's words, then in those of macOS. Code mode wraps it in JSON.
_REFUSALS = {
    "shell": re.compile(
        r'(exited with code |"exit_code":)[1-9].*(Read-only file system|Operation not permitted)',
        re.S,
    ),
    "apply_patch": re.compile(r"^patch rejected: ", re.M),
}


def tokens_of(usage: Record) -> Tokens:
    read, written = usage.get("cached_input_tokens", 0), usage.get("cache_write_input_tokens", 0)
    return Tokens(
        input=max(0, usage["input_tokens"] - read - written),
        cache_read=read,
        cache_write=written,
        output=int(usage["output_tokens"]),
        reasoning=int(usage.get("reasoning_output_tokens", 0)),
    )


class Rollout:
    def __init__(self, home: Path, memory: Path) -> None:
        self._sessions, self._memory = home / "sessions", memory
        self._path: Path | None = None
        self._offset = 0
        self.total = Tokens()
        self.model: str | None = None
        self.provider: str | None = None
        self.denials: list[Denial] = []
        self._is_fast = False

    @property
    def began_slow(self) -> bool:
        """False while nothing is known."""
        return self._offset > 0 and not self._is_fast

    def catch_up(self, thread: str | None) -> None:
        """Read the lines written since the last call. A missing transcript tells nothing."""
        if thread and not self._path:
            pattern = f"*/*/*/rollout-*-{glob.escape(thread)}.jsonl"
            self._path = next(self._sessions.glob(pattern), None)
        if not self._path:
            return
        with contextlib.suppress(OSError), open_regular(self._path) as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if any(kind in line[:200] for kind in _WANTED):
                    with contextlib.suppress(ValueError, LookupError, TypeError):
                        self._note(json.loads(line)["payload"])

    def count(self, total: Tokens) -> None:
        """The stream and the transcript both give the thread's total, and either may lag."""
        self.total = max(total, self.total, key=lambda tokens: tokens.total)

    def remember(self, thread: str | None) -> None:
        """Keep the total for a later attempt, if the transcript is on another machine."""
        if thread and not self._path:
            with contextlib.suppress(OSError):
                self._memory.write_text(json.dumps({thread: dataclasses.asdict(self.total)}))

    def recall(self, thread: str | None) -> None:
        if thread and not self._path:
            with contextlib.suppress(OSError, KeyError):
                self.count(Tokens(**json.loads(self._memory.read_text())[thread]))

    def _note(self, payload: Record) -> None:
        match payload:
            case {"thread_token_usage": usage} | {"info": {"total_token_usage": usage}}:
                self.count(tokens_of(usage))
            case {"type": "function_call_output" | "custom_tool_call_output", "output": output}:
                parts = [{"text": output}] if isinstance(output, str) else output
                text = "\n".join(part["text"] for part in parts if "text" in part)
                ends = text[:1000] + text[1000:][-3000:]
                self.denials += [Denial(t) for t, words in _REFUSALS.items() if words.search(ends)]
            case {"thread_settings": {"service_tier": "priority" | "fast"}}:
                self._is_fast = True
            case {"model_provider": str(provider)}:
                self.provider = provider
            case {"model": str(model)}:
                self.model = model
