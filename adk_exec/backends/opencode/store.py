"""OpenCode's database of sessions, for what its event stream leaves out."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any


class Store:
    """A database that is missing, busy or of another shape tells nothing."""

    def __init__(self, env: Mapping[str, str]) -> None:
        shared = env.get("XDG_DATA_HOME") or Path(env.get("HOME") or Path.home(), ".local/share")
        self.path = Path(shared, "opencode/opencode.db").absolute()

    def directory(self, session: str) -> Path | None:
        row = self._row("SELECT directory FROM session WHERE id = ?", session)
        return Path(row[0]) if row and row[0] else None

    def model(self, message: str) -> tuple[str, str] | None:
        """The provider and the model that wrote a message."""
        fields = "json_extract(data, '$.providerID'), json_extract(data, '$.modelID')"
        row = self._row(f"SELECT {fields} FROM message WHERE id = ?", message)
        return (row[0], row[1]) if row and all(row) else None

    def latest(self, session: str) -> int:
        """When a session's last message was made."""
        row = self._row("SELECT max(time_created) FROM message WHERE session_id = ?", session)
        return row[0] if row and row[0] else 0

    def steps(self, session: str, since: int) -> list[dict[str, Any]]:
        """The model's messages after that time, one for each request."""
        query = (
            "SELECT data FROM message WHERE session_id = ? AND time_created > ? "
            "AND json_extract(data, '$.role') = 'assistant' ORDER BY time_created, id"
        )
        return [json.loads(data) for (data,) in read_rows(self.path, query, session, since)]

    def _row(self, query: str, key: str) -> Any:
        return next(iter(read_rows(self.path, query, key)), None)


def read_rows(path: Path, query: str, *keys: object) -> list[Any]:
    import sqlite3  # Only a run needs it.

    with contextlib.suppress(sqlite3.Error, UnicodeError, OSError):
        if path.is_file():  # SQLite would wait for ever on a pipe.
            database = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0.2)
            with contextlib.closing(database):
                return database.execute(query, keys).fetchall()
    return []
