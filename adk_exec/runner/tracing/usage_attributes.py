"""Models, tokens and cost as attributes. A sum of any one attribute counts nothing twice."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from opentelemetry.trace import Span

from ...usage import Tokens, Usage

# The CLIs' names for the providers that the conventions name differently.
_PROVIDERS = {
    "amazon-bedrock": "aws.bedrock",
    "aws": "aws.bedrock",
    "google": "gcp.gen_ai",
    "google-vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "moonshotai": "moonshot_ai",
    "xai": "x_ai",
}
_ADK_SCOPE = "gcp.vertex.agent"
_RUN_IDS = "adk_exec.run_ids"

_adding = threading.Lock()


def model_of(usage: Usage) -> dict[str, str | None]:
    """Of several models, the most used."""
    if not usage.charges:
        return {}
    main = max(usage.charges, key=lambda charge: charge.tokens.total)
    provider = _PROVIDERS.get(main.provider or "", main.provider)
    return {"gen_ai.response.model": main.model, "gen_ai.provider.name": provider}


def own_totals(prefix: str, usage: Usage) -> dict[str, str | float | None]:
    if not usage.charges:
        return {}
    tokens = usage.tokens
    return {
        f"{prefix}.input_tokens": tokens.total - tokens.output,
        f"{prefix}.cache_read_tokens": tokens.cache_read or None,
        f"{prefix}.cache_write_tokens": tokens.cache_write or None,
        f"{prefix}.output_tokens": tokens.output,
        f"{prefix}.reasoning_tokens": tokens.reasoning or None,
        f"{prefix}.cost": None if usage.cost is None else float(usage.cost),
        f"{prefix}.cost_basis": usage.cost_basis,
    }


def standard_counts(tokens: Tokens) -> dict[str, int]:
    """Input includes the cached tokens, and output includes reasoning.

    The conventions leave these parts off a local agent's span, as it may cover several models.
    """
    return {
        "gen_ai.usage.input_tokens": tokens.total - tokens.output,
        "gen_ai.usage.output_tokens": tokens.output,
    }


def is_adk_agent(span: Span) -> bool:
    """Such a span has the standard counts of the runs directly below it, in their place."""
    scope = getattr(getattr(span, "instrumentation_scope", None), "name", None)
    return scope == _ADK_SCOPE and _attributes(span).get("gen_ai.operation.name") == "invoke_agent"


def add_to_agent(span: Span, run_id: str | None, usage: Usage) -> None:
    """Count a run on an agent's span, unless it is counted there already.

    Usage with no run id is a race's total, whose runs have each been counted.
    """
    if not span.is_recording():
        return
    with _adding:
        before = _attributes(span)
        counted = before.get(_RUN_IDS, ())
        if run_id in counted or (counted and run_id is None):
            return
        if run_id:
            span.set_attribute(_RUN_IDS, (*counted, run_id))
        counts = standard_counts(usage.tokens) if usage.charges else {}
        span.set_attributes({name: before.get(name, 0) + n for name, n in counts.items()})


def _attributes(span: Span) -> Mapping[str, Any]:
    """The API cannot read a span, but the SDK's spans can be read."""
    return getattr(span, "attributes", None) or {}
