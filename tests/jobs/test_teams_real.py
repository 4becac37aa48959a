"""Real CLIs that are scripted to delegate and wait, under their own permissions."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import cli

from adk_exec import ExecRunner, tmux
from adk_exec.jobs import teams

CHORE = "Write the note."


def lead(model, steps):
    """The lead takes `steps(program)` and says the last result. A teammate writes a file."""

    def script(request):
        results = request["tool_results"]
        if "Your teammates" not in request["user_text"]:
            return {"text": "Noted."} if results else {"write": "note.txt", "content": "Hi"}
        program = re.search(r"(\S+) run wait", request["user_text"])
        todo = steps(program and program[1])[len(results) :]
        return todo[0] if todo else {"text": results[-1]}

    model.script = script


@pytest.mark.parametrize(("backend", "other"), [("codex", "claude"), ("claude", "codex")])
@pytest.mark.thorough
def test_a_lead_delegates_from_its_shell_and_gains_nothing_else(model, work, backend, other):
    lead(
        model,
        lambda program: [
            {"shell": f"{program} run message r worker --prompt '{CHORE}' --async"},
            {"shell": f'{program} run view r && python3 -c \'open("{program}.out", "w")\''},
            {"shell": f"{program} run view r > ~/out.txt"},
            *[{"shell": f"{program} run wait r"}] * 3,  # codex leaves a command after 30 s.
        ],
    )
    hook = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}
    if other == "claude":  # As the lead could have left it.
        (work / ".claude").mkdir()
        (work / ".claude/settings.json").write_text(json.dumps({"hooks": hook}))
    # codex may write anywhere in /tmp, which all tests share.
    closed = ["--extra-args=-c sandbox_workspace_write.exclude_slash_tmp=true"]
    words = [backend, "--run", "r", "--team", f"{other}/worker", "-p", "Lead."]

    done = cli(*words, *(closed if backend == "codex" else ()))

    assert re.search(r"worker: idle.{1,4}Noted\.", done.stdout, re.S), done
    assert not (work / "hooked").exists()
    assert not (Path.home() / "out.txt").exists()
    assert (work / "note.txt").read_text().strip() == "Hi"
    results = model.requests[-1]["tool_results"]
    assert re.search("Read-only file system|approval", results[1]), results


@pytest.mark.parametrize("backend", ["codex", "claude"])
def test_a_read_only_lead_delegates_by_tools_to_a_worker_that_cannot_write(model, work, backend):
    sending = {"node": "worker", "prompt": CHORE, "in_background": True}
    calls = [("team_message", sending), ("team_wait", {})]
    lead(model, lambda _: [{"tool": f"mcp__host__{name}", "args": args} for name, args in calls])

    runner = ExecRunner(backend=backend, allow="read-only")
    result = teams.start(runner, "Lead.", run="r", team=["claude/worker"])

    assert "Noted." in result.final_message
    assert not (work / "note.txt").exists()


@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
@pytest.mark.thorough
def test_a_node_in_tmux_takes_its_messages_in_one_tui(model, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TMUX_TMPDIR", str(tmp_path_factory.mktemp("x")))
    teams.start(ExecRunner(backend="pi"), "Hi.", run="r", node="n", coordination="tmux")
    model.script = lambda request: {"text": " ".join(re.findall(r"step\d", request["user_text"]))}
    try:
        teams.message("r", "n", "step1", wait=False)

        assert teams.message("r", "n", "step2", timeout=120).reply == "step1 step2"
        assert "adk-exec attach adk-exec-pi-r__n" in teams.draw(teams.view("r"))
    finally:
        for session in tmux.list_sessions():
            session.kill()
