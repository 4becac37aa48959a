"""Limits on what all of an invocation's attempts may use together.

A run can overshoot by as much as its CLI is late to report. claude, pi and opencode report tokens
after each request, codex at the next item after a request, and the others at the end of the turn.
opencode reports a tool call when it has finished, and the others as it starts. claude also keeps
`max_cost` itself, after each request.

The cost is the CLI's own figure where there is one so far, and otherwise the estimate at list
price. A cost limit on a model that has neither is an error, before launch if that can be known. So
is a cost or token limit on an agent that reports no usage.
"""

from __future__ import annotations

import dataclasses

from ..backends import Backend, Failure
from ..errors import BudgetError, ConfigError
from ..options import Options
from ..prices import dollars_per_token
from ..usage import Usage


def check_priced(options: Options, backend: type[Backend], provider: str | None) -> None:
    if options.max_cost is not None and options.base_url:
        raise ConfigError(f"max_cost cannot be kept: {_unpriced('a model at base_url')}")
    if options.max_cost is None or not options.model or backend.capabilities.reports_cost:
        return
    if dollars_per_token(options.model, provider) is None:
        raise ConfigError(f"max_cost cannot be kept: {_unpriced(options.model)}")


class Budget:
    def __init__(self, options: Options) -> None:
        self._cost, self._tokens = options.max_cost, options.max_tokens
        self._tool_calls = options.max_tool_calls

    def exceeded(self, usage: Usage, tool_calls: int, *, cost_is_pending: bool) -> Failure | None:
        """The failure, if a limit is exceeded.

        With `cost_is_pending`, the CLI may yet report a cost for what has no price so far.
        """
        if self._tool_calls is not None and tool_calls > self._tool_calls:
            return _stop(
                f"it made {tool_calls} tool calls, and max_tool_calls is {self._tool_calls}"
            )
        if self._tokens is not None and (tokens := usage.tokens.total) > self._tokens:
            return _stop(f"it used {tokens} tokens, and max_tokens is {self._tokens}")
        if self._cost is None:
            return None
        if usage.known_cost > self._cost:
            return _stop(f"it cost ${usage.known_cost:g}, and max_cost is ${self._cost:g}")
        for charge in () if cost_is_pending else usage.charges:
            if charge.cost is None and charge.tokens.total:
                return _stop(f"max_cost cannot be kept: {_unpriced(charge.model)}")
        return None

    def unmeasured(self, usage: Usage) -> Failure | None:
        """The failure of an attempt that answered with no usage, if a limit depends on usage."""
        if usage.charges or (self._cost is None and self._tokens is None):
            return None
        return Failure(BudgetError, "reported no usage, so its budget cannot be kept")

    def is_exhausted(self, usage: Usage) -> bool:
        """Whether another model request would be sure to exceed a limit."""
        has_cost = self._cost is None or not usage.charges or usage.known_cost < self._cost
        return not has_cost or (self._tokens is not None and usage.tokens.total >= self._tokens)

    def remaining_in(self, options: Options, usage: Usage) -> Options:
        """The options with the cost that is left, for a CLI that enforces that limit itself."""
        left = None if self._cost is None else round(max(0, self._cost - usage.known_cost), 10)
        return dataclasses.replace(options, max_cost=left)


def _stop(why: str) -> Failure:
    return Failure(BudgetError, f"was stopped: {why}")


def _unpriced(model: str | None) -> str:
    return f"no price is known for {model or 'its model'}; limit it with max_tokens instead"
