"""Copying a conversation by export and import. Its own fork keeps the original's directory."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import CrashError, ProgramNotFoundError, shorten
from ...files import write_atomically
from ...process import Capture, Child, Command, OutputTooLarge
from ...protocols.json_lines import Record
from ..arguments import Arguments
from ..config_files import parse_object
from ..turn import Turn
from . import equipment, permissions
from .transcript import new_id

_NOT_COPIED = {"parentID", "workspaceID", "permission", "share", "summary", "cost", "tokens"}
_ID_FIELDS = {"id", "sessionID", "messageID", "parentID", "partID", "tail_start_id"}
_SORTED_CHARACTERS = 16  # Of an id, those that tell its kind and its time.


async def copy_session(turn: Turn, program: Sequence[str]) -> str | None:
    if not (fork := turn.fork):
        return None
    arguments = Arguments(program, turn.options.extra_args or (), "run")
    equipment.check_arguments(turn, arguments)
    program = program[: program.index("run", 1)] if "run" in program[1:] else program
    # It takes the directory from where it runs, and loads the settings there as a turn does.
    folder = turn.run_dir / (arguments.given("--dir") or "")
    env = permissions.variables(turn, permissions.unattended_rules(turn)) | {"OPENCODE_PURE": "1"}
    path = turn.scratch / "fork.json"
    try:
        if not fork.session_id.startswith("ses"):
            raise ValueError("opencode has no session with such an id")
        exporting = Command([*program, "export", fork.session_id], env, spool=True)
        copy = _copy(parse_object(await _output(exporting, folder, turn)), fork.at)
        write_atomically(path, json.dumps(copy).encode(), 0o600)
        said = await _output(Command([*program, "import", str(path)], env), folder, turn)
        if copy["info"]["id"].encode() not in said:
            raise ValueError("opencode did not import the copy")
    except (LookupError, TypeError, ValueError, OSError, OutputTooLarge) as error:
        kind = ProgramNotFoundError if isinstance(error, FileNotFoundError) else CrashError
        cause = f"its export is of an unknown form ({error})" if type(error) is KeyError else error
        raise kind(f"the session {fork.session_id} could not be copied: {cause}") from None
    finally:
        path.unlink(missing_ok=True)
    return str(copy["info"]["id"])


async def _output(command: Command, folder: Path, turn: Turn) -> bytes:
    stderr, chunks = Capture(), []
    async with Child.start(command, folder, turn.env, Capture(), stderr) as child:
        child.stdin.end()
        while chunk := await child.read():
            chunks.append(chunk)
        if child.status:
            raise ValueError(shorten(stderr.text().strip(), 1000) or f"exit code {child.status}")
    return b"".join(chunks)


def _copy(exported: Record, at: float | None) -> Record:
    messages, info = exported["messages"], exported["info"]
    later = (n for n, message in enumerate(messages) if _is_later_prompt(message, at))
    messages = messages[: next(later, None)]
    old = [each["id"] for message in messages for each in (message["info"], *message["parts"])]
    mark = os.urandom(4).hex()
    ids = {key: f"{key[:_SORTED_CHARACTERS]}{n:06x}{mark}" for n, key in enumerate(sorted(old))}
    ids[info["id"]] = new_id("ses")

    def renamed(record: Record) -> dict[str, Any]:
        return {k: ids.get(v, v) if k in _ID_FIELDS else v for k, v in record.items()}

    kept = {key: value for key, value in renamed(info).items() if key not in _NOT_COPIED}
    kept["time"] = dict.fromkeys(("created", "updated"), int(time.time() * 1000))
    if (undone := kept.pop("revert", None)) and undone["messageID"] in ids:
        kept["revert"] = renamed({k: v for k, v in undone.items() if k in _ID_FIELDS})
    copies = [{"info": renamed(m["info"]), "parts": [*map(renamed, m["parts"])]} for m in messages]
    return {"info": kept, "messages": copies}


def _is_later_prompt(message: Record, at: float | None) -> bool:
    """Those that it writes itself, to compact, belong to the turn that is under way."""
    info = message["info"]
    if at is None or info["role"] != "user" or info["time"]["created"] <= at * 1000:
        return False
    return any(p["type"] != "compaction" and not p.get("synthetic") for p in message["parts"])
