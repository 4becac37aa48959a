"""An agent's edits are made again, and only inside its directory."""

import json
from pathlib import Path

import pytest
from changes_support import files, sh, start_repository
from support import fake_codex

from adk_exec import ExecRunner
from adk_exec.testing import Recording, RecordingError

START = "mkdir old real; echo x > old/x; echo a > changed; echo b > tool; echo c > f; ln -s real l"
EDITS = r"""
    rm -r old; printf 'new\r\nline' > changed; chmod +x tool; mkdir -p empty deep/er
    printf '\0\377\1' > deep/er/binary; ln -s ../changed deep/link; echo '<adk:HOME>' > 'odd é'
    rm f l; mkdir f l; echo in > f/in; echo in > l/in
"""


def editing(script):
    fake_codex(f"begin(); subprocess.run({script!r}, shell=True, check=True); finish()")


@pytest.mark.parametrize("where", ["no repository", "in place", "workspace"])
def test_every_kind_of_edit(both, where):
    editing(EDITS)

    def program():
        sh(START)
        if where != "no repository":
            start_repository()
        options = {"in place": {"track_changes": True}, "workspace": {"workspace": "w"}}
        changes = ExecRunner(backend="codex", **options.get(where, {})).run("Go").changes
        return files(changes.worktree if where == "workspace" else "."), changes and changes.diff

    recorded, replayed = both(program)

    assert replayed == recorded
    assert "deep/er/binary" in map(str, replayed[0])


def test_protected_files_are_put_back_and_other_directories_are_edited(both):
    editing("echo weak > test; echo new > ../lib/code")

    def program():
        sh("echo strict > test; mkdir ../lib")
        ExecRunner(backend="codex", protect=["test"], add_dirs=["../lib"]).run("Go")
        return Path("test").read_text(), Path("../lib/code").read_text()

    assert both(program) == (("strict\n", "new\n"),) * 2


def test_a_file_that_is_not_as_it_was_stops_all_edits(file, move):
    editing("echo 1 > a; echo 2 >> b")
    sh("echo old > b")
    with Recording(file, record=True):
        ExecRunner(backend="codex").run("Go")
    move()
    sh("echo mine > b")

    with pytest.raises(RecordingError, match="b is not as it was"), Recording(file):
        ExecRunner(backend="codex").run("Go")

    assert Path("b").read_text() == "mine\n" and not Path("a").exists()


@pytest.mark.parametrize("path", ["../out", "<adk:HOME>/out", "up/out", "made/out", ".git/out"])
def test_an_edit_cannot_leave_the_directory(file, move, path):
    editing("ln -s .. made; touch z")
    with Recording(file, record=True):
        ExecRunner(backend="codex").run("Go")
    file.write_text(file.read_text().replace('"z"', json.dumps(path)))
    project = move()
    sh("ln -s .. up; mkdir .git")

    with pytest.raises(RecordingError, match="leaves the"), Recording(file):
        ExecRunner(backend="codex").run("Go")

    assert not [*project.parent.glob("**/out")]
