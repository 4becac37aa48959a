"""A node's log: its messages and events as JSON Lines, without secrets."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any

from ... import settings
from ..._secrets import MaskedStream, Masker
from ...events import Event, Reasoning, Text, ToolCall


def log_path(run: str, node: str) -> Path:
    return settings.state_directory("teams", run) / f"{node}.log"


class NodeLog:
    def __init__(self, path: Path, masker: Masker) -> None:
        self._path, self._masker = path, masker
        self._streams = {kind: MaskedStream(masker) for kind in (Reasoning.kind, Text.kind)}

    def event(self, event: Event) -> None:
        if isinstance(event, Text | Reasoning):
            self._record_text(event.kind, self._streams[event.kind].feed(event.text))
            return
        if isinstance(event, ToolCall):
            self.end_streams()
        self.record(event.to_json())

    def end_streams(self) -> None:
        for kind, stream in self._streams.items():
            self._record_text(kind, stream.flush())

    def record(self, record: dict[str, Any]) -> None:
        line = json.dumps(self._masker.masked_data(record), default=str)
        with contextlib.suppress(OSError), self._path.open("a") as file:  # It is only a log.
            file.write(f"{line}\n")

    def _record_text(self, kind: str, masked: str) -> None:
        if masked:
            self.record({"type": kind, "text": masked})
