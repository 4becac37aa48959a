"""What codex's own errors mean. Its apostrophes are sometimes curly, so no pattern has one."""

from __future__ import annotations

import re
from dataclasses import replace

from ...errors import AuthError, RefusalError
from ..failures import by_kind, error_of_code, provider_failure
from ..turn import Failure

INPUT_TOO_LARGE = r"Input exceeds the maximum length of \d+ characters"
_PLAN_IS_SPENT = (
    r"^You.ve hit your usage limit|^Your workspace is out of credits|^You hit your spend cap"
    r"|^To use Codex with your ChatGPT plan, upgrade"
)
_PLAN_LACKS_MODEL = "model is not supported when using Codex with a ChatGPT account"
_STATUS = r"status:? (\d{3})\b"

_BY_CODE = by_kind(
    context_limit="context_window_exceeded",
    auth="unauthorized",
    quota="(usage|rate|api_key_spend|project_spend|organization_spend)_limit_exceeded",
    capacity="server_overloaded|flex_unavailable|policy_capacity_unavailable",
    refusal="cyber_policy|bio_policy|misalignment_policy_violation|invalid_prompt"
    "|inference_hook_denied|too_many_denials",
)
# `codex exec` gives the code only in its transcript, and some errors have none.
_BY_WORDS = by_kind(
    context_limit=rf"ran out of room in the model|{INPUT_TOO_LARGE}",
    refusal=r"reason: content_filter|flagged (for possible|as potentially violating)",
    truncated=r"Incomplete response returned",
    auth=r"access token could not be refreshed|^Missing environment variable",
    quota=rf"{_PLAN_IS_SPENT}|^Quota exceeded|reached its spend limit",
    capacity=r"experiencing high (demand|load)|at capacity|capacity (is )?unavailable",
) | by_kind(
    # Last, as the same beginning can also wrap the provider's own error, or a failure to connect.
    truncated=r"^stream disconnected before completion: (stream closed|websocket closed"
    r"|idle timeout|Transport error|error decoding)|^Error while reading the server response",
)


def failure_of(message: str, code: object = None) -> Failure:
    """`code` is codex's name for the error, in snake case."""
    # For status 400 alone, codex gives the response's body and no words of its own.
    status = re.search(_STATUS, message) or (400 if message.startswith("{") else None)
    failure = provider_failure(message, status, _BY_WORDS)
    if error := error_of_code(_BY_CODE, code):
        failure = Failure(
            error, message, blames_prompt=failure.blames_prompt and error is AuthError
        )
    if re.search(_PLAN_IS_SPENT, message):
        return replace(failure, subscription_limit_reason="subscription-limit")
    if _PLAN_LACKS_MODEL in message:
        return replace(failure, subscription_limit_reason="subscription-model-unsupported")
    return failure


def blocked(reason: str | None = None) -> Failure:
    """Only the app server passes a hook's reason on."""
    said = f": {reason}" if reason else ", and codex does not say why; see its hooks"
    return Failure(RefusalError, f"a hook stopped the turn{said}")
