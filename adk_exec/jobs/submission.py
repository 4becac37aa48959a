"""What a job keeps of the command that made it, besides its options.

The first worker on SQLite gets a job's environment from the command that made the job, through a
private socket. A waiting command hands it to a replacement too. With none waiting, the
replacement's own environment applies, and a job whose values it lacks fails and names them. Any
other worker uses its own environment, and leaves such a job to another.

A job also gets the umask and niceness of its command and, on SQLite, its resource limits. A process
cannot undo its own niceness or hard limits. So an idle on-demand worker that is stricter than a
command makes way for a new one, and a busy one causes a warning.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ..process.attributes import ProcessAttributes
from .machine import host_name, machine_id

_DIGEST_ROUNDS = 20_000


@dataclass(frozen=True)
class Start:
    """The git snapshot that a job's worktrees or workspace start from."""

    repository: str
    """The top of the submitter's checkout."""
    base: str
    commit: str
    """It differs from `base` in a workspace that already holds work."""
    nested: list[str]
    """The folders of nested repositories, which start empty."""
    branch: str | None
    """A workspace's branch in the submitter's repository."""
    taken: str
    programs: dict[str, str] = field(default_factory=dict)
    """By option, the path from the run directory to a program that is in the snapshot."""


@dataclass(frozen=True)
class Submission:
    """A job from format 1 has the defaults."""

    host: str = ""
    machine: str = ""
    digests: dict[str, str] = field(default_factory=dict)
    """A salted digest of each variable's value, by which another value is noticed."""
    process: str | None = None
    """The command's ProcessAttributes."""
    start: Start | None = None
    files: dict[str, str] = field(default_factory=dict)
    """The id under which each attached file is stored, by its path."""
    bound_to: list[str] | None = None
    """The id and host of the only machine that can run it."""

    @classmethod
    def of_this_process(cls, variables: Mapping[str, str], *, is_local: bool) -> Self:
        """Resource limits suit only the machine that they were set on."""
        attributes = ProcessAttributes.of_this_process(with_limits=is_local)
        return cls(host_name(), machine_id(), process=str(attributes)).with_values(variables)

    @classmethod
    def from_json(cls, data: Mapping[str, Any] | None) -> Self:
        values = dict(data or {})
        start = values.pop("start", None)
        return cls(**values, start=Start(**start) if start else None)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def with_values(self, variables: Mapping[str, str]) -> Self:
        digests = {name: _digest(value, os.urandom(8).hex()) for name, value in variables.items()}
        return dataclasses.replace(self, digests=digests)

    @property
    def is_from_here(self) -> bool:
        return self.machine == machine_id()

    def bound_here(self) -> Self:
        return dataclasses.replace(self, bound_to=[machine_id(), host_name()])

    def differing(self, environment: Mapping[str, str]) -> list[str]:
        """The variables that `environment` lacks, or gives another value."""
        return [n for n, digest in self.digests.items() if not matches(digest, environment.get(n))]


def matches(digest: str, value: str | None) -> bool:
    return value is not None and _digest(value, digest.partition(":")[0]) == digest


@functools.lru_cache(maxsize=1024)  # It is slow on purpose, and a worker asks for every item.
def _digest(value: str, salt: str) -> str:
    derived = hashlib.pbkdf2_hmac("sha256", os.fsencode(value), salt.encode(), _DIGEST_ROUNDS, 16)
    return f"{salt}:{derived.hex()}"
