"""Small JSON files in the state directory, each stamped with the version of its format."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .errors import ConfigError
from .files import write_atomically

FORMAT = 1


def write_record(path: Path, record: dict[str, Any]) -> None:
    data = json.dumps({"format": FORMAT} | record, indent=2).encode()
    try:
        write_atomically(path, data, 0o600)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None


def read_record(path: Path, *required: str) -> dict[str, Any] | None:
    """None if there is no such file. One that we cannot read is reported, never replaced."""
    try:
        record = json.loads(path.read_bytes())
        if (version := record.pop("format")) != FORMAT:
            raise ConfigError(f"{path} has format {version}, from a newer adk-exec; upgrade")
        return {key: record[key] for key in required} | dict(record)
    except FileNotFoundError:
        return None
    except ConfigError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ConfigError(f"{path} is damaged ({error!r}); repair or remove it") from None
