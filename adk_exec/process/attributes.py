"""What a process inherits besides its variables: its umask, niceness and resource limits."""

from __future__ import annotations

import os
import resource
from typing import Self

from ..frozen import frozen

VARIABLE = "ADK_EXEC_PROCESS"
"""If a run's environment has it, the guard gives the agent those attributes."""

_LIMITS = {getattr(resource, name): name for name in dir(resource) if name.startswith("RLIMIT_")}


@frozen
class ProcessAttributes:
    umask: int
    niceness: int
    limits: tuple[tuple[int, int, int], ...]
    """Each resource's number, soft limit and hard limit."""

    @classmethod
    def of_this_process(cls, *, with_limits: bool = True) -> Self:
        os.umask(umask := os.umask(0o077))  # It can be read only by setting it.
        limits = tuple((n, *resource.getrlimit(n)) for n in _LIMITS if with_limits)
        return cls(umask, os.getpriority(os.PRIO_PROCESS, 0), limits)

    @classmethod
    def parse(cls, text: str) -> Self:
        umask, niceness, *numbers = map(int, text.split())
        return cls(umask, niceness, tuple(zip(*[iter(numbers)] * 3, strict=True)))

    def __str__(self) -> str:
        numbers = (number for limit in self.limits for number in limit)
        return " ".join(map(str, (self.umask, self.niceness, *numbers)))

    def beyond(self, parent: ProcessAttributes) -> list[str]:
        """Which of these a child of `parent` cannot have, as only root may undo them."""
        ceilings = {number: hard for number, _, hard in parent.limits}
        unlimited = resource.RLIM_INFINITY
        names = [
            _LIMITS[number]
            for number, soft, _ in self.limits
            if (hard := ceilings.get(number, unlimited)) != unlimited
            and (soft == unlimited or soft > hard)
        ]
        return ["niceness"] * (self.niceness < parent.niceness) + names
