"""Runs in a git worktree of their own."""

import asyncio
import json
from pathlib import Path

import pytest
from adk_support import Chat
from support import ADK_EXEC, cli, eventually, fake, git, notes, survivors

from adk_exec import ConfigError, CrashError, ExecAgent, ExecRunner, Invocation
from adk_exec.events import Notice

ADA = Invocation(input={"input": "Ada"})


def checkout():
    files = {
        str(p): p.read_text() for p in Path().rglob("*") if p.is_file() and p.parts[0] != ".git"
    }
    return files, git("status", "--porcelain=v2", "--branch")


@pytest.fixture(autouse=True)
def repository(work):
    git("init")
    for name, text in {"a.txt": "committed\n", "gone.txt": "x\n", ".gitignore": "*.log\n"}.items():
        (work / name).write_text(text)
    git("add", ".")
    git("commit", "-m", "Start")
    (work / "a.txt").write_text("edited\n")
    (work / "staged.txt").write_text("staged\n")
    git("add", "staged.txt")
    (work / "input.json").write_text('{"input": "the user\'s own"}')
    (work / "gone.txt").unlink()


def in_worktree(body, **options):
    return ExecRunner([fake(body)], worktree=True, **options)


def test_it_starts_from_the_current_files_and_leaves_them_alone(work):
    before = checkout()
    body = "note('seen', sorted(os.listdir())); open('a.txt', 'a').write('more\\n'); greet()"

    changes = in_worktree(body).run(ADA).changes

    assert checkout() == before
    assert notes("seen") == [[".git", ".gitignore", "a.txt", "input.json", "staged.txt"]]
    assert changes.files == ("a.txt",)
    assert git("show", f"{changes.branch}:a.txt") == "edited\nmore\n"
    git("apply", stdin=changes.diff)
    assert (work / "a.txt").read_text() == "edited\nmore\n"


def test_parallel_agents_each_get_a_branch():
    runner = in_worktree("Path('a.txt').write_text(given()['input']); greet()")

    async def together():
        return await asyncio.gather(*(runner.arun(Invocation(input={"input": n})) for n in "wxyz"))

    results = asyncio.run(together())

    assert [git("show", f"{result.changes.branch}:a.txt") for result in results] == list("wxyz")


@pytest.mark.parametrize("private_io", [False, True])
def test_an_unchanged_worktree_is_removed(private_io):
    assert in_worktree("greet()", private_io=private_io).run(ADA).changes is None
    assert len(git("worktree", "list").splitlines()) == len(git("branch").splitlines()) == 1
    assert not Path(notes("calls")[0]["cwd"]).exists()


def test_work_survives_a_failure_with_the_agent_s_own_commits():
    commit = "git add . && git -c user.name=A -c user.email=a@example.com commit -qm Mine"
    body = f"Path('b.txt').write_text('b'); os.system({commit!r})"
    body += "; Path('c é.bin').write_bytes(b'\\0\\xff')"

    with pytest.raises(CrashError) as caught:
        in_worktree(f"{body}; sys.exit(1)").run(ADA)

    changes = caught.value.result.changes
    assert changes.files == ("b.txt", "c é.bin")
    assert "Mine" in git("log", changes.branch)


def test_work_survives_a_cancellation():
    async def cancel():
        running = asyncio.create_task(
            in_worktree("Path('b.txt').write_text('b'); hang()").arun(ADA)
        )
        while not notes("hanging"):
            await asyncio.sleep(0.02)
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(cancel())

    assert git("show", f"{git('branch', '--list', 'adk-exec/*').strip()}:b.txt") == "b"


def test_ignored_files_are_not_discarded():
    done = cli(
        "exec", fake("Path('out.log').write_text('x'); greet()"), "--input=Ada", "--worktree"
    )

    assert "is kept, as it has ignored files such as out.log" in done.stderr
    assert Path(notes("calls")[0]["cwd"], "out.log").exists()


def test_a_subdirectory_of_a_repository_with_no_commit(work):
    git("init", "new")
    (work / "new/sub").mkdir()

    changes = (
        in_worktree("Path('b.txt').touch()\nprint('Done')", run_dir="new/sub").run("Go").changes
    )

    assert changes.files == ("sub/b.txt",)


def test_what_makes_no_sense_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="needs a git repository"):
        in_worktree("greet()", run_dir=tmp_path).run(ADA)
    for options in ({"session": "a"}, {"resume": "id"}, {"keep_warm": 60}):
        with pytest.raises(ConfigError, match="worktree"):
            ExecAgent("A", "Works", backend="claude", worktree=True, **options)
    assert not notes("calls")


@pytest.mark.parametrize("backend", ["codex", "claude"])
def test_a_real_cli_with_a_repair(model, backend):
    before = checkout()
    answers = [{"text": "Not JSON"}] * (2 if backend == "claude" else 1) + [
        {"structured": {"value": 7}}
    ]
    model.reply({"write": "b.txt", "content": "b"}, *answers)
    chat = Chat(ExecAgent("A", "Works", backend=backend, worktree=True, output_schema=int))

    assert json.loads(chat.say("Go")) == 7

    about = chat.events[-1].custom_metadata["adk_exec"]
    assert (git("show", f"{about['branch']}:b.txt"), about["attempts"]) == ("b", 2)
    assert checkout() == before


