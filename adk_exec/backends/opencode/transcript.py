"""OpenCode's database of sessions, for what its event stream leaves out."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...protocols.json_lines import Record
from ..config_files import home_of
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


class Transcript:
    """A database that is missing, busy or of another shape tells nothing."""

    def __init__(self, env: Mapping[str, str]) -> None:
        shared = env.get("XDG_DATA_HOME") or Path(home_of(env), ".local/share")
        self.path = Path(shared, "opencode", env.get("OPENCODE_DB") or "opencode.db").absolute()

    def directory(self, session: str) -> Path | None:
        row = self._row("SELECT directory FROM session WHERE id = ?", session)
        return Path(row[0]) if row and row[0] else None

    def model(self, message: str) -> tuple[str, str] | None:
        """The provider and the model that wrote a message."""
        fields = "json_extract(data, '$.providerID'), json_extract(data, '$.modelID')"
        row = self._row(f"SELECT {fields} FROM message WHERE id = ?", message)
        return (row[0], row[1]) if row and all(row) else None

    def is_summary(self, message: str) -> bool:
        query = "SELECT json_extract(data, '$.summary') FROM message WHERE id = ?"
        return bool(self._row(query, message) == (1,))

    def is_answering(self, session: str) -> bool:
        """Whether a session's last message is a prompt, or a reply that is not complete."""
        query = (
            "SELECT json_extract(data, '$.time.completed') FROM message WHERE session_id = ? "
            "ORDER BY time_created DESC, id DESC LIMIT 1"
        )
        return bool(self._row(query, session) == (None,))

    def latest(self, session: str) -> int:
        """When a session's last message was made."""
        row = self._row("SELECT max(time_created) FROM message WHERE session_id = ?", session)
        return row[0] if row and row[0] else 0

    def steps(self, session: str, since: int) -> list[Step]:
        messages = read_messages(self.path, session, since)
        return [step for info, step in messages if info.get("role") == "assistant"]

    def replies(self, session: str, since: int) -> list[Record]:
        """The model's messages after that time, one for each request."""
        query = (
            "SELECT data FROM message WHERE session_id = ? AND time_created > ? "
            "AND json_extract(data, '$.role') = 'assistant' ORDER BY time_created, id"
        )
        return [json.loads(data) for (data,) in read_rows(self.path, query, session, since)]

    def _row(self, query: str, key: str) -> Any:
        return next(iter(read_rows(self.path, query, key)), None)


def read_messages(path: Path, session: str, since: int = 0) -> list[tuple[Record, Step]]:
    """A session's messages after that time. Of a prompt's `Step`, only the text has a meaning."""
    messages: list[tuple[Record, Step]] = []
    for data, text, calls_tools in read_rows(path, _MESSAGES, session, since):
        info = json.loads(data)
        finish = info.get("finish") if "completed" in info.get("time", ()) else None
        is_summary = info.get("summary") is True
        step = Step(text or "", finish, info.get("error"), bool(calls_tools), is_summary)
        if messages and messages[-1][1].is_summary and info.get("role") == "user":
            messages[-1][1].replaces_prompt = not text
        messages.append((info, step))
    return messages


def read_rows(path: Path, query: str, *keys: object) -> list[Any]:
    import sqlite3  # Only a run needs it.

    with contextlib.suppress(sqlite3.Error, UnicodeError, OSError):
        if path.is_file():  # SQLite would wait for ever on a pipe.
            database = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0.2)
            with contextlib.closing(database):
                return database.execute(query, keys).fetchall()
    return []
