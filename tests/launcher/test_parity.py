"""Command lines as the users of ainvoke and Headless type them.

Those that manage tmux, containers, cron and teams are run by the tests of those features.
"""

import shlex
from pathlib import Path

import pytest
from support import cli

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
