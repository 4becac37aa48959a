"""List prices, from the tables that ship with genai-prices. Nothing is fetched."""

from __future__ import annotations

import functools

_SAMPLE = 1000  # Below every long-context tier: we know a run's totals, not each request's.


@functools.cache
def dollars_per_token(model: str, provider: str | None) -> dict[str, float] | None:
    """The price of each kind of token, by the name of its field in `Tokens`."""
    from genai_prices import Usage, calc_price

    samples = {
        "input": Usage(input_tokens=_SAMPLE),
        "cache_read": Usage(input_tokens=_SAMPLE, cache_read_tokens=_SAMPLE),
        "cache_write": Usage(input_tokens=_SAMPLE, cache_write_tokens=_SAMPLE),
        "output": Usage(output_tokens=_SAMPLE),
    }
    for provider_id in dict.fromkeys(
        [provider, None]
    ):  # A gateway's name says nothing of the price.
        try:
            return {
                kind: float(calc_price(usage, model, provider_id=provider_id).total_price) / _SAMPLE
                for kind, usage in samples.items()
            }
        except LookupError:
            continue
    return None
