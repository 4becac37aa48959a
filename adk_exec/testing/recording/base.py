"""What recording and replaying have in common."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...runner.interception import Interceptor
from ...runner.plan import Plan
from .problems import Problems


class Mode(Interceptor):
    def __init__(self, path: Path, named: Mapping[str, Path], problems: Problems) -> None:
        self.path, self.named, self.problems = path, named, problems
        self.lock = threading.RLock()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        Interceptor.current = self
        try:
            yield
        finally:
            Interceptor.current = None

    def require_local(self, plan: Plan) -> None:
        """A replay would run the checks, and so the agent's code, outside the sandbox."""
        if plan.options.is_remote:
            raise self.problems.add("a run with docker or modal cannot be recorded or replayed")

    def finish(self) -> None:
        """The block has ended with no error. Raises RecordingError."""
        raise NotImplementedError
