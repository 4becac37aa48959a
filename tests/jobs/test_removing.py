"""Running a cron job now, cancelling a team run, and removing batches and runs."""

import signal
import subprocess
from pathlib import Path

import pytest
from support import cli, eventually, fake, fake_codex, is_alive, notes

from adk_exec import ConfigError, ExecRunner
from adk_exec.jobs import batches, cron, teams
from adk_exec.usage import format_cost

HANGS = 'hang() if os.path.exists("hang") else sys.exit(3) if os.path.exists("fail") else greet()'


def agents_are_gone():
    return eventually(lambda: not any(map(is_alive, notes("hanging"))))


def test_a_running_batch_is_removed_only_by_force(spawn):
    Path("hang").touch()
    Path("in.csv").write_text("input\nAda\n")
    batch = ["batch", "run", "in.csv", "--out=out", "--name=b", "--", "exec", fake(HANGS)]
    client = spawn(*batch, stderr=subprocess.PIPE, text=True)
    eventually(lambda: notes("hanging"))

    with pytest.raises(ConfigError, match="is running; --force"):
        batches.remove("b")
    assert cli("batch", "rm", "b", "--force").returncode == 0

    assert "was removed or restarted" in client.communicate()[1]
    assert agents_are_gone()
    assert batches.list_all() == []


def test_cron_run_runs_a_paused_job_once_and_ctrl_c_ends_only_that_execution(spawn):
    cron.add(ExecRunner([fake(HANGS)], output_schema={}), "Ada", every="1h", name="j")
    due = cron.status("j").next_run
    assert "Hello, Ada!" in cli("cron", "run", "j").stdout
    Path("hang").touch()
    client = spawn("cron", "run", "j")
    eventually(lambda: notes("hanging"))

    client.send_signal(signal.SIGINT)

    assert (client.wait(), agents_are_gone()) == (130, True)
    assert (cron.status("j").state, cron.status("j").next_run) == ("active", due)
    Path("hang").rename("fail")
    cron.pause("j")
    assert cli("cron", "run", "j").returncode == 3
    assert [one.status for one in cron.executions("j")] == ["failed", "killed", "ok"]
    assert cron.status("j").state == "paused"


@pytest.mark.thorough
def test_cancel_stops_a_run_s_turns_and_a_removed_run_can_start_again(spawn):
    fake_codex('begin(); hang() if "Hang" in prompt else finish()')
    lead = spawn(
        "codex", "--run=r", "--team=worker", "-p", "Hang", stderr=subprocess.PIPE, text=True
    )
    eventually(lambda: notes("hanging"))
    for prompt in ("Hang", "Never"):
        teams.message("r", "worker", prompt, wait=False)
    eventually(lambda: len(notes("hanging")) == 2)
    with pytest.raises(ConfigError, match="is at work; --force"):
        teams.remove("r")

    assert cli("run", "cancel", "r").returncode == 0

    assert "the turn of orchestrator was cancelled" in lead.communicate()[1]
    assert (lead.returncode, agents_are_gone()) == (1, True)
    assert [message.error_kind for message in teams.messages("r", "worker")] == ["cancelled"] * 2
    assert cli("run", "rm", "r").returncode == 0
    assert (teams.list_all(), [*(Path.home() / ".adk-exec/teams").iterdir()]) == ([], [])
    teams.start(ExecRunner(backend="codex"), "Lead", run="r", team=["worker"])
    assert teams.message("r", "worker", "Go").reply == "Hi"
    assert not [call for call in notes("calls") if "Never" in call["prompt"]]


@pytest.mark.parametrize(
    ("dollars", "shown"),
    [
        (0, "$0.00"),
        (0.0031, "$0.0031"),
        (4.2e-6, "$0.0000042"),
        (0.014, "$0.014"),
        (1234.5, "$1,234.50"),
    ],
)
def test_a_small_cost_is_not_shown_as_nothing(dollars, shown):
    assert format_cost(dollars) == shown
