"""`adk-exec changes`."""

import json
import os
from pathlib import Path

import pexpect
import pytest
from changes_support import changed, leftovers, sh, start_repository
from support import ADK_EXEC, cli


@pytest.fixture(autouse=True)
def repository(work):
    start_repository()


def test_the_only_changes_need_no_id():
    changes = changed("echo new > new")

    assert cli("changes", "list").stdout.splitlines()[1].split()[:6] == [
        changes.id,
        "worktree",
        "-",
        "unapplied",
        "-",
        "1",
    ]
    assert cli("changes", "show").stdout == changes.diff
    assert cli("changes", "apply").stdout == f"Applied {changes.id}:\n  new\n"
    assert json.loads(cli("changes", "list", "--json").stdout)[0]["state"] == "applied"
    assert cli("changes", "revert").returncode == 0
    assert not Path("new").exists()
    assert cli("changes", "prune").stdout == f"Discarded {changes.id}\n"
    assert leftovers() == []


def test_one_of_several_is_named_by_its_branch_or_the_start_of_its_id():
    one, other = changed("echo 1 > new"), changed("echo 2 > new")

    assert "several changes are unapplied" in cli("changes", "apply").stderr
    assert "could mean" in cli("changes", "discard", "exec").stderr
    assert json.loads(cli("changes", "show", one.branch, "--json").stdout) == one.to_json()
    assert cli("changes", "apply", one.id[:-1]).returncode == 0
    refused = cli("changes", "apply")
    assert (refused.returncode, "'new'" in refused.stderr) == (1, True)
    assert cli("changes", "discard").stdout == f"Discarded {other.id}\n"


def test_another_repository_s_changes_are_left_alone(monkeypatch):
    changes = changed("echo 1 > new")
    sh("git init -q ~/other")
    monkeypatch.chdir(Path.home() / "other")

    assert "no changes are named 'exec'" in cli("changes", "discard", "exec").stderr
    assert cli("changes", "prune", "--unapplied").stdout == "There is nothing to prune\n"
    assert cli("changes", "prune", "--all").stdout == f"Kept {changes.id}: it is not applied\n"


def test_a_diff_sends_no_commands_to_the_terminal():
    changed(r"printf '\033[2Jhidden\n' > new")

    shown = pexpect.run(f"{ADK_EXEC} changes show", env=os.environ)

    assert rb"+\x1b[2Jhidden" in shown
