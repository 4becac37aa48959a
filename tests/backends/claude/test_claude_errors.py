"""The kind of each of claude's errors."""

import os

import pytest
from support import fake

from adk_exec import Invocation, RunError

SPENT = "billing"  # A quota that ends the subscription.


@pytest.mark.parametrize(
    ("words", "fields", "kind"),
    [
        ("You've hit your 5-hour limit", {"api_error": "usage_limit_reached"}, SPENT),
        ("API Error: 400 You're out of extra usage.", {"api_error_status": 400}, SPENT),
        ("You're out of usage credits. /model to switch models.", {}, SPENT),
        ("You've hit your monthly spend limit", {}, "quota"),
        ("Credit balance is too low", {"api_error_status": 400}, "quota"),
        ("API Error: Request rejected (429)", {"api_error_status": 429}, "quota"),
        ("Payment is due", {"error": "billing_error"}, "quota"),
        ("Server is temporarily limiting requests (not your usage limit)", {}, "quota"),
        ("Opus is experiencing high load, please use /model to switch", {}, "capacity"),
        ("API Error: 500 Internal server error", {"api_error_status": 500}, "capacity"),
        ("API Error: Repeated 529 Overloaded errors", {}, "capacity"),
        ("OAuth token revoked · Please run /login", {}, "auth"),
        ("Your account is on hold and can't use Claude Code.", {}, "auth"),
        ("Ask your admin", {"error": "oauth_org_not_allowed"}, "auth"),
        ("Prompt is too long", {"terminal_reason": "blocking_limit"}, "context_limit"),
        ("It filled again", {"terminal_reason": "rapid_refill_breaker"}, "context_limit"),
        ("Claude's response exceeded the 128000 output token maximum.", {}, "truncated"),
        ("API Error: Connection lost mid-response.", {}, "truncated"),
        ("API Error: Opus 5.6's safeguards flagged this message", {}, "refusal"),
        ("API Error: 400 Output blocked by content filtering policy", {}, "refusal"),
        ("API Error: Connection refused", {"api_error": "connection_failed"}, "crash"),
    ],
)
def test_an_error_has_its_kind(words, fields, kind, runner):
    notice = {"type": "assistant", "is_api_error_message": True, "error": fields.get("error")}
    result = {"type": "result", "subtype": "success", "is_error": True, "result": words} | fields
    fake(f"say({notice!r}, {result!r})", name="claude")
    os.environ["CLAUDE_CODE_OAUTH_TOKEN"] = "made-up-login"

    with pytest.raises(RunError) as caught:
        runner.run("Hello.", billing="subscription", capacity_delays=[])

    assert caught.value.kind == kind
    assert words in str(caught.value)


def test_a_schema_that_claude_itself_refuses_costs_one_more_attempt(runner):
    fake(
        """
        if "--json-schema" in sys.argv:
            sys.exit("Error: --json-schema is not a valid JSON Schema: strict mode")
        say({"type": "result", "result": '{"output": "Hi"}'})
        """,
        name="claude",
    )

    result = runner.run(Invocation(input={"input": "Ada"}))

    assert [attempt.reason for attempt in result.attempts] == ["start", "schema"]
