"""The credentials and settings that an agent gets, the same for a container and a Modal sandbox."""

import os
from pathlib import Path

import pytest

from adk_exec import settings
from adk_exec.backends import get_backend
from adk_exec.options import Options
from adk_exec.places import credentials
from adk_exec.places.location import Location

AWS_KEYS = {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "made-up"}


@pytest.fixture(params=["docker", "modal"])
def place(request):
    return request.param


def environment(place, backend, **given):
    options = Options().updated(**{place: True}, **given)
    return Location(options, Path.cwd()).place.environment(get_backend(backend), options)


def test_a_key_goes_with_its_address_and_comes_from_the_runs_environment(place):
    os.environ["CODEX_API_KEY"] = "the worker's"
    job = {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": "url", "GEMINI_API_KEY": "another's"}

    with settings.using_environment(job):
        env = environment(place, "codex", env={"MINE": "mine"})

    taken = {name: env[name] for name in env.keys() - {"HOME", "LANG"}}
    assert taken == {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": "url", "MINE": "mine"}


def test_claude_turns_to_bedrock_only_if_it_is_given_the_aws_keys(place):
    os.environ.update(AWS_KEYS, AWS_REGION="us-east-1", CLAUDE_CODE_OAUTH_TOKEN="made-up")

    def routes(billing="auto", **given):
        env = environment(place, "claude", billing=billing, **given)
        assert env["IS_SANDBOX"] == "1"
        return get_backend("claude").billing_routes(Options(billing=billing), env)

    assert routes() == ("subscription",)
    assert routes(**{f"{place}_env": AWS_KEYS}) == ("subscription", "bedrock")
    assert routes("api") == ("bedrock",)


@pytest.mark.parametrize(
    ("backend", "variable", "source", "name"),
    [
        ("codex", "CODEX_HOME", "fast.config.toml", ".codex/fast.config.toml"),
        ("claude", "CLAUDE_CONFIG_DIR", "settings.json", ".claude/settings.json"),
        ("claude", "CLAUDE_CONFIG_DIR", ".claude.json", ".claude.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json", ".gemini/settings.json"),
        ("opencode", "XDG_DATA_HOME", "opencode/auth.json", ".local/share/opencode/auth.json"),
        ("pi", "PI_CODING_AGENT_DIR", "auth.json", ".pi/agent/auth.json"),
    ],
)
def test_files_are_found_where_a_variable_has_moved_them(backend, variable, source, name, work):
    (work / source).parent.mkdir(exist_ok=True)
    (work / source).touch()

    found = credentials.files(get_backend(backend).installation, os.environ | {variable: str(work)})

    assert [(file.source, file.name) for file in found] == [(work / source, name)]
