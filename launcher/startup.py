"""Keeping the garbage collector out of a one-shot command's start-up.

The `command` benchmark's targets depend on it: see docs/performance.md.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For imports, which make many objects and almost no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # The collection at exit then skips them too.
        gc.set_threshold(50_000)  # Above what jsonschema makes as it loads.
        gc.enable()
