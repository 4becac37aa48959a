"""Token counts and cost, in the same terms for every CLI."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Tokens:
    """Counts that do not overlap, except that `reasoning` is a part of `output`."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0

    @property
    def total(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(**{name: n + getattr(other, name) for name, n in vars(self).items()})

    def __sub__(self, other: Tokens) -> Tokens:
        return Tokens(**{name: max(0, n - getattr(other, name)) for name, n in vars(self).items()})


@dataclass(frozen=True)
class Charge:
    """What one model was used for."""

    tokens: Tokens
    model: str | None = None
    provider: str | None = None
    reported_cost: float | None = None


@dataclass(frozen=True)
class Usage:
    """What an invocation, or one attempt of it, used."""

    agent: str
    charges: tuple[Charge, ...] = ()

    @classmethod
    def of(cls, agent: str, parts: Iterable[Usage]) -> Usage:
        return cls(agent, tuple(charge for part in parts for charge in part.charges))

    @property
    def tokens(self) -> Tokens:
        return sum((charge.tokens for charge in self.charges), Tokens())
