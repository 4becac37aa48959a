"""The ways in which claude could get files or tools under `allow="none"`."""

import json
import os
from pathlib import Path

import pytest

from adk_exec import ConfigError, CrashError

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize("flags", [[], ["--output-format=text"]], ids=["records", "text"])
def test_no_hook_runs_and_a_prompt_expands_neither_a_skill_nor_a_path(runner, model, work, flags):
    (work / "notes.txt").write_text("The otter's file.")
    hook = [{"hooks": [{"type": "command", "command": f"touch {work}/hooked"}]}]
    for folder in (work / ".claude", Path.home() / ".claude"):
        folder.mkdir(exist_ok=True)
        (folder / "settings.json").write_text(json.dumps({"hooks": {"SessionStart": hook}}))
    model.reply({"text": "Done."})

    runner.run("Look at @notes.txt", allow="none", extra_args=flags)
    if not flags:  # With text, claude answers that it has no such command.
        runner.run("/code-review", allow="none")

    assert all(len(r["raw"]) < 4096 and "otter" not in r["raw"] for r in model.requests)
    assert len(model.requests) == 2 - len(flags)
    assert not (work / "hooked").exists()


def test_each_turn_of_a_conversation_has_its_own_levels_prompt_and_tools(runner, model):
    del os.environ["ANTHROPIC_API_KEY"]  # With a key, the login is not sent to its address.
    os.environ["CLAUDE_CODE_OAUTH_TOKEN"] = "made-up-login"
    model.reply({"text": "Done."})

    for allow in ("none", "edit", "none"):
        runner.run("Go.", allow=allow, session="work", billing="subscription")

    bodies = [json.loads(request["raw"]) for request in model.requests]
    assert ["You answer for a program" in str(b["system"]) for b in bodies] == [True, False, True]
    assert [bool(body.get("tools")) for body in bodies] == [False, True, False]
    assert "working directory: " in model.requests[1]["raw"]


@pytest.mark.parametrize("flag", ["--tools=Bash", "--mcp-config=a.json", "--setting-sources=local"])
def test_a_flag_that_gives_tools_back_is_refused(runner, flag):
    with pytest.raises(ConfigError, match=flag.partition("=")[0]):
        runner.run("Go.", allow="none", extra_args=[flag])


def test_tools_that_a_wrapper_adds_end_the_run(runner, model):
    model.reply({"text": "Done."})
    wrapper = ["sh", "-c", 'exec claude "$@" --tools Read', "sh"]

    with pytest.raises(CrashError, match="tools despite allow none: Read"):
        runner.run("Go.", allow="none", cmd=wrapper)
