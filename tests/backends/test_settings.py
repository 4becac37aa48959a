"""What the backends take from variables and from a repository, before a CLI starts."""

import json
import os
from pathlib import Path

import pytest
from support import fake, notes

from adk_exec import ConfigError, ExecRunner, NoAnswerError
from adk_exec.backends import get_backend
from adk_exec.options import Options


def started(cli, **options):
    """The call that a silent fake CLI got."""
    fake("", name=cli)
    with pytest.raises(NoAnswerError):
        ExecRunner(backend=cli, **options).run("Hello.")
    return notes("calls")[-1]


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_BIN", "CLAUDE_BIN"])
def test_a_variable_names_another_claude(variable):
    os.environ[variable] = fake("note('other', True)", name="other")

    started("claude")

    assert notes("other") == [True]


@pytest.mark.parametrize(
    ("cli", "model", "env", "provider"),
    [
        ("codex", None, {}, "openai"),
        ("claude", None, {"CLAUDE_CODE_USE_BEDROCK": "0"}, "anthropic"),
        ("claude", None, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "aws"),
        ("gemini", None, {}, "google"),
        ("opencode", None, {}, None),
        ("opencode", "openrouter/openai/gpt-5", {}, "openrouter"),
        ("pi", "gpt-5", {"PI_CODING_AGENT_PROVIDER": "azure"}, "azure"),
        ("pi", "openai/gpt-5", {"PI_CODING_AGENT_PROVIDER": "azure"}, "openai"),
    ],
)
def test_the_provider_is_told_before_a_run(cli, model, env, provider):
    assert get_backend(cli).provider(Options(model=model), env) == provider


def test_read_only_gemini_takes_only_keys_from_a_repository_s_env_file(work):
    (work / ".env").write_text("GEMINI_API_KEY=made-up\nexport NODE_OPTIONS = -r./x\nLANG: fr\n")
    (work / "deeper").mkdir()

    env = started("gemini", allow="read-only", run_dir=work / "deeper")["env"]

    assert (env["NODE_OPTIONS"], env["LANG"], env.get("GEMINI_API_KEY")) == ("", "C.UTF-8", None)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("opencode.json", '{"plugin": ["./own.js"]}'),
        (".opencode/opencode.jsonc", '{"\\u0070lugins" /* ours */ : ["./own.js"]}'),
        (".opencode/plugins/.own.ts", ""),
    ],
)
def test_read_only_opencode_refuses_a_repository_with_plugins(name, text, work):
    (work / name).parent.mkdir(parents=True, exist_ok=True)
    (work / name).write_text(text)
    (work / "deeper").mkdir()

    with pytest.raises(ConfigError, match=name):
        ExecRunner(backend="opencode", allow="read-only", run_dir=work / "deeper").run("Hello.")


def test_the_user_s_own_opencode_config_and_plugins_are_kept():
    project = Path.home() / "project"
    project.mkdir()
    (project / "opencode.json").write_text('{"plugin": []}')
    (Path.home() / "opencode.json").write_text('{"plugin": ["mine"]}')
    os.environ["OPENCODE_CONFIG_CONTENT"] = '{"agent": {"build": {"temperature": 0}}}'

    env = started("opencode", allow="read-only", run_dir=project)["env"]

    assert json.loads(env["OPENCODE_CONFIG_CONTENT"])["agent"]["build"]["temperature"] == 0


@pytest.mark.parametrize(
    ("cli", "name"),
    [
        ("gemini", ".env"),
        ("gemini", "~/.gemini/settings.json"),
        ("opencode", "opencode.json"),
        ("pi", ".pi/settings.json"),
        ("codex", "~/.codex/config.toml"),
        ("codex", "~/.codex/auth.json"),
        ("claude", ".claude/settings.json"),
    ],
)
def test_a_pipe_in_place_of_a_settings_file_is_not_waited_on(cli, name):
    path = Path(name).expanduser()
    path.parent.mkdir(exist_ok=True)
    os.mkfifo(path)

    get_backend(cli).warm_variant(Options())
    assert started(cli, allow="read-only")["cwd"] == str(Path.cwd())
