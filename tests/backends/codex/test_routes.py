"""Which ways to pay codex is given. No real CLI runs here."""

import json
import os

import pytest
from support import fake, notes

from adk_exec import ConfigError
from adk_exec.backends.codex import Codex
from adk_exec.errors import BillingError
from adk_exec.options import Options

KEY = {"OPENAI_API_KEY": "made-up-key"}
BOTH = ("subscription", "openai-api")


def routes(env, **options):
    return Codex.billing_routes(Options().updated(**options), os.environ | env)


@pytest.mark.parametrize(
    ("env", "options", "expected"),
    [
        (KEY, {}, BOTH),
        ({"CODEX_API_KEY": "made-up-key"}, {}, BOTH),
        ({"OPENAI_API_KEY": " "}, {}, ("subscription",)),
        (KEY, {"billing": "subscription", "model": "gpt-5.4"}, ("subscription",)),
        (KEY, {"billing": "api"}, ("openai-api",)),
        (KEY, {"model": "gpt-5.4"}, ("openai-api",)),
        (KEY, {"extra_args": ["-m", "gpt-5.4-2026-03-05"]}, ("openai-api",)),
        (KEY, {"model": "gpt-5.4-mini"}, BOTH),
        (KEY, {"extra_args": ["-c", 'model_provider="openai"']}, BOTH),
        (KEY, {"extra_args": ["-c", "forced_login_method=chatgpt"]}, ("subscription",)),
        (KEY, {"extra_args": ["-c", "forced_login_method=api"]}, ("openai-api",)),
    ],
)
def test_with_a_subscription(env, options, expected, login):
    assert routes(env, **options) == expected


@pytest.mark.parametrize("stored", [None, "{", json.dumps({"auth_mode": "apikey"} | KEY)])
def test_without_a_subscription(stored, codex_home):
    if stored:
        (codex_home / "auth.json").write_text(stored)

    assert routes({}) == routes({}, model="gpt-5.4") == ("native",)
    assert routes(KEY) == ("openai-api",)
    assert routes(KEY | {"CODEX_ACCESS_TOKEN": "made-up"}) == BOTH
    with pytest.raises(BillingError, match="codex login"):
        routes(KEY, billing="subscription")


@pytest.mark.parametrize("options", [{"billing": "api"}, {"model": "gpt-5.4"}])
def test_the_api_needs_a_key(options, login):
    with pytest.raises(BillingError, match="neither CODEX_API_KEY nor OPENAI_API_KEY"):
        routes({}, **options)


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ('model_provider = "mine"', {}),
        ("", {"profile": "mine"}),
        ("", {"extra_args": ["-p", "mine"]}),
        ("", {"extra_args": ["--config=model_provider='mine'"]}),
        ("", {"cmd": ["codex", "exec", "--oss", "--local-provider", "mine"]}),
    ],
)
def test_a_custom_profile_or_provider_keeps_its_own_authentication(config, options, login):
    login.with_name("config.toml").write_text(config)

    assert routes(KEY, **options) == ("native",)
    for policy in ("subscription", "api"):
        with pytest.raises(ConfigError, match="'mine'"):
            routes(KEY, billing=policy, **options)


def test_codex_is_asked_about_a_login_in_the_keyring(codex_home):
    (codex_home / "config.toml").write_text('cli_auth_credentials_store = "keyring"')
    fake("print(os.environ['SAYS'], file=sys.stderr)", name="codex")

    assert routes(KEY | {"SAYS": "Logged in using ChatGPT"}) == BOTH
    assert routes(KEY | {"SAYS": "Not logged in"}) == ("openai-api",)
    with pytest.raises(BillingError, match="cannot tell"):
        routes(KEY | {"SAYS": "The keyring is locked"})
    assert not any("OPENAI_API_KEY" in call["env"] for call in notes("calls"))
    assert routes(KEY | {"SAYS": "Logged in using ChatGPT"}) == BOTH
    assert len(notes("calls")) == 3  # It is asked only once.


@pytest.mark.parametrize("place", ["docker", "modal"])
@pytest.mark.parametrize(("store", "expected"), [("keyring", ("openai-api",)), ("auto", BOTH)])
def test_the_keyring_does_not_count_elsewhere(codex_home, place, store, expected):
    (codex_home / "config.toml").write_text(f'cli_auth_credentials_store = "{store}"')
    (codex_home / "auth.json").write_text(json.dumps({"tokens": {"access_token": "made-up"}}))
    fake("print('Logged in using ChatGPT')", name="codex")

    assert routes(KEY, **{place: True}) == expected
    assert notes("calls") == []
