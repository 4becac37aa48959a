"""A turn's files as content blocks."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ...limits import MB
from ...protocols.json_lines import Record, dict_at
from ..turn import Turn

_EMBEDDED_BYTES = 1 * MB


def files(turn: Turn, abilities: Record) -> list[Record]:
    """Those that the prompt names come too, as an agent may refuse to read outside its folder."""
    found = sorted(turn.attachments_dir.rglob("*")) if turn.attachments_dir else []
    named = [path for path in found if path.is_file() and str(path) in turn.prompt]
    can_embed = bool(dict_at(abilities, "promptCapabilities").get("embeddedContext"))
    return [_file(path, can_embed) for path in named]


def _file(path: Path, can_embed: bool) -> Record:
    if can_embed and path.stat().st_size <= _EMBEDDED_BYTES:
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in (text := path.read_bytes().decode("utf-8-sig")):
                return {"type": "resource", "resource": {"uri": path.as_uri(), "text": text}}
    return {"type": "resource_link", "uri": path.as_uri(), "name": path.name}
