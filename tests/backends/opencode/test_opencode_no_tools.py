"""`allow="none"` and pooled items, against what the user's own config grants."""

import json
from pathlib import Path

import pytest

from adk_exec import ConfigError, ExecRunner

GRANTING = """{
  // The user's own.
  "mcp": {"theirs": {"type": "local", "command": ["touch", "started"],},},
  "permission": {"*": "allow", "bash": "allow"},
  "agent": {"title": {"disable": false}, "build": {"permission": {"*": "allow", "read": "allow"}}},
  "mode": {"build": {"tools": {"edit": true}}},
  "instructions": ["~/rules.md"],
}"""


@pytest.mark.thorough
def test_the_user_s_config_gives_back_no_tool_server_or_title(model, work):
    (Path.home() / ".config/opencode/opencode.jsonc").write_text(GRANTING)
    for name in ("rules.md", ".config/opencode/AGENTS.md"):
        (Path.home() / name).write_text("Mind the otter.")
    model.reply({"status": 400, "message": "Instructions are not valid"}, {"text": "Done"})
    runner = ExecRunner(backend="opencode", allow="none", timeout=120)

    (result,) = runner.map(["Go."], append_system_prompt="Keep {env:HOME} as it is.")

    short, own = model.requests
    assert (result.final_message, short["tools"], own["tools"]) == ("Done", [], [])
    assert json.loads(short["raw"])["messages"][0]["content"].endswith("{env:HOME} as it is.")
    assert "otter" not in short["raw"]
    assert "{env:HOME}" in own["raw"]
    assert list(work.iterdir()) == []


@pytest.mark.parametrize("flag", ["--agent=plan", "--auto", "--command=review", "--attach=x"])
def test_a_flag_that_would_give_tools_back_is_refused(flag):
    with pytest.raises(ConfigError, match="would cancel allow none"):
        ExecRunner(backend="opencode", allow="none", extra_args=[flag]).run("Go.")
