"""The ways in which an ACP agent's turn fails."""

from __future__ import annotations

from dataclasses import replace

from ...errors import AuthError, CrashError, RefusalError, TruncatedError
from ...protocols.acp.session import SessionError
from ...protocols.jsonrpc import RpcError
from ..failures import ErrorPatterns, matching_error, provider_failure
from ..turn import Failure

_AUTH_REQUIRED = -32000
STOPS = {
    reason: Failure(error, f"{meaning} (stop reason: {reason})")
    for reason, error, meaning in (
        ("max_tokens", TruncatedError, "the model's reply was cut off"),
        ("max_turn_requests", RefusalError, "the agent reached its limit of model requests"),
        ("refusal", RefusalError, "the agent refused to go on"),
        ("cancelled", CrashError, "the agent cancelled the turn"),
    )
}


def stop_failure(reason: str) -> Failure | None:
    unknown = Failure(CrashError, f"the turn stopped early (stop reason: {reason})")
    return None if reason == "end_turn" else STOPS.get(reason, unknown)


def failure_of(error: RpcError, patterns: ErrorPatterns) -> Failure:
    """`patterns` are one agent's own wordings. No agent is sent a native schema to blame."""
    if isinstance(error, SessionError):
        return Failure(CrashError, str(error))
    if error.code == _AUTH_REQUIRED:
        words = f"{error}; log in with the agent's own CLI first"
        return Failure(matching_error(patterns, words) or AuthError, words)
    # Some agents give the provider's HTTP status as the code.
    return replace(provider_failure(error, error.code, patterns), blames_schema=False)
