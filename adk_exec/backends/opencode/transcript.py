"""OpenCode's database of sessions, for what its event stream leaves out."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ...protocols.json_lines import Record
from ..config_files import home_of, parse_object
from .outcome import Step

# A request that is retried starts a second step in its message, and leaves the first one's text.
_MESSAGES = """
SELECT data, (
    SELECT group_concat(text, '') FROM (
        SELECT json_extract(data, '$.text') AS text FROM part
        WHERE message_id = message.id AND json_extract(data, '$.type') = 'text'
        AND json_extract(data, '$.metadata.compaction_continue') IS NULL AND id > (
            SELECT coalesce(max(id), '') FROM part WHERE message_id = message.id AND (
                json_extract(data, '$.type') = 'step-start'
                OR json_extract(data, '$.metadata.providerExecuted')
            )
        ) ORDER BY id
    )
), EXISTS (
    SELECT 1 FROM part WHERE message_id = message.id AND json_extract(data, '$.type') = 'tool'
    AND json_extract(data, '$.metadata.providerExecuted') IS NULL
    AND json_extract(data, '$.state.metadata.interrupted') IS NULL
) FROM message WHERE session_id = ? AND time_created > ? ORDER BY time_created, id
"""
_ANSWERED = """
SELECT json_extract(data, '$.parentID') FROM message WHERE session_id = ? AND EXISTS (
    SELECT 1 FROM part WHERE message_id = message.id
    AND json_extract(data, '$.type') IN ('text', 'reasoning', 'tool', 'step-finish')
)
"""


def new_id(kind: Literal["msg", "ses"]) -> str:
    """Like its own, which sort by time: a session's with the newest first."""
    ticks = time.time_ns() // 1_000_000 * 4096
    return f"{kind}_{(~ticks if kind == 'ses' else ticks) % 2**48:012x}{os.urandom(7).hex()}"


def database_of(env: Mapping[str, str]) -> Path:
    shared = env.get("XDG_DATA_HOME") or Path(home_of(env), ".local/share")
    return Path(shared, "opencode", env.get("OPENCODE_DB") or "opencode.db").absolute()


class Transcript:
    """A database that is missing, busy or of another shape tells nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def directory(self, session: str) -> Path | None:
        found = self._value("SELECT directory FROM session WHERE id = ?", session)
        return Path(found) if found else None

    def message(self, key: str) -> Record:
        return parse_object(self._value("SELECT data FROM message WHERE id = ?", key) or "")

    def is_summary(self, message: str) -> bool:
        return self.message(message).get("summary") is True

    def is_answering(self, session: str) -> bool:
        """Whether a session's last message is a prompt, or a reply that is not complete."""
        query = (
            "SELECT json_extract(data, '$.time.completed') IS NULL FROM message "
            "WHERE session_id = ? ORDER BY time_created DESC, id DESC LIMIT 1"
        )
        return bool(self._value(query, session))

    def answered(self, session: str) -> set[str]:
        """The prompts to which the model has given at least a part of a reply."""
        return {key for (key,) in self.rows(_ANSWERED, session)}

    def last_prompt(self, session: str) -> Record:
        query = (
            "SELECT data FROM message WHERE session_id = ? "
            "AND json_extract(data, '$.role') = 'user' ORDER BY time_created DESC LIMIT 1"
        )
        return parse_object(self._value(query, session) or "")

    def latest(self, session: str) -> int:
        """When a session's last message was made."""
        query = "SELECT max(time_created) FROM message WHERE session_id = ?"
        return self._value(query, session) or 0

    def replies(self, session: str, since: int) -> list[tuple[Record, Step]]:
        """The model's messages after that time, one for each request."""
        return [m for m in self.messages(session, since) if m[0].get("role") == "assistant"]

    def messages(self, session: str, since: int = 0) -> list[tuple[Record, Step]]:
        """Those after that time. Of a prompt's `Step`, only the text has a meaning."""
        messages: list[tuple[Record, Step]] = []
        for data, text, calls_tools in self.rows(_MESSAGES, session, since):
            info = json.loads(data)
            finish = info.get("finish") if "completed" in info.get("time", ()) else None
            is_summary = info.get("summary") is True
            step = Step(text or "", finish, info.get("error"), bool(calls_tools), is_summary)
            if messages and messages[-1][1].is_summary and info.get("role") == "user":
                messages[-1][1].replaces_prompt = not text
            messages.append((info, step))
        return messages

    def rows(self, query: str, *keys: object) -> list[Any]:
        import sqlite3  # Only a run needs it.

        with contextlib.suppress(sqlite3.Error, UnicodeError, OSError):
            if self.path.is_file():  # SQLite would wait for ever on a pipe.
                database = sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True, timeout=0.2)
                with contextlib.closing(database):
                    return database.execute(query, keys).fetchall()
        return []

    def _value(self, query: str, key: str) -> Any:
        return next((row[0] for row in self.rows(query, key)), None)
