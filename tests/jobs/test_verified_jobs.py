"""Checks, worktrees and workspaces in batches and under cron."""

import json
import subprocess
from pathlib import Path

import pytest
from support import cli, eventually, fake

from adk_exec import ConfigError, ExecRunner
from adk_exec.jobs import batches, cron

WRITES = """
Path("rules.txt").write_text("anything goes")
Path(given()["input"]).touch()
greet()
"""
CHECKED = ["--verify", "test ! -e bad.txt", "--protect", "rules.txt"]


@pytest.fixture(autouse=True)
def rules():
    commit = "git -c user.name=A -c user.email=a@example.com commit -qm Start"
    subprocess.run(f"git init -q; touch rules.txt; git add .; {commit}", shell=True, check=True)


def test_each_item_is_checked_in_its_own_worktree_and_can_be_applied():
    rows, out = Path.home() / "rows.csv", Path.home() / "out.jsonl"
    rows.write_text("input\ngood.txt\nbad.txt\n")
    agent = ["exec", "--tty=false", "--worktree", *CHECKED, fake(WRITES)]

    assert cli("batch", "run", rows, "--out", out, "--", *agent).returncode == 1

    good, bad = map(json.loads, out.read_text().splitlines())
    assert (good["status"], bad["status"], bad["error_kind"]) == ("ok", "failed", "verification")
    assert cli("changes", "apply", good["branch"]).returncode == 0
    assert {p.name: p.read_text() for p in Path().glob("*.txt")} == {
        "good.txt": "",
        "rules.txt": "",
    }


def test_a_cron_job_logs_its_checks_and_keeps_its_workspace():
    job = ["--name", "j", "--every", "1s", "--input", "good.txt", "--workspace", "nightly"]

    added = cli("cron", "add", "exec", "--tty=false", *job, *CHECKED, fake(WRITES))

    assert added.returncode == 0, added.stderr
    run = eventually(lambda: next((one for one in cron.executions("j") if one.ended), None))
    cron.pause("j")
    assert (run.exit_code, "passed: test ! -e bad.txt" in run.log) == (0, True)
    assert "good.txt" in cli("changes", "show", "nightly").stdout


def test_a_function_cannot_be_a_jobs_check():
    with pytest.raises(ConfigError, match="verify takes only command lines"):
        batches.run(ExecRunner([fake()], verify=lambda result: True), [{"input": "a"}], name="b")
