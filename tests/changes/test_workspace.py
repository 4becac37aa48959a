"""A workspace is a named worktree that lasts across runs, agents and restarts."""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from changes_support import LINES, changed, files, git_state, runner, sh, start_repository
from support import ADK_EXEC, cli, eventually, fake_codex, notes

from adk_exec import (
    ChangesError,
    ConfigError,
    CrashError,
    ExecRunner,
    Invocation,
    RunTimeoutError,
    VerificationError,
)
from adk_exec.changes import list_changes

GO = Invocation(input={"input": "Go"})


@pytest.fixture(autouse=True)
def repository():
    start_repository()


def in_workspace(script, **options):
    return changed(script, **{"workspace": "fix", **options})


def start(script, *flags):
    script += """; echo '{"output": "done"}' > output.json"""
    command = [ADK_EXEC, "exec", "--workspace=fix", "--input=Go", *flags, "--", "sh", "-c", script]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL)


def test_it_starts_from_the_users_files_and_each_run_goes_on_from_the_last():
    before, state = files(), git_state()

    first = in_workspace("cat notes staged untracked > seen")
    assert start("echo more >> seen").wait() == 0
    last = in_workspace("rm a.txt; git status --porcelain > ~/status")

    assert (first.files, last.files) == (("seen",), ("a.txt", "seen"))
    assert (first.id, first.base, first.branch) == (last.id, last.base, last.branch)
    assert sh(f"git show {last.branch}:seen") == "edited\nstaged\nuntracked\nmore\n"
    assert {" D a.txt", "?? seen"} <= {*(Path.home() / "status").read_text().splitlines()}
    assert (files(), git_state()) == (before, state)


def test_the_users_later_edits_do_not_reach_it():
    in_workspace("true")
    Path("notes").write_text("later\n")

    assert "+edited\n" in in_workspace("cp notes copy").diff


def test_other_names_and_other_repositories_share_nothing(work):
    sh("git init -q ../other")
    places = [{"workspace": name} for name in ("fix", "Fix", "fix.", "fix.lock")]
    places.append({"workspace": "fix", "run_dir": work.parent / "other"})

    found = [changed(f"touch {n}", **place) for n, place in enumerate(places)]

    assert [changes.files for changes in found] == [(str(n),) for n in range(len(places))]
    assert {Path(changes.worktree).parent for changes in found} == {
        Path.home() / ".adk-exec/worktrees"
    }


@pytest.mark.parametrize(
    "git",
    [
        "git add -A . ':!*put.json'; git commit -qm Mine",
        "git checkout -qb mine; git add new; git commit -qm Mine",
        "echo 'gitdir: /nowhere' > .git",
        "rm .git; git init -q",
    ],
)
def test_whatever_an_agent_does_to_git_the_changes_cover_all_the_work(git):
    in_workspace(f"touch new; {git}")

    changes = in_workspace("git status > /dev/null; touch newer")

    assert changes.files == ("new", "newer")
    assert changes.apply() == changes.files


def test_the_contracts_files_stay_out_and_the_projects_own_are_kept():
    sh("echo mine > output.json; git add output.json; git commit -qm Mine")

    changes = in_workspace("test -e input.json; touch new")

    assert changes.files == ("new",)
    assert Path(changes.worktree, "output.json").read_text() == "mine\n"
    assert not Path(changes.worktree, "input.json").exists()


def test_a_cli_sees_no_contract_file_as_work_and_none_is_left():
    fake_codex("begin(); greet(); note('status', os.popen('git status -s').read()); finish('Done')")

    result = ExecRunner(backend="codex", workspace="fix", answer_by="file").run(GO)

    assert (result.output, result.changes.files) == ({"output": "Hello, Go!"}, ())
    assert notes("status") == [""]
    assert [*Path(result.changes.worktree).rglob("*put.json")] == []


def test_writers_take_turns_from_its_very_first_run():
    count = "n=$(cat count 2>/dev/null || echo 0); sleep 0.2; echo $((n + 1)) > count"
    others = [start(count) for _ in range(2)]

    async def here():
        await asyncio.gather(*(runner(count, workspace="fix").arun(GO) for _ in range(2)))

    asyncio.run(here())

    assert [other.wait() for other in others] == [0, 0]
    assert "+4\n" in in_workspace("true").diff


