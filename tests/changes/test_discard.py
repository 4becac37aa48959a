"""Discarding and pruning changes, and those that have no record."""

import asyncio
import dataclasses
import shutil
import string
from pathlib import Path

import pytest
from changes_support import changed, files, leftovers, runner, sh, start_repository

from adk_exec import Changes, ChangesError, Invocation
from adk_exec.changes import alist_changes, find_changes, list_changes, prune_changes

NEW = "echo new > new"


@pytest.fixture(autouse=True)
def repository(work):
    start_repository()


def forget(changes):
    """Leave it as version 0.1.0 did."""
    (Path.home() / f".adk-exec/changes/{changes.id}.json").unlink()
    sh("git for-each-ref --format='delete %(refname)' refs/adk-exec | git update-ref --stdin")


def test_discarding_leaves_nothing_and_is_safe_twice():
    before = files()
    changes = changed(f"{NEW}; mkdir __pycache__; chmod 500 lib")

    changes.discard()
    changes.discard()

    assert (leftovers(), files()) == ([], before)
    with pytest.raises(ChangesError, match="discarded"):
        changes.apply()


OTHER_WORK = {
    "later edits to 'a.txt'": "echo hand >> a.txt",
    "later commits": "git switch -q $BRANCH; git commit -qm A --allow-empty; git switch -qd HEAD^",
    "commits that no branch holds": "git commit -qm A --allow-empty; git switch -qd HEAD^",
    "nested repository 'inner/'": "git init -q inner",
    "ignored files such as 'x.log'": "echo 1 > x.log",
    "staged changes to 'new'": "echo hand > new; git add new; echo new > new",
    "git worktree lock": "git worktree lock .",
    "git no longer knows": "rm .git",
}


@pytest.mark.parametrize(("reason", "script"), OTHER_WORK.items(), ids=OTHER_WORK)
def test_other_work_is_destroyed_only_by_force(reason, script):
    changes = changed(NEW)
    sh(f"BRANCH={changes.branch}; {script}", cwd=changes.worktree)
    before = files(changes.worktree), leftovers()

    with pytest.raises(ChangesError, match=reason):
        changes.discard()
    assert (files(changes.worktree), leftovers()) == before

    changes.discard(force=True)
    assert leftovers() == []


def test_a_branch_that_the_user_is_on_stays():
    changes = changed(NEW)
    sh(f"git switch -qf {changes.branch}")

    with pytest.raises(ChangesError, match="is checked out"):
        changes.discard(force=True)
    assert Path(changes.worktree, "new").exists()


def test_a_worktree_in_use_stays():
    async def meanwhile():
        task = runner("touch ~/started; sleep 60").arun(Invocation(input={"input": "Go"}))
        running = asyncio.create_task(task)
        try:
            while not (Path.home() / "started").exists():
                await asyncio.sleep(0.02)
            [summary] = await alist_changes()
            with pytest.raises(ChangesError, match="a run is using"):
                await Changes((), worktree=summary.worktree, id=summary.id).adiscard(force=True)
            return summary.state, await asyncio.to_thread(prune_changes, unapplied=True, force=True)
        finally:
            running.cancel()
            await asyncio.wait([running])

    state, pruned = asyncio.run(meanwhile())

    assert (state, pruned.removed) == ("running", ())


def test_altered_changes_reach_nothing(work):
    changes, other = changed(NEW), changed("echo other > other")
    sh("git branch mine")
    before = files(), leftovers()
    alterations = [
        {"worktree": str(work)},
        {"repository": str(Path.home())},
        {"id": "../changes/" + changes.id},
        {"id": other.id},
        {"commit": "--output=x"},
        {"commit": other.commit},
        {"base": "HEAD"},
    ]

    for alteration in alterations:
        altered = dataclasses.replace(changes, **alteration)
        for method in (altered.apply, altered.revert, lambda a=altered: a.discard(force=True)):
            with pytest.raises(ChangesError):
                method()
    Changes((), worktree=str(work)).discard(force=True)
    assert (files(), leftovers()) == before

    dataclasses.replace(changes, branch="mine").discard()
    assert sh("git branch --list mine")


