"""Command lines as the users of ainvoke and Headless type them.

Those that manage tmux, containers, cron and teams are run by the tests of those features.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support import cli, fake, fake_codex, notes

from adk_exec.launcher import main
from adk_exec.places.container import DOCKERFILE

STRING = """'{"type":"string"}'"""
LINES = {
    "exec codex --input=Ada --extra-args=--model=m,--json --work-dir=.": "codex --model=m --json",
    f"codex --input-schema={STRING} --output-schema={STRING} --input=Ada": "--output-schema",
    "gemini --model=m --prompt=Greet --input=Ada --work-dir=.": "--output-format stream-json",
    "opencode --model=p/m --prompt=Greet --input=Ada --debug": "opencode run",
    "codex --prompt Go --agent-model m --reasoning-effort high": "model_reasoning_effort",
    "codex --prompt Go --profile research": "--profile research",
    "codex --fast -p Go": "service_tier",
    "claude --no-fast -p Go --effort xhigh -C .": '"fastMode": false',
    "claude --prompt-file task.md --timeout 60 --allow yolo": "bypassPermissions",
    "pi --model m -p Go --usage --session hunt": "--model m",
    "antigravity -p Go --usage": "agy",
    "cursor -p Go --model gpt-5.5 --effort xhigh": "--model gpt-5.5-extra-high",
    "claude -p Go --model opus-4.6": "--model claude-opus-4-6",
    "claude -p Go --model Sonnet-4.5-20250929": "--model claude-sonnet-4-5-20250929",
    "claude -p Go --model opus": "--model opus",
    "claude -p Go --model opus-4.6 --base-url http://localhost:1": "--model opus-4.6",
    "acp --acp-command 'my agent --acp' -p Go": "my agent --acp",
    "codex -p Go --billing auto --role explorer": "--sandbox read-only",
}


@pytest.mark.parametrize(("line", "expected"), LINES.items())
def test_it_reaches_the_agent_s_command(work, line, expected):
    (work / "task.md").write_text("Go")
    (Path.home() / ".codex").mkdir()
    (Path.home() / ".codex/research.config.toml").touch()

    done = cli(*shlex.split(line), "--print-command")

    assert expected in done.stdout, done.stderr


TASK = "--prompt -p --prompt-file"
JOB = f"""{TASK} --model --agent-model --profile --fast --no-fast --reasoning-effort --effort
    --billing --allow --work-dir -C --timeout --json --debug --usage
    --docker --docker-image --docker-arg --docker-env
    --modal --modal-image --modal-image-secret --modal-app --modal-cpu --modal-memory
    --modal-timeout --modal-secret --modal-env --modal-include-git"""
RUN = f"""{JOB} --role --coordination --run --node --depends-on --team --sdk-format --session
    --tmux --wait --delete --name --check --list --print-command --show-config -v --version"""
HEADLESS_FLAGS = {
    "codex": RUN,
    "acp": "--acp-agent --acp-command --acp-registry --acp-registry-file",
    "attach": "--all --print-command",
    "send": f"{TASK} --print-command",
    "rename": "--print-command",
    "docker doctor": "--docker-image",
    "docker build": "--docker-image --print-command",
    "run list": "--sdk-format",
    "run view": "--sdk-format",
    "run mark": "--status",
    "run message": f"{TASK} --async --print-command",
    "run wait": "",
    "cron add": f"{JOB} --name --every --schedule",
    "cron list": "--sdk-format",
    "cron view": "--sdk-format",
    "cron rm": "--force",
    **{f"cron {verb}": "" for verb in ("pause", "resume", "kill", "start", "stop")},
    "capabilities": "--sdk-format",
}


@pytest.mark.parametrize(("command", "flags"), HEADLESS_FLAGS.items(), ids=list(HEADLESS_FLAGS))
def test_each_command_has_the_flags_that_headless_gives_it(command, flags, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "-h"])

    names = re.findall(r"(?m)^  (-.*?)(?:  |$)", capsys.readouterr().out)
    assert {*flags.split(), "--help"} - set(re.findall(r"-[\w-]+", " ".join(names))) == set()


def test_v_is_the_version():
    assert cli("-v").stdout == cli("codex", "-v").stdout == cli("version").stdout != ""


@pytest.mark.parametrize("agent", [["codex"], []])
def test_the_words_after_two_dashes_are_the_prompt(agent):
    fake_codex()

    assert cli(*agent, "--", "explain", "--json").stdout == "Hi\n"
    assert notes("calls")[0]["prompt"] == "explain --json"


def test_coordination_tmux_with_no_run_opens_a_tui():
    done = cli("codex", "--coordination", "tmux", "-p", "Go", "--print-command")

    assert done.stdout.startswith("tmux new-session -d -s adk-exec-codex-")


def test_docker_build_prints_a_command_that_builds_and_check_looks_for_the_image():
    fake("sys.exit('no such image' if 'inspect' in sys.argv else 0)", name="docker", reads=False)

    printed = cli("docker", "build", "--docker-image", "mine", "--print-command").stdout
    assert not any("build" in call["argv"] for call in notes("calls"))
    subprocess.run(printed, shell=True, check=True)

    assert notes("calls")[-1]["argv"][:3] == ["build", "--tag=mine", f"--file={DOCKERFILE}"]
    assert "docker has no image mine" in cli("cursor", "--check", "--docker-image", "mine").stdout
