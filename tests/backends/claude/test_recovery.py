"""The real claude meets a subscription's limit, an overload and a budget."""

import os
import time

import pytest

from adk_exec import BillingError, BudgetError, QuotaError

LIMIT = {
    "status": 429,
    "message": "No more for now",
    "error": {"type": "rate_limit_error"},
    "headers": {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
        "anthropic-ratelimit-unified-reset": str(int(time.time()) + 3600),
    },
}
OVERLOAD = {"status": 529, "message": "Overloaded", "error": {"type": "overloaded_error"}}


@pytest.fixture
def subscriber(model):
    """A made-up login, with Bedrock on loopback as its backup."""
    del os.environ["ANTHROPIC_API_KEY"]
    os.environ.update(
        CLAUDE_CODE_OAUTH_TOKEN="made-up-login",
        ANTHROPIC_BEDROCK_BASE_URL=model.url,
        AWS_REGION="us-east-1",
        AWS_ACCESS_KEY_ID="made-up-id",
        AWS_SECRET_ACCESS_KEY="made-up-secret",
        AWS_EC2_METADATA_DISABLED="true",
        CLAUDE_CODE_MAX_RETRIES="0",
    )


def on_bedrock(request):
    return request["path"].startswith("/model/")


def test_a_limit_moves_the_session_to_bedrock_without_replaying_work(run, model, work, subscriber):
    first = iter([{"shell": "echo once >> log.txt"}])
    model.script = lambda request: {"text": "Done."} if on_bedrock(request) else next(first, LIMIT)

    result = run("Feed the heron.", model="sonnet", reasoning_effort="low")

    opening, last = model.requests[0], model.requests[-1]
    assert [(each.route, each.reason, each.failure) for each in result.attempts] == [
        ("subscription", "start", "quota"),
        ("bedrock", "billing", None),
    ]
    assert {each.session_id for each in result.attempts} == {result.session_id}
    assert ((work / "log.txt").read_text(), result.final_message) == ("once\n", "Done.")
    assert (last["user_text"].count("Feed the heron."), "echo once" in last["raw"]) == (1, True)
    assert opening["headers"]["authorization"] == "Bearer made-up-login"
    assert "Credential=made-up-id/" in last["headers"]["authorization"]
    assert "made-up-login" not in str(last["headers"])
    assert "sonnet" in last["model"]
    assert [(c.provider, c.tokens.total) for c in result.usage.charges] == [
        ("anthropic", 120),
        ("aws", 120),
    ]


def test_subscription_billing_never_switches(runner, model, subscriber):
    model.reply(LIMIT)

    with pytest.raises(BillingError, match="hit your 5-hour limit"):
        runner.run("Hello.", billing="subscription")

    assert not any(map(on_bedrock, model.requests))


def test_neither_a_plain_rate_limit_nor_the_model_s_words_switch(runner, model, subscriber):
    words = "You've hit your 5-hour limit: usage_limit_reached"
    model.reply({"shell": f'echo "{words}"'}, {"status": 429, "message": words})

    with pytest.raises(QuotaError) as caught:
        runner.run("Hello.")

    assert [each.route for each in caught.value.result.attempts] == ["subscription"]
    assert caught.value.kind == "quota"


def test_a_capacity_retry_still_has_the_task(run, model):
    os.environ["CLAUDE_CODE_MAX_RETRIES"] = "0"
    model.reply(OVERLOAD)

    def recover(event):
        if event.kind == "capacity_retry":
            model.reply({"text": "Here now."})

    result = run("Feed the heron.", capacity_delays=[0.01], on_event=recover)

    assert [(each.reason, each.failure) for each in result.attempts] == [
        ("start", "capacity"),
        ("capacity", None),
    ]
    assert result.final_message == "Here now."
    assert model.requests[-1]["user_text"].count("Feed the heron.") == 1


@pytest.mark.parametrize("limit", [{"max_tokens": 300}, {"max_tool_calls": 2}])
def test_a_budget_stops_an_endless_run(limit, run, model):
    model.reply({"shell": "ls"})

    with pytest.raises(BudgetError, match=next(iter(limit))) as caught:
        run("Go on.", **limit)

    assert caught.value.result.usage.tokens.total >= 240


def test_a_cost_limit_counts_this_run_alone(runner, model):
    with runner.session() as session:
        price = session.run("One.").usage.cost
        assert session.run("Two.", max_cost=price * 1.5).usage.cost == price
        model.reply({"shell": "ls"})

        with pytest.raises(BudgetError) as caught:
            session.run("Go on.", max_cost=price * 2.5)

    assert caught.value.result.usage.cost == pytest.approx(price * 3)
    assert len(model.requests) == 5


def test_the_key_pays_in_place_of_the_login_when_a_variable_asks(model, runner):
    os.environ.update(CLAUDE_CODE_OAUTH_TOKEN="made-up-login", HEADLESS_CLAUDE_AUTH="api")

    runner.run("Hello.")

    headers = model.requests[-1]["headers"]
    assert headers["x-api-key"] == os.environ["ANTHROPIC_API_KEY"]
    assert "made-up-login" not in str(headers)