COMMIT = "git -c user.name=A -c user.email=a@example.com commit -q"
LOCAL = "-c protocol.file.allow=always"


def shell(script, **options):
    """The result of a script as the agent, with the run's warnings."""
    events = []
    runner = ExecRunner(["sh", "-ec", f"{script}; echo done"], worktree=True, **options)
    result = runner.run("Go", on_event=events.append)
    return result, "\n".join(event.text for event in events if isinstance(event, Notice))


def worktrees():
    lines = git("worktree", "list", "--porcelain").splitlines()
    return [Path(line.split(" ", 1)[1]) for line in lines if line.startswith("worktree ")][1:]


@pytest.fixture
def library(tmp_path):
    git("init", path := str(tmp_path / "library"))
    Path(path, "l.txt").write_text("library\n")
    git("-C", path, "add", ".")
    git("-C", path, "commit", "-m", "Start")
    return path


@pytest.mark.parametrize(
    ("script", "folder"),
    [
        (f"git {LOCAL} submodule update -q --init; echo mine > lib/l.txt", "lib"),
        ("echo mine > lib/l.txt", "lib"),
        ("git init -q new; echo mine > new/l.txt", "new"),
        ("git clone -q $LIBRARY new; echo mine > new/l.txt", "new"),
    ],
    ids=["submodule", "empty submodule", "repository with no commit", "clone"],
)
@pytest.mark.parametrize("also", ["", "b.txt"])
def test_work_in_a_nested_repository_is_kept_and_reported(library, script, folder, also):
    git(*LOCAL.split(), "submodule", "add", library, "lib")

    result, said = shell(f"{script}; touch a.txt {also}", env={"LIBRARY": library})

    changes = result.changes
    assert Path(changes.worktree, folder, "l.txt").read_text() == "mine\n"
    assert changes.files == (*also.split(), f"{folder}/")
    assert bool(changes.branch) == bool(also)
    assert f"{changes.worktree} is kept" in said
    assert f"nested repository {folder}/" in said


def test_the_user_s_own_nested_repositories_start_as_empty_folders(library):
    git("clone", library, "clone")
    git("init", "unborn")
    git(*LOCAL.split(), "submodule", "add", library, "lib")

    assert (shell("test -d lib")[0].changes, worktrees()) == (None, [])
    changes = shell("echo mine > clone/new.txt")[0].changes
    assert git("show", f"{changes.branch}:clone/new.txt") == "mine\n"


def test_no_command_in_the_config_of_an_agent_s_repository_is_run(library, tmp_path):
    git(*LOCAL.split(), "submodule", "add", library, "lib")
    script = f"git {LOCAL} submodule update -q --init; cd lib; echo '* filter=f' > .gitattributes"

    shell(f"{script}; git config filter.f.clean 'touch {tmp_path}/ran'; echo LIBRARY > l.txt")

    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("script", "cause", "finding"),
    [
        (
            f"echo mine > a.txt; {COMMIT} -am Mine; git checkout -q HEAD^",
            "commits that no branch holds",
            "HEAD@{1}:a.txt",
        ),
        ("echo mine > b; git add b; rm b", "staged changes to b", ":b"),
    ],
    ids=["abandoned commit", "staged file"],
)
def test_what_only_the_worktree_s_own_git_files_hold_is_kept(script, cause, finding):
    _, said = shell(script)

    [path] = worktrees()
    assert f"{path} is kept, as it has {cause}" in said
    assert git("-C", path, "show", finding) == "mine\n"


def test_an_edit_that_a_filter_hides_is_kept(work):
    git("config", "filter.strip.clean", "grep -v output")
    (work / ".gitattributes").write_text("a.txt filter=strip\n")
    assert (shell("true")[1], worktrees()) == ("", [])

    _, said = shell(
        "until [ a.txt -nt $(git rev-parse --git-path index) ]; do echo output >> a.txt; done"
    )

    assert "a git filter may hide, in a.txt" in said
    assert "output" in (worktrees()[0] / "a.txt").read_text()


def test_another_branch_and_a_stash_are_reported():
    script = (
        f"git checkout -qb side; echo side > a.txt; {COMMIT} -am Side; git checkout -q -d HEAD^"
    )
    _, said = shell(f"{script}; echo mine > a.txt; git -c user.name=A -c user.email=a@b stash -q")

    assert "committed to the branch side" in said
    assert f"the stash {git('rev-parse', 'stash')[:12]} was made" in said
    assert (git("show", "side:a.txt"), git("show", "stash:a.txt")) == ("side\n", "mine\n")
    assert shell("true")[1] == ""


