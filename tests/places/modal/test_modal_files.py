"""What goes into a sandbox, and what comes back."""

import os
from pathlib import Path

import pytest
from support import git

from adk_exec import ConfigError, CrashError, ExecRunner, Invocation, LimitError
from adk_exec.places.modal.gitignore import unignored


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def shell(script, **options):
    return ExecRunner(["sh", "-ec", script], modal=True, **options)


def while_it_runs(shared, action):
    """A sink for stdout that acts when the agent prints, and the script that waits for that."""

    class Sink:
        def write(self, _):
            if not (shared / "done").exists():
                action()
                (shared / "done").touch()

        def flush(self):
            pass

    return Sink(), f"echo now; until [ -e {shared}/done ]; do sleep 0.02; done"


def test_only_files_that_git_does_not_ignore_go_in(service, work):
    write({".gitignore": ".env\n*.json\n", ".env": "secret", "src/a b.py": "", "lib/b.py": ""})
    write({"lib/.gitignore": "*.o\n", "lib/b.o": "", "../beside": "", ".adk-exec/old/x": ""})
    git("init", "lib")
    Path("link").symlink_to("../beside")
    outside_a_repository = set(unignored(work))
    git("init")
    assert set(unignored(work)) == outside_a_repository
    script = """
        test ! -e link
        names=$(find . ! -type d | LC_ALL=C sort | paste -sd,)
        echo "{\\"output\\": \\"$names\\"}" > output.json
    """

    result = shell(script).run(Invocation(input={"input": "Ada"}))

    uploaded = "./.gitignore,./input.json,./lib/.gitignore,./lib/b.py,./link,./src/a b.py"
    assert (result.output, result.changes) == ({"output": uploaded}, None)


def test_changes_come_back_even_from_a_failed_run(service, caplog):
    write(dict.fromkeys(["edit", "same", "mode", "old/gone", "to-folder", "to-file/x"], "before"))
    os.link("edit", "../other-name")
    script = """
        printf after > edit; chmod 4755 mode; rm -r old to-folder to-file
        mkdir to-folder cache; echo x > to-folder/x; echo x > to-file; ln -s ../same to-folder/link
        head -c 3000000 /dev/zero > ':é big'; echo cache > .gitignore; touch cache/x; exit 3
    """

    with pytest.raises(CrashError, match="exited with code 3") as caught:
        shell(script).run("Go")

    assert set(caught.value.result.changes.files) == {
        *("edit", "mode", "old/gone", "to-folder", "to-folder/x", "to-folder/link"),
        *("to-file", "to-file/x", ":é big", ".gitignore"),
    }
    assert (Path("edit").read_text(), Path("../other-name").read_text()) == ("after", "before")
    assert Path("mode").stat().st_mode & 0o7777 == 0o755
    assert Path("to-folder/link").read_text() == "before"
    assert Path(":é big").read_bytes() == bytes(3_000_000)
    assert not Path("old").exists() and not Path("cache").exists()
    assert "git ignores 'cache/x'; such new files are kept in" in caplog.text


def test_work_in_ignored_files_and_nested_repositories_is_not_lost(service, caplog):
    git("init")
    git("init", "lib")
    write({".gitignore": "*.log\nnode_modules\n", "notes": "mine", "a.log": "old", "lib/a": "a"})
    before = git("status", "--porcelain")
    script = """
        mv notes notes.log; printf new > a.log; mkdir node_modules; touch node_modules/x
        printf edited > lib/a; git init -q lib/new; printf b | tee lib/new/b
    """

    shell(script).run("Go")

    kept = {path.name: path.read_text() for path in Path().glob(".adk-exec/ignored/*/*")}
    assert kept == {"notes.log": "mine", "a.log": "new"}
    assert [Path(name).read_text() for name in ("a.log", "lib/a", "lib/new/b")] == [
        "old",
        "edited",
        "b",
    ]
    assert git("status", "--porcelain") == before.replace("?? notes\n", "")
    assert "'node_modules/x' did not come back" in caplog.text
    assert "but not its history" in caplog.text


def test_a_worktree_stays_for_the_ignored_files_that_came_back(service):
    git("init")
    write({".gitignore": "*.log\n"})

    shell("printf mine | tee a.log", worktree=True).run("Go")

    [kept] = Path.home().glob(".adk-exec/worktrees/*/.adk-exec/ignored/*/a.log")
    assert kept.read_text() == "mine"


