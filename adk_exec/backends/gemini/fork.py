"""Copying a conversation. gemini's own import takes a process, and its ACP mode has none."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import re
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from ...errors import ConfigError
from ...files import write_atomically
from ...protocols.json_lines import Record, dict_at, dicts_in
from ..arguments import Arguments
from ..config_files import parse_object, read_bytes
from ..equipment import Fork
from ..turn import Turn
from .projects import project_folder
from .settings import own_folder
from .transcript import CONTEXT

_OF_THE_ORIGINAL = ("sessionId", "projectHash", "lastUpdated", "summary", "directories")


def copy(turn: Turn, fork: Fork) -> str | None:
    """The copy's id, or None if nothing is left to copy."""
    arguments = Arguments(turn.options.cmd or ("gemini",), turn.options.extra_args or ())
    if arguments.given("--resume", "-r", "--session-file") is not None:
        raise ConfigError("gemini cannot fork while its own arguments choose a session too")
    folder = turn.run_dir / own_folder(turn.env)
    records = list(_until(_original(folder, fork.session_id), fork.at))
    if not any(map(_is_prompt, records)):
        return None
    session, now, root = str(uuid.uuid4()), datetime.now(UTC), turn.run_dir.resolve()
    times = dict.fromkeys(["startTime", "lastUpdated"], f"{now:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z")
    project = hashlib.sha256(bytes(root)).hexdigest()
    head = {"sessionId": session, "projectHash": project, **times, "kind": "main"}
    lines = "".join(f"{json.dumps(record)}\n" for record in [head, *_anonymous(records)])
    try:
        (chats := project_folder(folder, root) / "chats").mkdir(exist_ok=True)
        name = f"session-{now:%Y-%m-%dT%H-%M}-{session[:8]}.jsonl"
        write_atomically(chats / name, lines.encode(), 0o600)
    except OSError as error:
        raise ConfigError(f"the session {fork.session_id} cannot be copied: {error}") from None
    return session


def _original(folder: Path, session: str) -> list[Record]:
    """Loading a session can leave an empty file with the same id."""
    pattern = f"tmp/*/chats/session-*-{glob.escape(session[:8])}.jsonl"
    found = []
    for path in folder.glob(pattern) if re.fullmatch(r"[\w-]+", session) else ():
        # A line that is still being written comes out empty.
        records = [*filter(None, map(parse_object, read_bytes(path).splitlines()))]
        if records and records[0].get("sessionId") == session:
            with contextlib.suppress(OSError):
                found.append(((any(map(_is_prompt, records)), path.stat().st_mtime), records))
    if not found:
        raise ConfigError(f"gemini has no session {session} in {folder}")
    return max(found, key=lambda each: each[0])[1]


def _until(records: list[Record], at: float | None) -> Iterator[Record]:
    """The file is only ever added to, so its start is the conversation as it once was."""
    for record in records:
        if at is not None and _is_prompt(record) and _time(record) > at:
            return
        yield record


def _is_prompt(record: Record) -> bool:
    if record.get("type") != "user":
        return any(map(_is_prompt, dicts_in(dict_at(record, "$set").get("messages"))))
    parts = dicts_in(record.get("content"))
    is_context = parts and str(parts[0].get("text")).startswith(CONTEXT)
    return not (is_context or any("functionResponse" in part for part in parts))


def _time(record: Record) -> float:
    try:
        return datetime.fromisoformat(str(record.get("timestamp"))).timestamp()
    except ValueError:
        return 0.0


def _anonymous(records: list[Record]) -> Iterator[Record]:
    for record in records:
        if "$set" in record:
            changes = dict_at(record, "$set")
            if kept := {k: v for k, v in changes.items() if k not in _OF_THE_ORIGINAL}:
                yield {"$set": kept}
        elif "sessionId" not in record:
            yield record
