"""What codex's own errors mean. Its apostrophes are sometimes curly, so no pattern has one."""

from __future__ import annotations

import dataclasses
import re

from ...errors import (
    AuthError,
    CapacityError,
    ContextLimitError,
    QuotaError,
    RefusalError,
    RunError,
    TruncatedError,
)
from ..failures import ErrorPatterns, provider_failure
from ..turn import Failure

INPUT_TOO_LARGE = r"Input exceeds the maximum length of \d+ characters"
_PLAN_IS_SPENT = (
    r"^You.ve hit your usage limit|^Your workspace is out of credits|^You hit your spend cap"
    r"|^To use Codex with your ChatGPT plan, upgrade"
)
_PLAN_LACKS_MODEL = "model is not supported when using Codex with a ChatGPT account"
_STATUS = re.compile(r"status:? (\d{3})\b")

_BY_CODE: dict[str, type[RunError]] = {
    "context_window_exceeded": ContextLimitError,
    "unauthorized": AuthError,
    "usage_limit_exceeded": QuotaError,
    "rate_limit_exceeded": QuotaError,
    "api_key_spend_limit_exceeded": QuotaError,
    "project_spend_limit_exceeded": QuotaError,
    "organization_spend_limit_exceeded": QuotaError,
    "server_overloaded": CapacityError,
    "flex_unavailable": CapacityError,
    "policy_capacity_unavailable": CapacityError,
    "cyber_policy": RefusalError,
    "bio_policy": RefusalError,
    "misalignment_policy_violation": RefusalError,
    "invalid_prompt": RefusalError,
    "inference_hook_denied": RefusalError,
    "too_many_denials": RefusalError,
}
# `codex exec` gives the code only in its transcript, and some errors have none.
_BY_WORDS: ErrorPatterns = {
    rf"ran out of room in the model|{INPUT_TOO_LARGE}": ContextLimitError,
    r"reason: content_filter|flagged (for possible|as potentially violating)": RefusalError,
    r"Incomplete response returned": TruncatedError,
    r"access token could not be refreshed|^Missing environment variable": AuthError,
    rf"{_PLAN_IS_SPENT}|^Quota exceeded|reached its spend limit": QuotaError,
    r"experiencing high (demand|load)|at capacity|capacity (is )?unavailable": CapacityError,
    # The same beginning can also wrap the provider's own error, or a failure to connect.
    r"^stream disconnected before completion: (stream closed|websocket closed|idle timeout"
    r"|Transport error|error decoding)|^Error while reading the server response": TruncatedError,
}


def failure_of(message: str, code: object = None) -> Failure:
    """`code` is codex's name for the error, in snake case."""
    status = _STATUS.search(message)
    failure = provider_failure(message, int(status[1]) if status else None, _BY_WORDS)
    if error := _BY_CODE.get(str(code)):
        failure = Failure(error, message)
    if re.search(_PLAN_IS_SPENT, message):
        return dataclasses.replace(failure, subscription_limit_reason="subscription-limit")
    if _PLAN_LACKS_MODEL in message:
        return dataclasses.replace(
            failure, subscription_limit_reason="subscription-model-unsupported"
        )
    return failure


def blocked(reason: str | None = None) -> Failure:
    """Only the app server passes a hook's reason on."""
    said = f": {reason}" if reason else ", and codex does not say why; see its hooks"
    return Failure(RefusalError, f"a hook stopped the turn{said}")
