"""A repository with unsaved work of the user's, and programs that race in it."""

import os
from pathlib import Path

from support import fake, git, survivors

from adk_exec.changes import find_changes, list_changes

CHECK = "grep -q fixed a.txt"
# A winner calls `after_hanging(n)`, so that n losers are sure to be at work when it ends.
_HELPERS = """
def edit(text):
    Path("a.txt").write_text(text)

def after_hanging(count):
    notes = Path(NOTES, "hanging.jsonl")
    while not notes.exists() or len(notes.read_text().split()) < count:
        time.sleep(0.01)
"""
HANGS = "edit('half'); Path('x.log').touch(); sleeper(start_new_session=True); hang()"


def make_repository():
    git("init")
    Path("a.txt").write_text("committed")
    Path(".gitignore").write_text("*.log\n")
    git("add", ".")
    git("commit", "-m", "Start")
    Path("a.txt").write_text("broken")
    Path("staged.txt").write_text("staged")
    git("add", "staged.txt")


def program(name, body):
    return fake(_HELPERS + body, name=name)


def branches():
    return git("for-each-ref", "--format=%(refname:short)", "refs/heads/adk-exec").split()


def kept_changes():
    return [find_changes(summary.id) for summary in list_changes()]


def assert_only_these_remain(*changes):
    """No process, and no worktree, branch or record besides theirs."""
    worktrees = {str(path) for path in Path(os.environ["HOME"]).glob("**/worktrees/[!.]*")}
    assert survivors() == []
    assert set(branches()) == {change.branch for change in changes}
    assert worktrees == {change.worktree for change in changes}
    assert len(git("worktree", "list").splitlines()) == 1 + len(changes)
    assert {change.id for change in list_changes()} == {change.id for change in changes}