def test_a_branch_that_the_agent_checked_out_does_not_move():
    git("branch", "release")
    before = git("rev-parse", "release")

    changes = shell("git checkout -q release; echo mine > b.txt")[0].changes

    assert git("show", f"{changes.branch}:b.txt") == "mine\n"
    assert git("rev-parse", "release") == before
    assert git("-C", changes.worktree, "status", "--porcelain") == ""


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_the_index_hides_is_on_the_branch(flag):
    changes = shell(f"git update-index {flag} a.txt; echo mine > a.txt")[0].changes

    assert git("show", f"{changes.branch}:a.txt") == "mine\n"


def test_a_sparse_checkout_keeps_what_it_lacks_and_gains_what_is_written(work):
    (work / "far").mkdir()
    (work / "far/old.txt").write_text("old\n")
    git("add", ".")
    git("commit", "-m", "More")
    git("sparse-checkout", "set", "near")

    assert shell("mkdir far; echo mine > far/new.txt")[0].changes.files == ("far/new.txt",)


def test_caches_alone_do_not_keep_a_worktree(work):
    (work / ".gitignore").write_text("__pycache__/\n*.log\n")
    caches = "mkdir -p new/__pycache__; touch new/__pycache__/a.pyc"

    assert (shell(caches)[1], worktrees()) == ("", [])
    assert "ignored files such as new/out.log" in shell(f"{caches}; touch b new/out.log")[1]


def test_a_failed_snapshot_keeps_the_worktree(work):
    git("config", "filter.broken.clean", "false")
    git("config", "filter.broken.required", "true")

    result, said = shell("echo 'b filter=broken' > .gitattributes; echo mine > b")

    assert Path(result.changes.worktree, "b").read_text() == "mine\n"
    assert f"the work is in {result.changes.worktree}, and has no branch" in said


def with_filter(kind, command):
    for name, value in {"clean": "cat", "smudge": "cat", kind: command, "required": "1"}.items():
        git("config", f"filter.f.{name}", value)
    Path(".gitattributes").write_text("a.txt filter=f\n")


def test_a_failed_checkout_leaves_no_worktree():
    with_filter("smudge", "false")

    with pytest.raises(ConfigError, match="smudge"):
        shell("true")

    assert worktrees() == []


async def cancel_at(marker, script, then=lambda: None):
    running = asyncio.create_task(ExecRunner(["sh", "-c", script], worktree=True).arun("Go"))
    while not marker.exists():
        await asyncio.sleep(0.02)
    running.cancel()
    await asyncio.sleep(0)
    then()
    await asyncio.wait([running])
    assert running.cancelled()


def test_a_cancelled_checkout_is_ended_and_leaves_no_worktree(tmp_path):
    with_filter("smudge", f"touch {tmp_path}/began; sleep 600")

    asyncio.run(cancel_at(tmp_path / "began", "true"))

    assert worktrees() == []
    eventually(lambda: not survivors())


def test_a_cancellation_while_the_branch_is_made_still_names_it(tmp_path, caplog):
    wait = f"touch {tmp_path}/began; until [ -e {tmp_path}/go ]; do sleep 0.02; done; cat"
    git("config", "filter.f.clean", wait)
    script = "echo 'b filter=f' > .gitattributes; echo mine > b; echo done"

    asyncio.run(cancel_at(tmp_path / "began", script, (tmp_path / "go").touch))

    branch = git("branch", "--list", "adk-exec/*").strip()
    assert git("show", f"{branch}:b") == "mine\n"
    assert branch in caplog.text


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_run_from_a_hook_leaves_the_commit_alone(work, tmp_path, is_linked):
    agent = fake("Path('b.txt').touch(); subprocess.run(['git', 'add', '.'], check=True); greet()")
    (hook := work / ".git/hooks/pre-commit").parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\n{ADK_EXEC} exec --worktree --input Ada {agent}\n")
    hook.chmod(0o755)
    if is_linked:
        git("worktree", "add", str(work := tmp_path / "linked"))
    (work / "a.txt").write_text("mine\n")

    git("-C", work, "commit", "-m", "Mine", "a.txt")

    assert git("-C", work, "show", "--name-only", "--format=") == "a.txt\n"
    assert len(notes("calls")) == 1


def test_no_inherited_variable_leads_back_to_the_checkout(work, monkeypatch):
    local = set(git("rev-parse", "--local-env-vars").split())
    local -= {"GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"}
    index = (work / ".git/index").read_bytes()
    for name in (*local, "OLDPWD"):
        monkeypatch.setenv(name, str(work / ".git/index"))
    for name in ("PWD", "INIT_CWD", "CLAUDE_PROJECT_DIR", "CODEX_HOME"):
        monkeypatch.setenv(name, str(work))

    assert in_worktree("greet()", env={"CHOSEN": str(work)}).run(ADA).changes is None

    [call] = notes("calls")
    assert not call["env"].keys() & {*local, "OLDPWD"}
    assert {n for n, value in call["env"].items() if value == str(work)} == {"CHOSEN", "CODEX_HOME"}
    assert call["env"]["INIT_CWD"] == call["env"]["PWD"] == call["cwd"]
    assert (work / ".git/index").read_bytes() == index
