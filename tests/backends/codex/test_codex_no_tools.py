"""`allow="none"` and pooled threads, where codex has traps of its own."""

from pathlib import Path

import pytest
from support import git

from adk_exec import ConfigError

pytestmark = pytest.mark.thorough

SHORT = "You answer for a program"


def test_a_later_turn_with_tools_gets_the_prompt_that_says_so(run, model):
    model.reply({"text": "Done"})

    run("One.", allow="none", append_system_prompt="Be terse.")
    run("Two.", allow="edit", append_system_prompt="Be terse.")

    first, second = (request["raw"] for request in model.requests)
    assert (SHORT in first, "You are Codex" in first) == (True, False)
    assert second.rfind("You are Codex") > second.rfind(SHORT)
    assert "Be terse." in second


@pytest.mark.parametrize(
    "flags", ["--enable shell_tool", "-cfeatures.apps=true", "-sworkspace-write", "--yolo"]
)
def test_flags_that_could_give_tools_back_are_refused(runner, flags):
    with pytest.raises(ConfigError, match="could give tools back"):
        runner.run("Go.", allow="none", extra_args=flags.split())


def test_an_unknown_catalog_leaves_the_own_prompt(runner, model, tmp_path):
    wrapper = tmp_path / "codex"
    wrapper.write_text('#!/bin/sh\n[ "$1" = debug ] && exec echo {}\nexec codex "$@"\n')
    wrapper.chmod(0o755)
    model.reply({"text": "Done"})

    result = runner.run("Go.", allow="none", cmd=[str(wrapper)])

    assert [attempt.reason for attempt in result.attempts] == ["start", "prompt"]
    assert ["You are Codex" in request["raw"] for request in model.requests] == [True]


def test_a_login_pays_and_servers_of_any_name_stay_off(runner, model, openai, login, codex_home):
    started = Path.home() / "started"
    with (codex_home / "config.toml").open("a") as config:
        config.write(f'[mcp_servers.a-b]\ncommand = "touch"\nargs = ["{started}"]\n')
        config.write(f'[mcp_servers.web]\nurl = "{model.url}/mcp"\nrequired = true\n')
    model.reply({"text": "Done"})

    results = runner.map(["One.", "Two."], allow="none", billing="subscription")

    assert [(r.final_message, len(r.attempts)) for r in results] == [("Done", 1)] * 2
    assert not started.exists()


def test_pooled_threads_do_not_make_the_repository_trusted(runner, model, codex_home):
    git("init", "-q")
    before = (codex_home / "config.toml").read_text()
    model.reply({"text": "Done"})

    results = runner.map(["One.", "Two."], concurrency=1, allow="edit")

    assert [len(result.attempts) for result in results] == [1, 1]
    assert (codex_home / "config.toml").read_text() == before
