"""The ways in which a conversation with an ACP agent stops short."""

from __future__ import annotations

import json

from ...errors import AuthError, CrashError
from ..failures import provider_failure
from ..turn import Failure

_AUTH_REQUIRED = -32000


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

    def within(self, context: str) -> Fault:
        return Fault(Failure(self.failure.error, f"{context}: {self.failure.message}"))
