"""What a model request cost and how it failed, from opencode's stream or its database alike."""

from __future__ import annotations

from ...errors import AuthError, CrashError
from ...usage import Charge, Tokens
from ..base import Record
from ..failures import provider_failure
from ..turn import Failure


def charge(step: Record, provider: str | None, model: str | None) -> Charge:
    counts = step["tokens"]
    cache, thought = counts.get("cache", {}), int(counts.get("reasoning", 0))
    read, written = int(cache.get("read", 0)), int(cache.get("write", 0))
    tokens = Tokens(int(counts["input"]), read, written, counts["output"] + thought, thought)
    cost = step.get("cost") or None  # 0 where it knows no price.
    return Charge(tokens, model or None, provider or None, cost)


def failure(error: Record) -> Failure:
    data = error.get("data") or {}
    words = str(data.get("message") or error.get("name"))
    if error.get("name") == "ProviderAuthError":
        return Failure(AuthError, words)
    return provider_failure(words, data.get("statusCode"))


def cut_off(reason: object) -> Failure | None:
    if reason in ("length", "content-filter", "error"):
        return Failure(CrashError, f"the model's reply was cut off ({reason})")
    return None
