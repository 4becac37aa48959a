"""Codex's transcript of a thread, for what its event stream leaves out.

The stream names no model, gives no usage for a failed turn, and counts tokens from the thread's
beginning.
"""

from __future__ import annotations

import contextlib
import glob
import json
from collections.abc import Mapping
from pathlib import Path

from ...usage import Tokens
from ..base import Record


def codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex"))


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
    def __init__(self, home: Path) -> None:
        self._sessions = home / "sessions"
        self._path: Path | None = None
        self._offset = 0
        self.total = Tokens()
        self.model: str | None = None
        self.provider: str | None = None

    def catch_up(self, thread: str | None) -> None:
        """Read the lines written since the last call. A missing transcript tells nothing."""
        if thread and not self._path:
            pattern = f"*/*/*/rollout-*-{glob.escape(thread)}.jsonl"
            self._path = next(self._sessions.glob(pattern), None)
        if not self._path:
            return
        with contextlib.suppress(OSError), self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if any(kind in line[:200] for kind in (b"token_", b"turn_context", b"_meta")):
                    with contextlib.suppress(ValueError, LookupError, TypeError):
                        self._note(json.loads(line)["payload"])

    def _note(self, payload: Record) -> None:
        match payload:
            case {"thread_token_usage": usage} | {"info": {"total_token_usage": usage}}:
                self.total = max(self.total, tokens_of(usage), key=lambda tokens: tokens.total)
            case {"model_provider": str(provider)}:
                self.provider = provider
            case {"model": str(model)}:
                self.model = model
