"""config.toml, variables and flags, and which of them wins."""

import json
import os
from pathlib import Path

import pytest
from support import cli, fake, fake_codex, fake_gemini, flag_value, notes

from adk_exec import ConfigError, ExecRunner, ProgramNotFoundError, RunTimeoutError, default_backend

CONFIG = """
[general]
default_agent = "codex"
timeout_seconds = 600
allow = "yolo"

[agents.codex]
model = "from-agent"
reasoning_effort = "low"

[roles.reviewer]
model = "from-role"

[roles.poet]
base_instruction_prompt = "Answer in verse."
"""


def configure(content, folder=".adk-exec"):
    path = Path.home() / folder / "config.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def applied(**options):
    return ExecRunner(backend="codex", **options).preview("Go").options


def test_flags_win_over_variables_which_win_over_the_file():
    assert applied().model is None  # We pin no model.
    configure(CONFIG)
    assert (applied().model, applied().timeout, applied().allow) == ("from-agent", 600, "yolo")
    assert applied(role="reviewer").model == "from-role"
    os.environ["CODEX_MODEL"] = "from-variable"
    assert applied(role="reviewer").model == "from-variable"
    assert applied(model="given").model == "given"


def test_a_role_brings_permissions_and_instructions():
    configure(CONFIG)
    fake_codex()

    ExecRunner(backend="codex", role="reviewer").run("Look")
    ExecRunner(backend="codex", role="poet").run("Look")

    reviewer, poet = notes("calls")
    assert flag_value(reviewer["argv"], "--sandbox") == "read-only"
    assert poet["prompt"] == "Answer in verse.\n\nLook"
    with pytest.raises(ConfigError, match="did you mean 'poet'"):
        applied(role="poets")


def test_the_timeout_applies_to_a_literal_command_too():
    configure("[general]\ntimeout_seconds = 0.5\nallow = 'yolo'")

    with pytest.raises(RunTimeoutError):
        ExecRunner([fake("hang()")]).run("Go")


def test_the_headless_file_is_read_only_when_ours_is_absent():
    extras = "coordination = 'tmux'\nrun_status_interval_ms = 5000\nlist_waiting_after_ms = 15000"
    configure(f"[general]\n{extras}\n[agents.codex]\nmodel = 'theirs'", ".headless")
    assert applied().model == "theirs"
    configure("")
    assert applied().model is None


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CONFIG.replace("\n", "\r\n").encode(),
        CONFIG.encode("utf-16"),
        CONFIG.replace("agents.codex", "Agents.Codex").replace('"low"', '"LOW"').encode(),
        CONFIG.replace("reasoning_effort", "reasoning-effort").encode(),
    ],
)
def test_the_file_as_people_save_it(saved):
    configure(saved)

    assert (applied().model, applied().reasoning_effort) == ("from-agent", "low")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            "[agents.codex]\nmodle = 'x'",
            "in [agents.codex], unknown key 'modle'; did you mean 'model'",
        ),
        ("[agents.cladue]\nmodel = 'x'", "did you mean 'claude'"),
        ("[genral]", "did you mean 'general'"),
        ("[general]\ndefault_agent = 'codx'", "did you mean 'codex'"),
        ("[general]\ntimeout_seconds = 'soon'", "timeout_seconds: must be a number of seconds"),
        ("[agents]\ncodex = 1", "[agents.codex] must be a table"),
        ("[general\n", "line 1"),
    ],
)
def test_a_mistake_is_named(content, cause):
    configure(content)

    done = cli("codex", "-p", "Go")

    assert done.returncode == 2
    assert "config.toml" in done.stderr
    assert cause in done.stderr


def test_the_default_agent_is_the_first_installed():
    with pytest.raises(ProgramNotFoundError, match="no agent CLI is installed"):
        default_backend()
    order = {"qwen": "qwen", "copilot": "copilot", "cursor": "agent", "antigravity": "agy"} | {
        name: name for name in ("gemini", "opencode", "pi", "claude", "codex")
    }
    for backend, program in order.items():
        fake(name=program)
        assert default_backend() == backend
    configure("[general]\ndefault_agent = 'pi'")
    assert default_backend() == "pi"


def test_show_config():
    configure(CONFIG)

    shown = json.loads(cli("--show-config", "--json", "--effort", "high").stdout)

    assert (shown["agent"], shown["model"], shown["reasoning_effort"]) == (
        "codex",
        "from-agent",
        "high",
    )
    assert shown["config_file"] in cli("codex", "--show-config").stdout


def test_an_option_that_a_backend_lacks_is_refused_but_an_effort_is_a_warning():
    fake_gemini()

    refused, warned = cli("gemini", "-p", "Go", "--fast"), cli("gemini", "-p", "Go", "--effort=low")

    assert (refused.returncode, warned.returncode) == (2, 0)
    assert "gemini has no fast setting" in refused.stderr
    assert "no reasoning effort" in warned.stderr
