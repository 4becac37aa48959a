"""Where the records are, and how many of them are kept.

history/<day>/<id>.jsonl    a record; the day is in UTC
history/unindexed/<id>      an empty file for each record that the index does not have yet
history/index.sqlite        it can be rebuilt from the records
"""

from __future__ import annotations

from pathlib import Path

from .. import settings
from ..config import Config
from ..errors import ConfigError, shorten
from ..frozen import frozen
from ..limits import MB

FORMAT = 1

_SWITCH = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}


@frozen
class Folder:
    path: Path
    most_days: float
    most_bytes: float

    @classmethod
    def of(cls, config: Config) -> Folder:
        days, megabytes = config.general.get("history_days"), config.general.get("history_mb")
        return cls(settings.home() / "history", days or 30, (megabytes or 500) * MB)

    @property
    def unindexed(self) -> Path:
        return self.path / "unindexed"

    @property
    def index(self) -> Path:
        return self.path / "index.sqlite"

    def record(self, id: str) -> Path:
        return record_path(id, self.path)


def record_path(id: str, folder: Path | None = None) -> Path:
    return (folder or settings.home() / "history") / id[:8] / f"{id}.jsonl"


def is_on(config: Config) -> bool:
    if (found := settings.setting("HISTORY")) is None:
        return bool(config.general.get("history", True))
    variable, value = found
    if value.lower() not in _SWITCH:
        raise ConfigError(f"{variable} must be on or off, not {shorten(value, 40)!r}")
    return _SWITCH[value.lower()]
