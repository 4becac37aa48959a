"""A user's repository, and agents that are shell commands."""

import os
import subprocess
from pathlib import Path

from adk_exec import ExecRunner, Invocation

LINES = "".join(f"line {n}\n" for n in range(1, 21))
_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Test"), ("EMAIL", "test@example.com"))
}


def sh(script, cwd="."):
    command = ["sh", "-ec", script]
    done = subprocess.run(command, cwd=cwd, env=os.environ | _IDENTITY, capture_output=True)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout)


def start_repository():
    """It has a commit, a staged file, an untracked one and an uncommitted edit."""
    Path("a.txt").write_text(LINES)
    sh("""
        git init -q; mkdir lib; seq 100 130 > lib/b.txt; echo '*.log' > .gitignore
        echo old > notes; git add .; git commit -qm Start
        echo staged > staged; git add staged; echo untracked > untracked; echo edited > notes
    """)


def runner(script, **options):
    options = options or {"worktree": True}
    command = ["sh", "-ec", f'{script}\necho \'{{"output": "done"}}\' > output.json']
    return ExecRunner(command, env=_IDENTITY, **options)


def changed(script, **options):
    """The changes of an agent that runs this script, by default in a worktree."""
    return runner(script, **options).run(Invocation(input={"input": "Go"})).changes


def files(top="."):
    """Each file's bytes and whether it is executable, each link's target, and each folder."""
    found = {}
    for path in Path(top).rglob("*"):
        name = path.relative_to(top)
        if name.parts[0] in (".git", ".adk-exec", "input.json", "output.json"):
            continue
        if path.is_symlink():
            found[str(name)] = path.readlink()
        else:
            found[str(name)] = path.is_dir() or (path.read_bytes(), path.stat().st_mode & 0o100)
    return found


def git_state():
    return Path(".git/index").read_bytes(), sh("cat .git/HEAD; git rev-parse HEAD; git stash list")


def leftovers():
    """What is left of any changes, in git and in the state directory."""
    refs = [
        ref for ref in sh("git for-each-ref --format='%(refname)'").split() if "adk-exec" in ref
    ]
    state = Path.home() / ".adk-exec"
    stored = [
        *state.glob("changes/*"),
        *state.glob("worktrees/*"),
        *Path().glob(".git/worktrees/*"),
    ]
    return refs + stored
