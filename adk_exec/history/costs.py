"""Totals of what runs cost."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, Unpack, get_args

from .._sync import threaded
from ..config import Config
from ..errors import ConfigError, unknown
from ..usage import Charge
from . import index
from .filters import Filters, conditions
from .folder import Folder

Grouping = Literal["day", "agent", "model", "job"]


@dataclass
class CostTotal:
    """What a group of runs used. A run with several agents or models is in the group of each."""

    key: str | None = None
    """The local day, backend, model or job. None stands for no job, or for an unknown model."""
    runs: int = 0
    tokens: int = 0
    cost: float | None = None
    """Dollars for all that has a price: the CLIs' own figures, or else list prices."""
    unpriced_runs: int = 0
    """Those whose cost is missing from `cost`, in whole or in part.

    Their model has no known price, they reported no usage, or they were stopped or still run.
    """
    unpriced_tokens: int = 0


def total_costs(by: Grouping | None = "day", **filters: Unpack[Filters]) -> list[CostTotal]:
    """A total for each day, agent, model or job, or with `by=None` one for all matching runs."""
    if by is not None and by not in get_args(Grouping):
        raise ConfigError(unknown("grouping", str(by), get_args(Grouping)))
    where, parameters = conditions(filters)
    totals: dict[str | None, CostTotal] = {}
    with index.opened(Folder.of(Config.load())) as runs:
        for row in runs.execute(f"SELECT id, job, usage FROM runs WHERE {where}", parameters):
            groups = defaultdict(list)
            for key, charge in _charges(by, *row):
                groups[key].append(charge)
            for key, charges in groups.items():
                _add_run(totals.setdefault(key, CostTotal(key)), charges)
    if by == "day":
        return sorted(totals.values(), key=lambda total: total.key or "", reverse=True)
    return sorted(totals.values(), key=lambda total: (-(total.cost or 0), total.key or ""))


atotal_costs = threaded(total_costs)


def _charges(
    by: Grouping | None, id: str, job: bytes | None, usage: str
) -> Iterator[tuple[str | None, Charge | Literal["unknown", "nothing"]]]:
    """What one run used, with the key of the group that it counts for."""
    is_complete, attempts = json.loads(usage)
    keys: dict[str | None, str | None] = {
        "job": job.decode(errors="surrogatepass") if job else None
    }
    if by == "day":
        started = datetime.fromisoformat(id[:15].replace("-", "T")).replace(tzinfo=UTC)
        keys["day"] = started.astimezone().date().isoformat()
    for keys["agent"], charges in attempts or [[None, []]]:
        keys["model"] = None
        for charge in map(Charge.from_json, charges):
            keys["model"] = charge.model
            yield keys.get(by), charge
        if not charges:
            yield keys.get(by), "nothing" if is_complete else "unknown"
    if not is_complete and all(charges for _, charges in attempts):  # The last was stopped.
        yield keys.get(by), "unknown"


def _add_run(total: CostTotal, charges: list[Charge | Literal["unknown", "nothing"]]) -> None:
    is_priced = "unknown" not in charges
    for charge in charges:
        if isinstance(charge, str):
            continue
        total.tokens += charge.tokens.total
        if (cost := charge.cost) is None:
            is_priced = False
            total.unpriced_tokens += charge.tokens.total
        else:
            total.cost = round((total.cost or 0) + cost, 10)
    total.runs += 1
    total.unpriced_runs += not is_priced
