"""The ways in which a conversation with an ACP agent stops short."""

from __future__ import annotations

import json
import re

from ...errors import AuthError, CrashError, RefusalError, TruncatedError
from ..failures import ErrorPatterns, provider_failure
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


class Gone(Exception):
    """There is nothing more to read from the agent."""


class Fault(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure

    @classmethod
    def saying(cls, message: str) -> Fault:
        return cls(Failure(CrashError, message))

    @classmethod
    def of_error(cls, code: object, message: str, data: object) -> Fault:
        """From a JSON-RPC error, whose real cause is often in its data."""
        if isinstance(data, dict):
            data = data.get("details") or data.get("message") or (data and json.dumps(data))
        words = f"{message} ({data})" if data else message
        if code == _AUTH_REQUIRED:
            return cls(Failure(AuthError, f"{words}; log in with the agent's own CLI first"))
        # gemini gives the provider's HTTP status as the code.
        return cls(provider_failure(words, code if isinstance(code, int) else None))

    def read_with(self, patterns: ErrorPatterns) -> Failure:
        """The failure, given one agent's own wordings. No agent is sent a native schema."""
        message = self.failure.message
        kinds = (error for words, error in patterns.items() if re.search(words, message, re.I))
        return Failure(next(kinds, self.failure.error), message)

    def within(self, context: str) -> Fault:
        return Fault(Failure(self.failure.error, f"{context}: {self.failure.message}"))
