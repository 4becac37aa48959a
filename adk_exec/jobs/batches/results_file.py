"""A batch's results file."""

from __future__ import annotations

import os
from pathlib import Path

from ...errors import ConfigError
from ...files import replacing
from .csv_results import write_csv
from .records import Batch


def results_path(out: Path, source: object) -> Path:
    path = out.expanduser().resolve()
    if isinstance(source, Path) and path == source.expanduser().resolve():
        raise ConfigError(f"the results would replace the inputs in {path}; name another file")
    if (path.exists() and not path.is_file()) or not os.access(path.parent, os.W_OK):
        raise ConfigError(
            f"cannot write the results to {path}; name a file in a folder that exists"
        )
    return path


def write_results(batch: Batch) -> None:
    if batch.out is None:
        return
    try:
        with replacing(batch.out) as file:
            if batch.format == "csv":
                write_csv(batch, file)
            else:
                file.writelines(f"{item.to_line()}\n".encode() for item in batch.items(typed=False))
    except OSError as error:
        raise ConfigError(
            f"cannot write {batch.out}: {error.strerror}. The results are kept: run the batch again"
        ) from None