def test_readers_share_it():
    fake_codex("""
        begin()
        while len(Path(NOTES, "calls.jsonl").read_text().splitlines()) < 2:
            time.sleep(0.02)
        finish(Path("new").read_text())
    """)
    in_workspace("echo work > new")
    reader = ExecRunner(backend="codex", workspace="fix", allow="read-only", timeout=30)

    async def both():
        return await asyncio.gather(reader.arun("Review"), reader.arun("Review"))

    for result in asyncio.run(both()):
        assert (result.final_message.strip(), result.changes.files) == ("work", ("new",))


def test_the_wait_for_a_turn_ends_at_the_deadline():
    holder = start("touch ~/started; until [ -e ~/go ]; do sleep 0.05; done")
    eventually((Path.home() / "started").exists)

    with pytest.raises(RunTimeoutError):
        in_workspace("touch late", timeout=1)

    (Path.home() / "go").touch()
    assert holder.wait() == 0
    assert in_workspace("true").files == ()


def test_a_check_can_ask_another_agent_in_the_same_workspace():
    def reviewed(result):
        return in_workspace("test -e new", timeout=20).files == ("new",)

    assert in_workspace("touch new", verify=reviewed).files == ("new",)


def test_a_failed_runs_work_stays_for_the_next():
    with pytest.raises(CrashError) as raised:
        in_workspace("touch half; exit 3")

    assert raised.value.result.changes.files == ("half",)
    assert in_workspace("mv half whole").files == ("whole",)


@pytest.mark.parametrize("stage", ["agent", "check"])
def test_after_a_kill_the_agents_work_is_kept_and_a_checks_is_not(stage):
    hang = "touch ~/started; sleep 60"
    agent = f"touch work; {hang if stage == 'agent' else 'true'}"
    killed = start(agent, "--verify", f"sh -c 'touch report; {hang}'")
    eventually((Path.home() / "started").exists)
    killed.kill()
    killed.wait()

    assert in_workspace("test ! -e report").files == ("work",)


def test_a_folder_that_was_removed_is_made_again_with_its_work(caplog):
    shutil.rmtree(in_workspace("touch first").worktree)

    assert in_workspace("test -e first; touch second").files == ("first", "second")
    assert "was gone, and is made again" in caplog.text


def test_after_a_discard_it_starts_again_from_the_users_files():
    in_workspace("touch first").discard()
    Path("notes").write_text("later\n")

    changes = in_workspace("cp notes copy")

    assert changes.files == ("copy",) and "+later\n" in changes.diff


def test_what_a_check_wrote_is_undone_unless_git_ignores_it():
    check = "sh -c 'touch report build.log; echo more >> a.txt'"

    changes = in_workspace("touch new", verify=check)

    assert changes.files == ("new",)
    found = files(changes.worktree)
    assert "report" not in found and "build.log" in found
    assert found["a.txt"][0].decode() == LINES


@pytest.mark.parametrize("place", [{"workspace": "fix"}, {"worktree": True}], ids=str)
def test_set_up_and_copied_files_make_the_checks_runnable_and_are_no_changes(place):
    sh("echo .env >> .gitignore; echo KEY=1 > .env; mkdir data.log; echo 7 > data.log/n")
    prepared = {
        "workspace_copy": [".env", "data.log"],
        "workspace_setup": "sh -c 'cp .env installed; echo once >> ~/count'",
        "verify": "cmp .env installed",
    }

    changes = changed("cp data.log/n n; echo 8 > data.log/n", **place, **prepared)

    assert changes.files == ("n",)
    assert Path("data.log/n").read_text() == "7\n"
    changed("true", **place, **prepared)
    assert (Path.home() / "count").read_text() == "once\n" * (2 if "worktree" in place else 1)


def test_a_set_up_that_fails_starts_no_agent_and_is_tried_again():
    setup = "sh -c 'echo no network; test -e ~/online'"
    with pytest.raises(ConfigError, match=r"set-up command .* exited with 1\nIt said: no network"):
        in_workspace("touch early", workspace_setup=setup)

    (Path.home() / "online").touch()

    assert in_workspace("touch new", workspace_setup=setup).files == ("new",)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workspace_copy": "absent"}, "there is no"),
        ({"workspace_copy": "../home"}, "workspace_copy"),
        ({"workspace_copy": ".git/config"}, "is not one"),
        ({"workspace_setup": "no-such-tool"}, "no-such-tool"),
        ({"workspace": "../fix"}, "workspace must be"),
        ({"worktree": True}, "give workspace or worktree"),
        ({"workspace": None, "workspace_setup": "true"}, "has no effect without workspace"),
        ({"run_dir": ".."}, "workspace needs a git repository"),
    ],
)
def test_what_cannot_work_is_refused_before_the_agent_runs(options, cause):
    with pytest.raises(ConfigError, match=cause):
        in_workspace("touch ~/ran", **options)

    assert not (Path.home() / "ran").exists()


