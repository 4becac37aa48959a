"""Token counts and cost, in the same terms for every CLI.

`Usage.to_json()` and `--usage` give these keys:

- `agent`, `provider` and `model` say who answered. Of several models, the most used is named.
- `inputTokens`, `cacheReadTokens`, `cacheWriteTokens` and `outputTokens` do not overlap, and add up
  to `totalTokens`. `reasoningOutputTokens` is a part of `outputTokens`.
- `usageStatus` is `reported` or `missing`.
- `cost` is null, or has dollars as `input`, `cacheRead`, `cacheWrite`, `output` and `total`. A
  CLI's own figure has only `total`.
- `costBasis` is `native-reported` or `api-list-price-estimate`. It is null if a model has no price,
  or if the two would be mixed.
- `billing.attempts` has each attempt's `route` and `usage`, with `reason` after a switch of route
  and `retryReason` after any other retry. If one has no usage, the total has no cost.

An estimate uses the offline tables of genai-prices, at base rates with no surcharge for a long
context. A reported cost of 0 counts as not reported.
"""

from __future__ import annotations

import math
from dataclasses import field
from typing import Any, Literal, cast

from .frozen import frozen
from .prices import dollars_per_token

__all__ = ["Billed", "Charge", "CostBasis", "Tokens", "Usage", "format_cost"]

CostBasis = Literal["native-reported", "api-list-price-estimate"]
_PRICED = {
    "input": "input",
    "cache_read": "cacheRead",
    "cache_write": "cacheWrite",
    "output": "output",
}
_MOST = 10**15  # Far above any real figure, and low enough that sums and prices stay finite.


def format_cost(dollars: float) -> str:
    """Such as `$1.25` or `$0.0031`: in cents, or else with two significant digits."""
    if not 0 < dollars < 0.1:
        return f"${dollars:,.2f}"
    return f"${dollars:.{1 - math.floor(math.log10(dollars))}f}"


def _valid_number(value: object) -> float | None:
    """What a CLI gave as a count or a cost, if it is one."""
    is_valid = isinstance(value, int | float) and not isinstance(value, bool) and value >= 0
    return min(cast(float, value), _MOST) if is_valid else None


@frozen
class Tokens:
    """Counts that do not overlap, except that `reasoning` is a part of `output`."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0

    def __post_init__(self) -> None:
        vars(self).update({name: int(_valid_number(n) or 0) for name, n in vars(self).items()})

    @property
    def total(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(**{name: n + getattr(other, name) for name, n in vars(self).items()})

    def __sub__(self, other: Tokens) -> Tokens:
        return Tokens(**{name: max(0, n - getattr(other, name)) for name, n in vars(self).items()})


@frozen
class Charge:
    """What one model was used for."""

    tokens: Tokens
    model: str | None = None
    provider: str | None = None
    reported_cost: float | None = None
    has_list_price: bool = True
    """False for a model on the caller's own server, whatever its name."""

    def __post_init__(self) -> None:
        """These come straight from a CLI's records. One that makes no sense is unknown."""
        invalid = [name for name in ("model", "provider") if not isinstance(vars(self)[name], str)]
        vars(self).update(dict.fromkeys(invalid), reported_cost=_valid_number(self.reported_cost))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Charge:
        """From what `dataclasses.asdict` gave."""
        return cls(Tokens(**data["tokens"]), **{k: v for k, v in data.items() if k != "tokens"})

    def estimate(self) -> dict[str, float] | None:
        """Dollars at list price for each kind of token, if the model has a known price."""
        model = self.model if self.has_list_price else None
        prices = dollars_per_token(model, self.provider) if model else None
        return prices and {kind: getattr(self.tokens, kind) * prices[kind] for kind in _PRICED}

    @property
    def cost(self) -> float | None:
        if self.reported_cost is not None:
            return self.reported_cost
        return sum(estimate.values()) if (estimate := self.estimate()) else None

    @property
    def cost_basis(self) -> CostBasis | None:
        if self.reported_cost is not None:
            return "native-reported"
        return "api-list-price-estimate" if self.estimate() else None


@frozen
class Billed:
    """One execution, as `billing.attempts` lists it."""

    route: str
    usage: Usage
    reason: str
    switched_because: str | None

    def to_json(self) -> dict[str, Any]:
        retry = {"start": None, "billing": None, "capacity": "model-capacity"}
        why = {"reason": self.switched_because, "retryReason": retry.get(self.reason, self.reason)}
        return {
            "route": self.route,
            **{k: v for k, v in why.items() if v},
            "usage": self.usage.to_json(),
        }


@frozen
class Usage:
    """What an invocation, or one attempt of it, used."""

    agent: str
    charges: tuple[Charge, ...] = ()
    billed: tuple[Billed, ...] = field(default=(), compare=False)
    """The same by execution, once they have all ended."""

    @property
    def tokens(self) -> Tokens:
        return sum((charge.tokens for charge in self.charges), Tokens())

    @property
    def cost_basis(self) -> CostBasis | None:
        """None if a part is unpriced or unreported, or if estimates and figures would be mixed."""
        bases = {charge.cost_basis for charge in self.charges}
        is_complete = all(attempt.usage.charges for attempt in self.billed)
        return bases.pop() if len(bases) == 1 and is_complete else None

    @property
    def known_cost(self) -> float:
        """Dollars for every charge that has a cost, on whatever basis. Budgets go by this."""
        return round(sum(charge.cost or 0 for charge in self.charges), 10)

    @property
    def cost(self) -> float | None:
        """Dollars: the CLI's own figure, or else an estimate at list price."""
        return self.known_cost if self.cost_basis else None

    def to_json(self) -> dict[str, Any]:
        """With the keys that Headless uses. Of several models, the most used is named."""
        tokens = self.tokens
        main = max(self.charges, key=lambda charge: charge.tokens.total, default=Charge(tokens))
        return {
            "agent": self.agent,
            "provider": main.provider,
            "model": main.model,
            "inputTokens": tokens.input,
            "cacheReadTokens": tokens.cache_read,
            "cacheWriteTokens": tokens.cache_write,
            "outputTokens": tokens.output,
            "reasoningOutputTokens": tokens.reasoning,
            "totalTokens": tokens.total,
            "usageStatus": "reported" if self.charges else "missing",
            "cost": self._cost_parts() if self.cost_basis else None,
            "costBasis": self.cost_basis,
        } | ({"billing": {"attempts": [a.to_json() for a in self.billed]}} if self.billed else {})

    def _cost_parts(self) -> dict[str, float | None]:
        if self.cost_basis == "native-reported":
            return dict.fromkeys(_PRICED.values()) | {"total": self.cost}
        estimates = [charge.estimate() or {} for charge in self.charges]
        parts = {key: round(sum(e[kind] for e in estimates), 10) for kind, key in _PRICED.items()}
        return {**parts, "total": self.cost}
