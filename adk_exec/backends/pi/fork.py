"""Starting pi on a copy of a conversation."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ...errors import ConfigError
from ...protocols.json_lines import dict_at
from ..arguments import Arguments
from ..config_files import parse_object, read_object
from ..equipment import Fork
from ..turn import Turn
from .folders import agent_folder, located

SESSION_FLAGS = ("--session", "--continue", "-c", "--resume", "-r", "--no-session")


def start_from_copy(arguments: Arguments, turn: Turn, fork: Fork) -> None:
    for flag in SESSION_FLAGS:
        if arguments.given(flag) is not None:
            raise ConfigError(f"pi cannot fork beside its own {flag}; leave that out")
    if fork.at is None:
        arguments.add("--fork", fork.session_id)
    elif lines := _lines_until(_find(arguments, turn, fork.session_id), fork.at):
        shortened = turn.scratch / "original.jsonl"
        shortened.write_bytes(b"".join(lines))
        arguments.add("--fork", str(shortened))


def _lines_until(path: Path, at: float) -> list[bytes]:
    """Those before the first later prompt, or none if that is the first of all."""
    kept, has_prompt = [], False
    with path.open("rb") as file:
        for line in file:
            message = dict_at(parse_object(line), "message")
            if message.get("role") == "user":
                if not isinstance(made := message.get("timestamp"), int | float):
                    raise ConfigError(f"fork_at cannot be used: a prompt in {path} has no time")
                if made > at * 1000:
                    break
                has_prompt = True
            kept.append(line)
    return kept if has_prompt else []


def _find(arguments: Arguments, turn: Turn, session: str) -> Path:
    """As for pi, a session is named by its file, its id or the start of its id."""
    if "/" in session or session.endswith(".jsonl"):
        if (path := located(session, turn.env, turn.run_dir)).is_file():
            return path
    else:
        files = [path for folder in _folders(arguments, turn) for path in folder.glob("*.jsonl")]
        # The name usually holds the id, which saves opening the others.
        named = [path for path in files if path.stem.endswith(f"_{session}")]
        found = {key: path for path in named or files if (key := _id(path)).startswith(session)}
        if session in found or len(found) == 1:
            return found.get(session) or found.popitem()[1]
    raise ConfigError(f"pi has no session {session!r} to fork")


def _folders(arguments: Arguments, turn: Turn) -> Iterator[Path]:
    home = agent_folder(arguments, turn.env, turn.run_dir)
    for chosen in (
        arguments.given("--session-dir"),
        turn.env.get("PI_CODING_AGENT_SESSION_DIR"),
        *(read_object(p / "settings.json").get("sessionDir") for p in (turn.run_dir / ".pi", home)),
    ):
        if chosen and isinstance(chosen, str):
            yield located(chosen, turn.env, turn.run_dir)
    yield from home.glob("sessions/*/")


def _id(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return str(parse_object(file.readline()).get("id", ""))
    except OSError:
        return ""