def test_a_named_session_stays_in_its_workspace():
    fake_codex("begin(); finish('Done')")
    codex = ExecRunner(backend="codex", session="talk")
    codex.run("Go", workspace="fix")

    with pytest.raises(ConfigError, match="works in the workspace 'fix'"):
        codex.run("Go on", workspace="other")

    stored = json.loads((Path.home() / ".adk-exec/sessions/codex/talk.json").read_text())
    assert stored["workspace"] == "fix"


def test_each_check_starts_from_the_agents_files(caplog):
    checks = ["sh -c 'echo good > new; touch built'", "test -e built", "grep -q good new"]

    with pytest.raises(VerificationError) as raised:
        in_workspace("echo bad > new", verify=checks)

    assert [check.passed for check in raised.value.checks] == [True, True, False]
    assert "changed new, and the changes lack that" in caplog.text


@pytest.mark.parametrize("place", [{"workspace": "fix"}, {"worktree": True}], ids=str)
def test_checks_see_the_projects_own_files_and_none_of_the_contracts(place):
    sh("echo mine > input.json; git add input.json; git commit -qm Mine")
    agent = "grep -q Go input.json; echo ran >> runs"
    checks = ["grep -q mine input.json", "test ! -e output.json", "sh -c '[ $(wc -l <runs) = 2 ]'"]

    assert changed(agent, verify=checks, max_fixes=1, **place).files == ("runs",)


def test_a_check_is_never_taken_from_the_users_checkout():
    sh("printf '#!/bin/sh\\n' > check; chmod +x check; cp check check.log")

    with pytest.raises(ConfigError, match="for a file that git ignores, use workspace_copy"):
        in_workspace("true", verify="./check.log")
    with pytest.raises(VerificationError, match="not found"):
        in_workspace("rm check", verify="./check")


def test_source_in_a_folder_that_a_check_made_is_work_once_git_no_longer_ignores_it():
    in_workspace("true", verify="mkdir build.log")
    in_workspace("true", verify="touch build.log/output")

    changes = in_workspace("rm .gitignore build.log/output; touch build.log/tool.py")

    assert changes.files == (".gitignore", "build.log/tool.py")


@pytest.mark.parametrize("name", ["copied.log", "new.log"])
def test_ignored_files_that_the_agent_wrote_are_named_and_not_discarded(name, caplog):
    Path("copied.log").touch()

    changes = in_workspace(f"echo x > {name}", workspace_copy="copied.log", verify="true")

    assert f"wrote to the ignored '{name}', which the changes lack" in caplog.text
    with pytest.raises(ChangesError, match=f"ignored files such as '{name}'"):
        changes.discard()


def test_protected_files_that_an_earlier_run_changed_are_named(caplog):
    in_workspace("touch lib/test_new.py a.txt")

    assert in_workspace("true", protect="test_*", run_dir="lib").files == ("lib/test_new.py",)
    assert "earlier runs in the workspace changed the protected test_new.py" in caplog.text


def test_it_says_when_it_lacks_the_users_commits(caplog):
    in_workspace("true")
    in_workspace("true")
    assert not caplog.text
    sh("git commit -qam Later")

    in_workspace("true")

    assert "the workspace fix lacks your commits" in caplog.text


@pytest.mark.parametrize(
    "place", [{"workspace": "fix"}, {"worktree": True}, {"track_changes": True}], ids=str
)
def test_a_stash_of_the_users_that_the_agent_popped_is_put_back(place, caplog):
    sh("echo more >> a.txt; git stash push -qm 'My idea' a.txt")
    before = sh("git stash list --format='%H %gs'")

    changed("git stash pop -q", **place)

    assert sh("git stash list --format='%H %gs'") == before
    assert "was popped or dropped during the run" in caplog.text


def test_the_verdict_of_the_checks_stays_with_the_files_that_they_saw(caplog):
    def verdicts():
        return [summary.checks for summary in list_changes()]

    with pytest.raises(VerificationError) as raised:
        in_workspace("touch new", verify="false")
    in_workspace("true")
    assert verdicts() == ["failed"]
    assert " failed " in cli("changes", "list").stdout
    raised.value.result.changes.apply()
    assert "did not pass their checks" in caplog.text
    in_workspace("touch newer", verify="true")
    assert verdicts() == ["passed"]
    in_workspace("touch newest")
    assert verdicts() == [None]
