"""OpenTelemetry spans for a run. Nothing else in here is imported until a provider is set."""

from __future__ import annotations

import logging
import sys

from ..checkpoint import Checkpoint
from ..observer import Observer
from ..plan import Plan
from ..resources import SessionResources


def tracers(plan: Plan, resources: SessionResources, earlier: Checkpoint) -> list[Observer]:
    """The observer that traces this run, if any. Its span has begun, so `ended` must follow."""
    if "opentelemetry.trace" not in sys.modules:  # Whoever sets a provider has imported it.
        return []
    try:
        from opentelemetry import trace

        provider = trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            return []
        from .run_trace import RunTrace

        return [RunTrace(provider.get_tracer("adk_exec"), plan, resources, earlier)]
    except Exception as error:
        logging.getLogger("adk_exec").warning("the run is not traced: %r", error)
        return []
