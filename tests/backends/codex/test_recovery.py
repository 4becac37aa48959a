"""The switch to paid use, capacity retries and budgets."""

import os

import pytest

from adk_exec.errors import BillingError, BudgetError

LOGIN, KEY = "Bearer made-up-login", "Bearer made-up-key"
TASK = "Count the herons."


def refusal(status, kind, message="No."):
    return {"status": status, "message": message, "error": {"type": kind, "code": kind}}


LIMIT = refusal(429, "usage_limit_reached")
UNSUPPORTED = "The 'gpt-5.5' model is not supported when using Codex with a ChatGPT account."


def payers(model):
    return [request["headers"]["authorization"] for request in model.requests]


def test_a_spent_subscription_hands_its_thread_to_the_key(run, model, work, openai, login):
    os.environ["OPENAI_API_KEY"] = "made-up-key"
    before = login.read_bytes()
    model.reply({"shell": 'echo "key:$OPENAI_API_KEY" >> log.txt'}, LIMIT, {"text": "Three."})

    result = run(TASK)

    first, second = result.attempts
    assert (result.final_message, payers(model)) == ("Three.", [LOGIN, LOGIN, KEY])
    assert first.session_id == second.session_id
    assert model.requests[-1]["user_text"].count(TASK) == 1
    assert "log.txt" in model.requests[-1]["raw"]
    assert (work / "log.txt").read_text() == "key:\n"
    assert [attempt.usage.tokens.total for attempt in result.attempts] == [120, 120]
    assert login.read_bytes() == before
    assert "made-up-key" not in result.stdout + result.stderr


def test_a_model_that_the_subscription_lacks_goes_to_the_key(run, model, openai, login):
    os.environ["CODEX_API_KEY"] = "made-up-key"
    model.reply(refusal(400, "invalid_request_error", UNSUPPORTED), {"text": "Three."})

    assert run(TASK, model="gpt-5.5").final_message == "Three."
    assert payers(model) == [LOGIN, KEY]
    assert TASK in model.requests[-1]["user_text"]


def test_only_codex_s_own_error_ends_a_subscription(run, model, openai, login):
    os.environ["CODEX_API_KEY"] = "made-up-key"
    model.reply({"text": f"You've hit your usage limit. {UNSUPPORTED}"}, LIMIT)

    assert len(run(TASK).attempts) == 1
    with pytest.raises(BillingError, match="usage limit"):
        run(TASK, billing="subscription")
    assert payers(model) == [LOGIN, LOGIN]


def test_a_capacity_retry_still_has_the_task(run, model, codex_home):
    with (codex_home / "config.toml").open("a") as config:
        config.write("request_max_retries = 0\nstream_max_retries = 0\n")
    model.reply(refusal(503, "server_is_overloaded"), {"text": "Three."})

    result = run(TASK, capacity_delays=[0.01])

    assert (result.final_message, len(result.attempts)) == ("Three.", 2)
    assert TASK in model.requests[1]["user_text"]


@pytest.mark.parametrize("budget", [{"max_tokens": 100}, {"max_tool_calls": 1}], ids=str)
def test_a_budget_stops_a_turn_that_would_never_end(budget, run, model):
    model.reply({"shell": "true"})

    with pytest.raises(BudgetError, match=r"token|tool.call") as caught:
        run(TASK, **budget)

    assert caught.value.result.usage.tokens.total >= 120
