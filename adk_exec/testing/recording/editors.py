"""While recording, agents that may edit one directory take turns, so that each edit has a run."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

_LISTENER_SECONDS = 5
"""A run that has waited this long for its listener may be waiting for the run that asks."""


class Editors:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._editing: dict[object, tuple[Sequence[Path], Callable[[], float]]] = {}

    def admit(
        self, editor: object, roots: Sequence[Path], watching_since: Callable[[], float]
    ) -> bool:
        with self._lock:
            for other, (held, since) in self._editing.items():
                overlaps = any(
                    one.is_relative_to(root) or root.is_relative_to(one)
                    for one in held
                    for root in roots
                )
                is_stuck = time.monotonic() - since() > _LISTENER_SECONDS
                if overlaps and other is not editor and not is_stuck:
                    return False
            self._editing[editor] = roots, watching_since
            return True

    def release(self, editor: object) -> None:
        with self._lock:
            self._editing.pop(editor, None)
