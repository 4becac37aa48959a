"""opencode's errors and their kinds, from a fake CLI."""

import pytest
from support import fake

from adk_exec import (
    AuthError,
    CapacityError,
    ContextLimitError,
    CrashError,
    ExecError,
    ExecRunner,
    QuotaError,
    RefusalError,
    TruncatedError,
)

CASES = [
    ("ProviderAuthError", "It is missing", None, AuthError),
    ("UnknownError", "Token refresh failed: 400", None, AuthError),
    ("APIError", "Quota exceeded. Check your plan and billing details.", None, QuotaError),
    ("APIError", "To use Codex with your ChatGPT plan, upgrade to Plus", None, QuotaError),
    ("APIError", "You're out of extra usage.", 400, QuotaError),
    ("APIError", "Insufficient balance. Manage your billing here", 401, QuotaError),
    ("APIError", "Server error.", None, CapacityError),
    ("APIError", "Try later", 500, CapacityError),
    ("APIError", "Connection reset by server", None, TruncatedError),
    ("APIError", "Response decompression failed", None, TruncatedError),
    ("APIError", "Provider finish_reason: network_error", None, TruncatedError),
    ("MessageOutputLengthError", None, None, TruncatedError),
    ("ContentFilterError", "The response was blocked", None, RefusalError),
    ("APIError", "It triggered Azure OpenAI's content management policy", 400, RefusalError),
    ("ContextOverflowError", "Session too large to compact", None, ContextLimitError),
    ("UnknownError", 'Agent not found: "x".', None, CrashError),
]


@pytest.mark.parametrize(("name", "words", "status", "kind"), CASES)
def test_an_error_has_its_kind(name, words, status, kind):
    error = {"name": name, "data": {"message": words, "statusCode": status}}
    fake(f"say({{'type': 'error', 'error': {error!r}}}); sys.exit(1)", name="opencode")

    with pytest.raises(ExecError) as caught:
        ExecRunner(backend="opencode", capacity_delays=[]).run("Hello.")

    assert type(caught.value) is kind
    assert (words or name) in str(caught.value)
