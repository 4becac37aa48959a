"""Runs in a git worktree of their own."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest
from adk_support import Chat
from support import cli, fake, notes

from adk_exec import ConfigError, CrashError, ExecAgent, ExecRunner, Invocation

ADA = Invocation(input={"input": "Ada"})


def git(*arguments, stdin=None):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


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
