"""Which way claude is paid for, and what its environment then holds."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import fake, notes

from adk_exec import BillingError
from adk_exec.backends import get_backend
from adk_exec.options import Options

LOGIN = {"CLAUDE_CODE_OAUTH_TOKEN": "made-up-login"}
KEY = {"ANTHROPIC_API_KEY": "made-up-key"}
REGION = {"AWS_REGION": "us-east-1"}
AWS = REGION | {"AWS_ACCESS_KEY_ID": "made-up-id", "AWS_SECRET_ACCESS_KEY": "made-up-secret"}
STORED = {"claudeAiOauth": {"accessToken": "made-up"}}


def routes(env, **options):
    return get_backend("claude").billing_routes(Options(**options), os.environ | env)


def put(path, content):
    path = Path(path).expanduser()
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("billing", "env", "expected"),
    [
        (None, {}, "native"),
        (None, KEY, "native"),
        (None, KEY | REGION, "native"),
        (None, {"AWS_PROFILE": "work"}, "native"),
        (None, AWS, "bedrock"),
        (None, LOGIN, "subscription"),
        (None, LOGIN | KEY, "subscription"),
        ("auto", LOGIN | AWS, "subscription bedrock"),
        (None, LOGIN | {"AWS_DEFAULT_REGION": "r", "AWS_PROFILE": "p"}, "subscription bedrock"),
        (None, LOGIN | REGION | {"CLAUDE_CODE_USE_BEDROCK": "1"}, "subscription bedrock"),
        ("subscription", LOGIN | AWS, "subscription"),
        ("api", LOGIN | AWS, "bedrock"),
    ],
)
def test_the_policy_and_the_credentials_choose_the_routes(billing, env, expected):
    assert routes(env, billing=billing) == tuple(expected.split())


@pytest.mark.parametrize(
    ("billing", "env", "lack"),
    [("api", LOGIN | KEY, "AWS credentials"), ("subscription", KEY | AWS, "no subscription")],
)
def test_a_demanded_route_needs_its_credentials(billing, env, lack):
    with pytest.raises(BillingError, match=lack):
        routes(env, billing=billing)


@pytest.mark.parametrize("variable", ["HEADLESS_CLAUDE_AUTH", "ADK_EXEC_CLAUDE_AUTH"])
def test_a_variable_puts_the_key_before_the_login_but_not_before_a_policy(variable):
    os.environ[variable] = "api"

    assert routes(LOGIN | KEY | AWS) == ("native",)
    assert routes(LOGIN | KEY, billing="subscription") == ("subscription",)
    with pytest.raises(BillingError, match=f"{variable} asks that an API key pay"):
        routes(LOGIN)


def test_a_stored_login_counts_unless_it_is_the_console_s(work):
    put("~/.claude/.credentials.json", STORED)
    assert routes(KEY) == ("subscription",)
    assert routes({"CLAUDE_CONFIG_DIR": str(work)}) == ("native",)

    put("~/.claude.json", {"primaryApiKey": "made-up"})
    assert routes({}) == ("native",)


def test_on_macos_the_kind_of_account_stands_for_the_keychain(monkeypatch):
    put("~/.claude.json", {"oauthAccount": {"billingType": "stripe_subscription"}})

    for platform, route in [("linux", "native"), ("darwin", "subscription")]:
        monkeypatch.setattr(sys, "platform", platform)
        assert routes({}) == (route,)


@pytest.mark.parametrize("content", ["{", "[]", '{"claudeAiOauth": 1, "env": []}'])
def test_a_broken_file_is_left_for_claude_to_judge(content):
    (Path.home() / ".claude").mkdir()
    for name in (".credentials.json", "settings.json"):
        (Path.home() / ".claude" / name).write_text(content)

    assert routes({}) == ("native",)


@pytest.mark.parametrize(
    ("path", "settings", "flags", "named"),
    [
        ("~/.claude/settings.json", {"apiKeyHelper": "pass show key"}, [], "apiKeyHelper in"),
        (".claude/settings.local.json", {"env": KEY}, [], "ANTHROPIC_API_KEY in"),
        ("own.json", {"env": {"CLAUDE_CODE_USE_VERTEX": "1"}}, ["--settings=own.json"], "VERTEX"),
        ("unused.json", {}, ["--bare"], "--bare"),
    ],
)
def test_settings_that_pay_are_not_passed_off_as_a_subscription(path, settings, flags, named):
    put(path, settings)

    assert routes(LOGIN | AWS, extra_args=flags) == ("native",)
    with pytest.raises(BillingError, match=named):
        routes(LOGIN, extra_args=flags, billing="subscription")


@pytest.mark.parametrize(
    ("billing", "kept"),
    [("subscription", {"CLAUDE_CODE_OAUTH_TOKEN"}), ("api", {"CLAUDE_CODE_USE_BEDROCK"})],
)
def test_only_the_child_loses_the_other_ways_to_pay(billing, kept, runner):
    fake('say({"type": "result", "result": "Hi"})', name="claude")
    others = {"ANTHROPIC_BASE_URL": "http://gateway.invalid", "CLAUDE_CODE_USE_VERTEX": "1"}
    os.environ.update(LOGIN | KEY | AWS | others)
    before = dict(os.environ)

    runner.run("Hello.", billing=billing)

    [call] = notes("calls")
    assert {name for name in call["env"] if name.startswith(("CLAUDE", "ANTHROPIC"))} == kept
    assert "made-up" not in str(call["argv"])
    assert os.environ == before


@pytest.mark.parametrize("place", ["docker", "modal"])
def test_a_key_is_kept_where_the_keychain_cannot_go(place, monkeypatch):
    put("~/.claude.json", {"oauthAccount": {"billingType": "stripe_subscription"}})
    monkeypatch.setattr(sys, "platform", "darwin")

    assert routes(KEY, **{place: True}) == ("native",)
    assert routes(KEY | LOGIN, **{place: True}) == ("subscription",)
