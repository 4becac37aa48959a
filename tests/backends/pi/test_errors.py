"""pi's errors and their kinds, from a fake CLI."""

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
    ("OAuth refresh failed for anthropic", AuthError),
    ("OAuth auth derivation failed for github-copilot", AuthError),
    ("No API key for provider: openai", AuthError),
    ('400 {"error":{"message":"You\'re out of extra usage."}}', QuotaError),
    ("You have hit your ChatGPT usage limit (plus plan).", QuotaError),
    ("400 GoUsageLimitError", QuotaError),
    ("Throttling error: Too many tokens, please wait", QuotaError),
    ("Monthly Google AI Ultra allowance reached", QuotaError),
    ("Service unavailable: try again", CapacityError),
    ("OpenAI API error (500): something broke", CapacityError),
    ("This model is currently experiencing high demand", CapacityError),
    ("400 prompt is too long: 250000 tokens > 200000 maximum", ContextLimitError),
    ("400 Please reduce the length of the messages", ContextLimitError),
    ("400 prompt token count of 9 exceeds the limit of 8", ContextLimitError),
    ("413 status code (no body)", ContextLimitError),
    ("Provider finish_reason: content_filter", RefusalError),
    ("Provider stopped with: SAFETY", RefusalError),
    ("Stream ended without finish_reason", TruncatedError),
    ("Anthropic stream ended before message_stop", TruncatedError),
    ("terminated", TruncatedError),
    ("404 No such model", CrashError),
]


def failure_of(**fields):
    message = {"role": "assistant", "stopReason": "error", **fields}
    fake(f"say({{'type': 'message_end', 'message': {message!r}}})", name="pi")
    with pytest.raises(ExecError) as caught:
        ExecRunner(backend="pi", capacity_delays=[]).run("Hello.")
    assert fields["errorMessage"] in str(caught.value)
    return type(caught.value)


@pytest.mark.parametrize(("words", "kind"), CASES)
def test_an_error_has_its_kind(words, kind):
    assert failure_of(errorMessage=words) is kind


def test_a_refusal_is_known_whatever_its_words():
    assert (
        failure_of(errorMessage="It asks for an API key", rawStopReason="refusal") is RefusalError
    )


def test_a_bare_message_record_is_the_answer_unless_a_run_has_begun():
    message = {"role": "assistant", "content": [{"type": "text", "text": "Hi"}]}
    record, runner = {"type": "message", "message": message}, ExecRunner(backend="pi")

    fake(f"say({record})", name="pi")
    assert runner.run("Hello.").final_message == "Hi"

    fake(f"say({{'type': 'agent_start'}}, {record})", name="pi")
    with pytest.raises(CrashError, match="before its turn was complete"):
        runner.run("Hello.")
