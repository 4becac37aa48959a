"""Help under headings, and what is said of an unknown name."""

import re
from pathlib import Path

import pytest

from adk_exec import ConfigError, ExecRunner
from adk_exec.backends import backend_names
from adk_exec.launcher import main
from adk_exec.options import SPECS


@pytest.fixture
def say(capsys):
    def run(line):
        with pytest.raises(SystemExit):
            main(line.split())
        return "".join(capsys.readouterr())

    return run


def sections(text):
    return dict(re.findall(r"(?m)^(\S.*):\n((?:  .*\n)+)", text))


@pytest.mark.parametrize("command", ["codex", "exec", "race", "cron add"])
def test_each_flag_is_under_its_option_s_heading_and_the_common_ones_come_first(say, command):
    found = sections(say(f"{command} --help"))

    assert next(iter(found)) == "Common options"
    assert "--prompt TEXT" in found["Common options"]
    for name in ("timeout", "verify", "check_formats", "modal_app"):
        assert f"  {SPECS[name].flags[0]} " in found[SPECS[name].group]
    assert max(len(re.findall(r"(?m)^  -", text)) for text in found.values()) <= 12


def test_only_a_long_list_of_flags_has_headings(say):
    assert "--delimiter" in sections(say("batch run --help"))["Reading INPUTS"]
    assert list(sections(say("send --help"))) == ["Options"]


def test_the_agents_are_the_first_group_of_commands(say):
    _, agents, *others = sections(say("--help")).values()

    assert re.findall(r"(?m)^  (\w+)", agents) == list(backend_names())
    assert len(others) > 3


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("codex --verfy=secret", "unknown option '--verfy'; did you mean '--verify'?"),
        ("codex -verify x", "did you mean '--verify'?"),
        ("codex --run-dir x", "did you mean '--work-dir'"),
        ("codex --schema x", "'--input-schema' or "),
        ("cron add codex --evry 1h", "did you mean '--every'?"),
        ("batch run --concurency 2", "did you mean '--concurrency'?"),
        ("histroy", "did you mean 'history'?"),
    ],
)
def test_an_unknown_word_gets_the_nearest_names(say, line, advice):
    assert advice in say(line)


def test_a_flag_that_the_agent_lacks_is_not_suggested(say):
    assert "--profile" not in say("gemini --profil x")


def test_a_name_like_no_other_gets_three_choices_and_not_all(say):
    with pytest.raises(ConfigError) as caught:
        ExecRunner(backend="codex", zzz=1)

    for message in (str(caught.value), say("codex --zzz"), say("zzz")):
        assert re.search(r"the \d+ choices include [^, ]+, [^, ]+, [^, ]+$", message)


@pytest.mark.parametrize(
    ("keyword", "option"),
    [("work_dir", "run_dir"), ("effort", "reasoning_effort"), ("mcp_config", "mcp_servers")],
)
def test_a_keyword_that_is_spelt_as_its_flag_gets_the_option_s_name(keyword, option):
    with pytest.raises(ConfigError, match=f"did you mean '{option}'"):
        ExecRunner(backend="codex", **{keyword: "x"})


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("model", "model belongs in [agents.NAME] or [roles.NAME]"),
        ("verify", "verify cannot be set in this file"),
        ("zzz", "unknown key 'zzz'"),
    ],
)
def test_a_key_in_the_wrong_place_is_told_from_an_unknown_one(say, key, advice):
    (Path.home() / ".adk-exec").mkdir(exist_ok=True)
    (Path.home() / ".adk-exec/config.toml").write_text(f"[general]\n{key} = 'x'")

    assert advice in say("codex -p Go")
