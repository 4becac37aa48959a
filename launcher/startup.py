"""What a one-shot process may skip, since it lives for one run. Together, a fifth of its time."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    """No collections while modules load, and an asyncio without TLS, which a run never uses."""
    gc.disable()
    if "ssl" not in sys.modules:
        sys.modules["ssl"] = None  # type: ignore[assignment]
        import asyncio  # noqa: F401

        del sys.modules["ssl"]
    try:
        yield
    finally:
        gc.freeze()  # The collection at exit then skips them too.
        gc.set_threshold(50_000)  # Above what jsonschema makes as it loads.
        gc.enable()
