"""Starting claude on a copy of a conversation."""

from __future__ import annotations

import math
from datetime import datetime
from pathlib import Path

from ...errors import ConfigError
from ...files import write_atomically
from ...protocols.json_lines import Record, dict_at, text_of
from ..arguments import Arguments
from ..config_files import parse_object, read_bytes
from ..equipment import Fork
from ..turn import Turn


def add_flags(fork: Fork, turn: Turn, arguments: Arguments) -> None:
    if arguments.given("--resume", "-r", "--continue", "-c") is not None:
        raise ConfigError("fork names the conversation; leave out your own --resume or --continue")
    source = fork.session_id if fork.at is None else _shortened(fork.session_id, fork.at, turn)
    if source:
        arguments.add(f"--resume={source}")
        arguments.switch("--fork-session")


def _shortened(session_id: str, at: float, turn: Turn) -> Path | None:
    """The transcript as it was before its first later prompt, unless that is its first.

    claude's own --resume-session-at cannot name a message from before a compaction.
    """
    kept, has_prompt = [], False
    for line in _transcript(session_id, turn).splitlines(keepends=True):
        record = parse_object(line)
        if _is_prompt(record):
            if _is_later(record, at):
                break
            has_prompt = True
        elif record.get("isCompactSummary") and not has_prompt:  # A copy starts at its summary.
            if _is_later(record, at):
                raise ConfigError(
                    f"claude has only a summary of {session_id} as it was at that time; "
                    "fork the conversation that it was copied from"
                )
            has_prompt = True
        if record.get("type") != "queue-operation":  # One holds the prompt that is left out.
            kept.append(line)
    if not has_prompt:
        return None
    path = turn.scratch / "fork.jsonl"
    write_atomically(path, b"".join(kept), 0o600)
    return path


def _transcript(session_id: str, turn: Turn) -> bytes:
    home = turn.run_dir / (turn.env.get("CLAUDE_CONFIG_DIR") or turn.home / ".claude")
    found = [path for path in home.glob("projects/*/*.jsonl") if path.stem == session_id]
    if not (found and (data := read_bytes(max(found, key=lambda path: path.stat().st_mtime)))):
        raise ConfigError(f"claude has no conversation with the id {session_id} in {home}")
    return data


def _is_prompt(record: Record) -> bool:
    """claude's own notes to the model, and the results of tools, are `user` records too."""
    if record.get("type") != "user" or "toolUseResult" in record:
        return False
    if any(map(record.get, ("isSidechain", "isMeta", "isCompactSummary"))):
        return False
    if dict_at(record, "origin").get("kind") == "task-notification":
        return False
    text = text_of(dict_at(record, "message").get("content"))
    return bool(text) and not text.startswith("[Request interrupted")


def _is_later(record: Record, at: float) -> bool:
    try:
        written = datetime.fromisoformat(record["timestamp"]).timestamp()
    except (KeyError, TypeError, ValueError):
        raise ConfigError("claude's transcript lacks the times that fork_at needs") from None
    return round(written * 1000) >= math.floor(at * 1000)  # It keeps whole milliseconds.
