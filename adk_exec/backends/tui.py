"""What must be known to drive a CLI's own terminal interface. Each backend has a subclass."""

from __future__ import annotations

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ..errors import CrashError
from ..files import GrowingFile, read_regular
from ..process import Command
from ..protocols.json_lines import Record
from .turn import Failure


@dataclass(frozen=True)
class Prompt:
    text: str


@dataclass(frozen=True)
class Work:
    """The turn goes on, even if it seemed to have ended."""


@dataclass(frozen=True)
class End:
    message: str | None = None
    failure: Failure | None = None


TranscriptEntry = Prompt | Work | End
INTERRUPTED = Failure(CrashError, "the turn was interrupted")


def holds(recorded: str, sent: str) -> bool:
    """Whether a recorded prompt has the sent one in it. Editors change white space."""
    return "".join(sent.split()) in "".join(recorded.split())


class Tui(ABC):
    """The patterns are searched for in the screen's text, with `^` and `$` at each line."""

    ready: ClassVar[str]
    """Its input box. It must match no dialog, where Enter would be an answer."""
    dialogs: ClassVar[str]
    """Questions that are known to block. They count only while there is no input box."""
    busy: ClassVar[str | None] = None
    """For a transcript in which an `End` can be taken back: the sign that it will be."""
    clear_key: ClassVar[str | None] = None
    """The key that empties its input box, if it puts a refused prompt back there."""
    claims: ClassVar[bool] = False
    """The session cannot be named beforehand, so first prompts take turns and `claim` finds it."""
    session_files: ClassVar[str | None] = None
    """Where `claim` looks: a pattern under `memory["folder"]`."""

    def __init__(self, memory: dict[str, str]) -> None:
        self.memory = memory
        """How to find the transcript. It is stored for later commands, so it holds no secret."""
        self.warnings: list[str] = []
        self._file: GrowingFile | None = None
        self._entries: list[TranscriptEntry] = []

    @abstractmethod
    def command(self, cli: Any) -> Command:
        """How to start it, given an instance of its backend. Fills `memory`."""

    def claim(self, prompt: str, since: float) -> None:
        """Remember the session that began with this prompt after that time, if there is one."""
        folder = Path(self.memory.get("folder", ""))
        for path in folder.glob(self.session_files) if self.session_files else ():
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < since:
                    continue
                entries = [m for line in read_regular(path).splitlines() for m in self._read(line)]
                prompts = [entry.text for entry in entries if isinstance(entry, Prompt)]
                if len(prompts) == 1 and holds(prompts[0], prompt):
                    self.memory["pattern"] = str(path.relative_to(folder))

    def transcript(self, pid: int) -> Path | None:
        """Its file of JSON lines, once there is one. `pid` is an ancestor of the CLI."""
        if "pattern" not in self.memory:
            return None
        return next(Path(self.memory["folder"]).glob(self.memory["pattern"]), None)

    def translate(self, record: Record) -> Iterable[TranscriptEntry]:
        return ()

    def entries(self, pid: int) -> Sequence[TranscriptEntry]:
        """The whole conversation so far."""
        if not self._file and (path := self.transcript(pid)):
            self._file = GrowingFile(path)
        for line in self._file.new_lines() if self._file else ():
            self._entries += self._read(line)
        return self._entries

    def _read(self, line: bytes) -> Iterator[TranscriptEntry]:
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            yield from self.translate(json.loads(line))
