"""Codex's own words for a failure, and the kind that each is. A fake plays codex."""

import os

import pytest
from support import fake_codex, notes

from adk_exec import (
    AuthError,
    CapacityError,
    ContextLimitError,
    CrashError,
    ExecRunner,
    QuotaError,
    RefusalError,
    RunError,
    TruncatedError,
)

CUT = "stream disconnected before completion: "
ENDING_THE_SUBSCRIPTION = [
    (QuotaError, "You\u2019ve hit your usage limit. Try again later."),
    (QuotaError, "You've hit your usage limit for gpt-5.5."),
    (QuotaError, "Your workspace is out of credits. Add credits to continue."),
    (QuotaError, "You hit your spend cap set in your workspace."),
    (QuotaError, "To use Codex with your ChatGPT plan, upgrade to Plus: https://example.com"),
    (CrashError, "The 'x' model is not supported when using Codex with a ChatGPT account."),
]
OTHERS = [
    (AuthError, "Your access token could not be refreshed. Please log out and sign in again."),
    (AuthError, "Missing environment variable: `MY_TOKEN`."),
    (AuthError, "unexpected status 401 Unauthorized: no"),
    (QuotaError, "Quota exceeded. Check your plan and billing details."),
    (QuotaError, "Your API project has reached its spend limit."),
    (QuotaError, "exceeded retry limit, last status: 429 Too Many Requests"),
    (QuotaError, CUT + "Rate limit reached for gpt-5.5"),
    (CapacityError, "We\u2019re currently experiencing high demand, which may cause errors."),
    (CapacityError, "Selected model is at capacity. Please try a different model."),
    (CapacityError, "Policy-restricted capacity is unavailable. Please try again later."),
    (CapacityError, "Flex capacity unavailable."),
    (CapacityError, "unexpected status 502 Bad Gateway: no"),
    (ContextLimitError, "Codex ran out of room in the model's context window."),
    (TruncatedError, "Incomplete response returned, reason: max_output_tokens"),
    (TruncatedError, CUT + "stream closed before response.completed"),
    (TruncatedError, CUT + "idle timeout waiting for SSE"),
    (RefusalError, CUT + "Incomplete response returned, reason: content_filter"),
    (RefusalError, "This request has been flagged for possible cybersecurity risk."),
    (CrashError, CUT + "error sending request for url (http://127.0.0.1:1/v1/responses)"),
    (CrashError, "internal error; agent loop died unexpectedly"),
]


@pytest.mark.parametrize(("kind", "words"), ENDING_THE_SUBSCRIPTION + OTHERS)
def test_each_error_has_its_kind_and_only_some_end_a_subscription(kind, words, login):
    os.environ["OPENAI_API_KEY"] = "made-up-key"
    fake_codex(f"begin(); fail({words!r})")

    with pytest.raises(RunError) as caught:
        ExecRunner(backend="codex", capacity_delays=[]).run("Go.")

    assert type(caught.value) is kind
    assert len(notes("calls")) == 1 + ((kind, words) in ENDING_THE_SUBSCRIPTION)
