"""Applying a workspace's changes run after run, and reverting those made in place."""

import json
import time
from pathlib import Path

import pytest
from changes_support import LINES, changed, files, git_state, leftovers, sh, start_repository
from support import cli

from adk_exec import ChangesError, ConflictError
from adk_exec.changes import find_changes, list_changes, prune_changes

FIRST = "sed -i 's/^line 2$/first/' a.txt; echo 1 > new"
SECOND = "sed -i 's/^first$/second/' a.txt; mv new renamed"


@pytest.fixture(autouse=True)
def repository(work):
    start_repository()


def in_workspace(script, **options):
    return changed(script, workspace="fix", **options)


@pytest.mark.parametrize("meanwhile", [":", "git checkout a.txt", "git checkout a.txt; rm new"])
def test_more_work_is_applied_after_the_first(meanwhile):
    before = files()
    in_workspace(FIRST).apply()
    sh(meanwhile)
    second = in_workspace(SECOND)
    assert list_changes()[0].state == "unapplied"

    second.apply()
    assert files() == files(second.worktree)
    second.revert()
    assert files() == before


def test_the_user_s_edits_to_the_first_work_stay():
    in_workspace(FIRST).apply()
    sh("echo mine > new")

    assert in_workspace("sed -i s/first/second/ a.txt").apply() == ("a.txt",)
    with pytest.raises(ConflictError, match="'new'"):
        in_workspace("echo 2 > new").apply()
    assert Path("new").read_text() == "mine\n"


def test_earlier_changes_are_applied_as_they_were_and_lose_no_later_work(caplog):
    first, second = in_workspace(FIRST), in_workspace(SECOND)

    assert first.apply() == ("a.txt", "new")
    assert "the work of a later run, which is not applied" in caplog.text
    with pytest.raises(ChangesError, match="later run"):
        first.discard()
    assert prune_changes().removed == ()

    second.apply()
    for method in (first.apply, first.revert):
        with pytest.raises(ChangesError, match="later changes"):
            method()


def test_what_was_copied_set_up_or_written_by_a_check_needs_no_force():
    sh("echo secret > env.log")
    changes = in_workspace(
        f"{FIRST}; git add .; git commit -qm Mine; echo 1 > later",
        workspace_copy=["env.log"],
        workspace_setup=["touch set-up.log lockfile"],
        verify=["touch check.log report"],
    )
    assert changes.apply() == ("a.txt", "later", "new")

    changes.discard()

    assert leftovers() == []
    assert in_workspace(":").files == ()
    with pytest.raises(ChangesError, match="discarded"):
        changes.discard(force=True)


def test_a_copied_file_that_was_edited_by_hand_needs_force():
    sh("echo secret > env.log")
    changes = in_workspace(FIRST, workspace_copy=["env.log"])
    sh("echo hand >> env.log", cwd=changes.worktree)

    with pytest.raises(ChangesError, match=r"env\.log"):
        changes.discard()


def test_the_command_takes_a_workspace_s_name():
    changes = in_workspace(FIRST)

    assert json.loads(cli("changes", "show", "fix", "--json").stdout) == changes.to_json()


def test_a_revert_in_place_keeps_the_user_s_earlier_and_later_edits():
    sh("echo mine > mine.log; git add .")
    before, git_before = files(), git_state()
    script = f"{FIRST}; rm untracked; echo agent >> notes; : > .gitignore"
    changes = changed(script, track_changes=True)
    with pytest.raises(ChangesError, match="would not undo"):
        changes.discard()
    sh("echo later >> a.txt")

    find_changes(state="applied").revert()

    assert files() == before | {"a.txt": (f"{LINES}later\n".encode(), 0)}
    assert git_state() == git_before
    changes.discard()
    assert leftovers() == []


def test_a_run_in_place_that_changed_nothing_has_nothing_to_do():
    changes = changed(":", track_changes=True)

    assert (changes.apply(), changes.revert(), changes.discard()) == ((), (), None)


def test_changes_in_place_are_pruned_when_old(monkeypatch):
    changes = changed(FIRST, track_changes=True)
    assert list(prune_changes(unapplied=True, force=True).kept) == [changes.id]

    later = time.time() + 15 * 86400
    monkeypatch.setattr(time, "time", lambda: later)

    assert prune_changes().removed == (changes.id,)
    assert Path("new").exists()
