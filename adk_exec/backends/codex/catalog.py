"""Codex's model catalog, which gives a model tools that no setting removes. It is internal."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import json
import shutil
import time
import uuid
import weakref
from pathlib import Path

from ...process import Capture, Child, Command
from ...protocols.json_lines import Record
from ...settings import state_directory
from ..config_files import parse_object, read_object
from ..turn import Turn
from . import billing, launcher
from .description import CodexDescription
from .settings import Config, codex_home

_NO_TOOLS: Record = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
# They are nearly all of its megabyte, and the short prompt replaces them.
_NO_PROMPTS: Record = {"base_instructions": "", "model_messages": None}
_FRESH_SECONDS = 24 * 3600
_ASKING_SECONDS = 10
_locks: weakref.WeakValueDictionary[object, asyncio.Lock] = weakref.WeakValueDictionary()


def path_without_tools(turn: Turn) -> Path:
    options = turn.options
    setup = (_files(turn), options.cmd, options.extra_args, bool(turn.endpoint), turn.route)
    name = hashlib.sha256(repr(setup).encode()).hexdigest()[:32]
    return state_directory("codex") / f"models-{name}.json"


async def store_without_tools(turn: Turn) -> bool:
    """False if codex gives none in the form that we know."""
    path = path_without_tools(turn)
    async with _locks.setdefault((asyncio.get_running_loop(), path), asyncio.Lock()):
        stored_at, changed_at = _changed_at(path), max(map(_changed_at, _files(turn)))
        if stored_at > max(changed_at, time.time() - _FRESH_SECONDS):
            return True
        models = await _models(turn)
        if not any("apply_patch_tool_type" in model for model in models):
            return False
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        draft.write_text(json.dumps({"models": [m | _NO_TOOLS | _NO_PROMPTS for m in models]}))
        draft.replace(path)
        return True


async def instructions(turn: Turn, model: str | None) -> str | None:
    """Codex's own system prompt for that model."""
    named = (each for each in await _models(turn) if each.get("slug") == model)
    return next((each.get("base_instructions") for each in named), None)


def _program(turn: Turn) -> tuple[str, ...]:
    return CodexDescription.bare_program(turn.options, turn.env)


def _files(turn: Turn) -> list[Path]:
    """Those that the catalog depends on."""
    name, config = _program(turn)[0], Config(turn.options, turn.env)
    program = Path(shutil.which(name, path=turn.env.get("PATH")) or name)
    own = filter(None, [_users_catalog(turn)])
    return [program, codex_home(turn.env) / "auth.json", *config.files, *own]


def _users_catalog(turn: Turn) -> Path | None:
    config = Config(turn.options, turn.env)
    if not (name := config.get("model_catalog_json")):
        return None
    if name.startswith("~/"):
        return turn.home / name[2:]
    is_flag = config.has_flag_for("model_catalog_json")
    return (turn.run_dir if is_flag else codex_home(turn.env)) / name


def _changed_at(path: Path) -> float:
    try:
        return path.stat().st_ctime  # A package manager may set the other time to a fixed one.
    except OSError:
        return 0


async def _models(turn: Turn) -> list[Record]:
    own = _users_catalog(turn)
    models = (read_object(own) if own else await _ask(turn)).get("models")
    return [each for each in models if isinstance(each, dict)] if isinstance(models, list) else []


async def _ask(turn: Turn) -> Record:
    config = Config(turn.options, turn.env)
    argv = [*launcher.bypassed(_program(turn), turn), "debug", "models", *config.shared_flags]
    # It would ask the user's usual provider, which is not this run's.
    argv += ["--bundled"] if turn.endpoint or config.profile else []
    command, output = Command(argv, billing.variables(turn.route, turn.env)), b""
    with contextlib.suppress(TimeoutError):
        # Not in the repository, whose settings could name a catalog.
        starting = Child.start(command, turn.scratch, turn.env, Capture(), Capture())
        async with asyncio.timeout(_ASKING_SECONDS), starting as child:
            child.stdin.end()
            while chunk := await child.read():
                output += chunk
    return parse_object(output)