def test_a_file_that_also_changed_here_is_a_conflict(service, shared, caplog):
    write(dict.fromkeys(["both", "alike", "only-here", "deleted-there", "deleted-here"], "before"))

    def edit():
        write(dict.fromkeys(["both", "alike", "only-here", "deleted-there", "new"], "mine"))
        Path("deleted-here").unlink()

    sink, wait = while_it_runs(shared, edit)
    script = "printf theirs | tee both new deleted-here; printf mine > alike; rm deleted-there"

    conflicts = shell(f"{wait}; {script}", stdout=sink).run("Go").changes.conflicts

    kept = {name: path and Path(path).read_text() for name, path in conflicts.items()}
    assert kept == dict.fromkeys(["both", "new", "deleted-here"], "theirs") | {"deleted-there": ""}
    here = {path.name: path.read_text() for path in Path().iterdir() if path.is_file()}
    assert here == dict.fromkeys(["both", "alike", "only-here", "deleted-there", "new"], "mine")
    assert f"the agent's version is {conflicts['both']!r}" in caplog.text


def test_nothing_lands_outside_the_work_directory(service, work, caplog):
    write({"../outside/kept": "kept", ".gitignore": "hidden\n"})
    Path("hidden").symlink_to("../outside")
    Path("sent").symlink_to("../outside")
    script = """
        mkdir hidden sub sub/.GIT .adk-exec
        echo x | tee hidden/kept sub/.GIT/config .adk-exec/x ../x
        rm sent; mkdir sent; echo x > sent/kept
        ln -s /etc absolute; ln -s ../outside up; ln -s . self; ln -s self/.. chain; mkfifo pipe
    """

    changes = shell(script).run("Go").changes

    assert {p.name: p.read_text() for p in Path("../outside").iterdir()} == {"kept": "kept"}
    assert not Path("../x").exists() and not Path(".adk-exec/x").exists()
    assert set(os.listdir(work)) == {".adk-exec", ".gitignore", "hidden", "self", "sent"}  # noqa: PTH208
    assert list(changes.conflicts) == ["hidden/kept"]
    assert "'absolute' and 2 more did not come back: the link leads out" in caplog.text


def test_a_sandbox_that_lies_about_its_files_is_not_believed(service, shared, work, caplog):
    names = ["../up", f"{work.parent}/absolute", "a/../../through", "nul\\u0000", ".git/config"]
    listing = ", ".join(f'"{name}": ["link", "x", 0, 0]' for name in names)
    (shared / "listing").write_text(f"[{{{listing}}}, null]")
    liar = f'[ "$4" = scan ] && exec cat {shared}/listing\nPATH=${{PATH#*:}} exec python3 "$@"'
    (shared / "python3").write_text(f"#!/bin/sh\n{liar}\n")
    (shared / "python3").chmod(0o755)
    service.path = f"{shared}:{os.environ['PATH']}"

    assert shell("echo Done").run("Go").changes is None

    assert {path.name for path in work.parent.iterdir()} == {"home", "work"}
    assert not list(work.iterdir())
    assert "and 3 more did not come back: the path is not inside" in caplog.text


def test_what_comes_back_is_bounded(service, monkeypatch):
    from adk_exec.places.modal import supervisor_client

    lower = "import adk_exec.places.modal.rules as r; r.RETURN_BYTES = 1 << 20; "
    monkeypatch.setattr(supervisor_client, "_START", lower + supervisor_client._START)

    with pytest.raises(LimitError, match="'huge' did not come back: a run may return 1 MB") as e:
        shell("truncate -s 2M huge; echo x | tee small").run("Go")

    assert [path.name for path in Path().iterdir()] == ["small"]
    result = e.value.result
    assert (result.exit_code, result.stdout, result.changes.files) == (0, "x\n", ("small",))


def test_with_git_commits_come_back_but_not_hooks_or_config(service):
    with pytest.raises(ConfigError, match=r"needs a \.git folder"):
        shell("true", modal_include_git=True).run("Go")
    write({"a": "a"})
    git("init")
    git("add", "a")
    git("commit", "-m", "Mine")
    config = Path(".git/config").read_text()
    script = """
        git config user.name Agent; git config user.email agent@example.com
        echo b > b; git add b; git commit -m Theirs; git gc --quiet
        echo x > .git/hooks/pre-commit; echo /elsewhere > .git/commondir
    """

    assert shell(script, modal_include_git=True).run("Go").changes.files == ("b",)

    assert git("log", "--format=%s").split() == ["Theirs", "Mine"]
    assert git("status", "--porcelain") == git("fsck") == ""
    assert Path(".git/config").read_text() == config
    assert not Path(".git/hooks/pre-commit").exists() and not Path(".git/commondir").exists()


def test_in_a_worktree_the_changes_end_on_its_branch(service):
    git("init")
    git("commit", "--allow-empty", "-m", "Start")

    changes = shell("echo b | tee b", worktree=True).run("Go").changes

    assert git("show", f"{changes.branch}:b") == "b\n"
    assert not Path("b").exists()