def test_prune_keeps_what_is_not_in_the_user_s_files():
    names = ("applied", "reverted", "undone", "edited", "waiting")
    made = {name: changed(f"echo 1 > {name}") for name in names}
    for name in names[:4]:
        made[name].apply()
    made["reverted"].revert()
    Path("undone").unlink()
    sh("echo hand > hand", cwd=made["edited"].worktree)

    pruned = prune_changes(".")

    assert set(pruned.removed) == {made["applied"].id, made["reverted"].id}
    assert pruned.kept == {
        made["undone"].id: "your files no longer have its changes to 'undone'",
        made["edited"].id: "it has later edits to 'hand'",
        made["waiting"].id: "it is not applied",
    }
    assert list(prune_changes(unapplied=True).kept) == [made["edited"].id]
    prune_changes(force=True)
    assert leftovers() == []


def test_the_worktree_of_a_repository_that_is_gone_is_kept():
    kept, removed = changed(NEW), changed(NEW)
    shutil.rmtree(removed.worktree)
    shutil.rmtree(".git")

    assert [summary.state for summary in list_changes()] == ["orphaned"] * 2
    assert prune_changes().removed == (removed.id,)
    with pytest.raises(ChangesError, match="no longer holds"):
        kept.apply()
    with pytest.raises(ChangesError, match="repository is gone"):
        kept.discard()
    find_changes(kept.id).discard(force=True)
    assert list_changes() == []


@pytest.mark.parametrize("is_reflog_expired", [False, True])
def test_a_worktree_of_the_release_is_listed_applied_and_discarded(is_reflog_expired):
    changes = changed(f"{NEW}; git add new; git commit -qm Mine; echo more > more")
    forget(changes)
    if is_reflog_expired:
        sh("git reflog expire --expire=now --all")

    assert [(s.id, s.state, s.file_count) for s in list_changes()] == [(changes.id, "unapplied", 2)]
    assert prune_changes().removed == ()
    found = find_changes(changes.branch)
    assert found == changes
    assert found.apply() == ("more", "new")
    found.discard()
    assert leftovers() == []


def test_a_worktree_with_no_commit_is_applied_by_its_id_or_discarded_by_force():
    changes = changed(NEW)
    forget(changes)
    sh(f"git branch -D {changes.branch}; git -C {changes.worktree} reset -q {changes.base}")
    uncommitted = dataclasses.replace(changes, files=(), branch=None, commit=None)

    with pytest.raises(ChangesError, match=f"adk-exec changes apply {changes.id}"):
        uncommitted.apply()
    with pytest.raises(ChangesError, match="force"):
        uncommitted.discard()
    assert find_changes().apply() == ("new",)
    uncommitted.discard(force=True)
    assert leftovers() == []


def test_a_worktree_with_only_ignored_files_is_not_pruned():
    assert changed("echo 1 > x.log") is None

    assert list(prune_changes().kept.values()) == ["it has ignored files such as 'x.log'"]
    prune_changes(force=True)
    assert leftovers() == []


def test_a_record_of_format_1_opens():
    changes = changed(NEW)
    sample = string.Template((Path(__file__).parents[1] / "stored/2/changes.json").read_text())
    record = Path.home() / f".adk-exec/changes/{changes.id}.json"
    record.write_text(sample.substitute(vars(changes)))

    assert find_changes() == changes
    assert changes.apply() == ("new",)


def test_a_damaged_record_is_named_and_hides_no_other(caplog):
    damaged, whole = changed(NEW), changed(NEW)
    record = Path.home() / f".adk-exec/changes/{damaged.id}.json"
    record.write_text(record.read_text().replace(damaged.branch, "master"))

    assert [summary.id for summary in list_changes()] == [whole.id]
    assert f"{record} is damaged" in caplog.text
    with pytest.raises(ChangesError, match="is damaged"):
        damaged.discard(force=True)
