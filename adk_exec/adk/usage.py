"""A run's usage, in the terms of ADK's events and of OpenTelemetry."""

from __future__ import annotations

from google.adk.events import Event
from google.genai import types
from opentelemetry import trace

from ..results import Result
from ..runner.tracing.usage_attributes import add_to_agent


def ends_a_run(event: Event) -> bool:
    """Whether the event ends a run of an ExecAgent."""
    return "adk_exec" in (event.custom_metadata or {})


def record_usage(result: Result, event: Event) -> None:
    """Put the usage on the event and on the current span, which is the agent's."""
    tokens = result.usage.tokens
    event.custom_metadata = {
        "adk_exec": {
            "run_id": result.run_id,
            "backend": result.backend,
            "session_id": result.session_id,
            "usage": result.usage.to_json(),
            "branch": result.changes.branch if result.changes else None,
            "attempts": len(result.attempts),
            "denials": [denial.tool for denial in result.denials],
        }
    }
    if result.checks:
        outcomes = [{"name": check.name, "passed": check.passed} for check in result.checks]
        event.custom_metadata["adk_exec"]["checks"] = outcomes
    span = trace.get_current_span()
    span.set_attribute("adk_exec.backend", result.backend)
    if not result.usage.charges:
        return
    event.usage_metadata = types.GenerateContentResponseUsageMetadata(
        prompt_token_count=tokens.total - tokens.output,
        cached_content_token_count=tokens.cache_read,
        candidates_token_count=tokens.output - tokens.reasoning,
        thoughts_token_count=tokens.reasoning,
        total_token_count=tokens.total,
    )
    # After a pause, this is not the span under which the run began.
    add_to_agent(span, result.run_id, result.usage)
