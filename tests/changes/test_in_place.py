"""`track_changes` reports what the agent did in the user's own checkout, and nothing else."""

import asyncio
import re
import subprocess
from pathlib import Path

import pytest
from changes_support import (
    LINES,
    changed,
    files,
    git_state,
    leftovers,
    runner,
    sh,
    start_repository,
)
from support import ADK_EXEC, eventually

from adk_exec import (
    ChangesError,
    ConfigError,
    CrashError,
    Invocation,
    RunTimeoutError,
    VerificationError,
)
from adk_exec.changes import find_changes, list_changes, prune_changes

GO = Invocation(input={"input": "Go"})


@pytest.fixture(autouse=True)
def repository():
    start_repository()


@pytest.mark.parametrize(
    "options", [{"track_changes": True}, {"verify": "true"}, {"protect": "lib"}], ids=str
)
def test_the_users_earlier_work_and_the_contracts_files_are_no_part_of_it(options):
    before, state = files(), git_state()

    changes = changed("echo more >> notes; echo new > new; rm untracked", **options)

    assert changes.files == ("new", "notes", "untracked")
    assert " edited\n+more\n" in changes.diff
    assert (changes.branch, changes.worktree) == (None, None)
    assert git_state() == state
    changes.revert()
    assert files() == before


@pytest.mark.parametrize(
    "git",
    [
        "git add -A; git commit -qm Mine",
        "git checkout -qb other; git commit -qam Mine",
        "git update-index --assume-unchanged a.txt",
        "git update-index --skip-worktree a.txt",
        "echo new >> .git/info/exclude",
        "git rm -q --cached a.txt",
        "rm .git/index",
        "git reflog expire --expire=now --all; git gc -q --prune=now",
    ],
)
def test_nothing_that_the_agent_does_to_git_hides_its_edits(git):
    changes = changed(f"echo more >> a.txt; echo new > new; {git}", track_changes=True)

    assert changes.files == ("a.txt", "new")


def test_a_new_ignore_rule_hides_nothing_and_a_removed_one_adds_nothing():
    Path("private.log").write_text("the user's")

    changes = changed("echo new > .gitignore; echo new > new", track_changes=True)

    assert changes.files == (".gitignore", "new")
    changes.revert()
    assert Path("private.log").read_text() == "the user's"


def test_an_ignored_file_that_the_agent_moved_survives_a_revert(caplog):
    Path("private.log").write_text("the user's")

    changed("mv private.log moved.txt; touch new", track_changes=True).revert()

    assert Path("moved.txt").read_text() == "the user's"
    assert "ignored files of yours were moved to 'moved.txt'" in caplog.text


@pytest.mark.parametrize(
    ("ending", "options", "error"),
    [
        ("exit 3", {"track_changes": True}, CrashError),
        ("sleep 60", {"track_changes": True, "timeout": 2}, RunTimeoutError),
        ("true", {"verify": "false"}, VerificationError),
    ],
)
def test_a_failed_run_has_its_changes_too(ending, options, error):
    with pytest.raises(error) as raised:
        changed(f"echo half > new; {ending}", **options)

    assert raised.value.result.changes.files == ("new",)
    raised.value.result.changes.revert()
    assert not Path("new").exists()


def test_what_the_checks_wrote_is_left_out_between_fixes_too():
    agent = 'if [ -e report ]; then sed -i "s/^line 20$/fixed/" a.txt; fi; echo ran >> runs'
    check = "sh -c 'echo ran >> report; sed -i 1s/line/LINE/ a.txt; grep -q fixed a.txt'"

    changes = changed(agent, verify=check, max_fixes=1)

    assert changes.files == ("a.txt", "runs")
    assert "+fixed" in changes.diff and "LINE" not in changes.diff
    changes.revert()
    assert Path("a.txt").read_text() == LINES.replace("line", "LINE", 1)
    assert Path("report").read_text() == "ran\nran\n"


def test_a_run_below_the_top_names_its_files_from_the_top():
    changes = changed("touch c.txt ../d.txt", track_changes=True, run_dir="lib")

    assert changes.files == ("d.txt", "lib/c.txt")


def test_work_in_a_nested_repository_is_named():
    sh("git init -q vendor; touch vendor/old; git init -q untouched")

    assert changed("touch vendor/new", track_changes=True).files == ("vendor/",)


def test_a_program_that_the_agent_put_in_gits_config_is_not_run(caplog):
    trap = "git config filter.x.clean 'touch ran; cat'; echo '* filter=x' > .gitattributes"

    changes = changed(f"{trap}; echo more >> a.txt", track_changes=True)

    assert changes.files == (".gitattributes", "a.txt")
    assert not Path("ran").exists()
    assert "'filter.x.clean' in git's config changed" in caplog.text


def test_two_runs_in_one_checkout_each_report_only_their_own():
    async def both():
        agents = [runner(f"touch {name}; sleep 0.3", track_changes=True) for name in "xy"]
        return await asyncio.gather(*(agent.arun(GO) for agent in agents))

    assert [result.changes.files for result in asyncio.run(both())] == [("x",), ("y",)]


def test_outside_git_checks_still_run_and_tracking_is_refused():
    sh("rm -rf .git")

    assert changed("touch new", verify="test -e new") is None
    with pytest.raises(ConfigError, match="track_changes needs a git repository"):
        changed("touch other", track_changes=True)
    assert not Path("other").exists()


def test_what_happens_to_files_that_git_ignored_at_the_start_is_said(caplog):
    sh("touch gone.log same.log; mkdir build.log")

    changes = changed("rm gone.log .gitignore; touch build.log/tool.py", track_changes=True)

    assert changes.files == (".gitignore",)
    assert "are gone, and a revert cannot restore them: 'gone.log'\n" in caplog.text
    assert "git ignored 'build.log/tool.py' when the run began" in caplog.text


def test_a_killed_run_says_how_to_get_the_earlier_files_back():
    agent = ["sh", "-c", "echo lost > untracked; touch ~/started; sleep 60"]
    killed = subprocess.Popen([ADK_EXEC, "exec", "--track-changes", "--input=Go", "--", *agent])
    eventually((Path.home() / "started").exists)
    assert [summary.state for summary in list_changes()] == ["running"]
    killed.kill()
    killed.wait()

    [summary] = list_changes()

    assert (summary.state, prune_changes().removed) == ("killed", ())
    with pytest.raises(ChangesError, match="was killed") as raised:
        find_changes(summary.id).revert()
    sh(re.search("`(git restore .*) FILE`", str(raised.value))[1] + " untracked")
    assert Path("untracked").read_text() == "untracked\n"
    find_changes(summary.id).discard(force=True)
    runner("true", track_changes=True).run(GO)  # It takes over the killed run's lock file.
    assert leftovers() == []


@pytest.mark.parametrize("before", ["", "git add -f app; git commit -qm Sessions"])
def test_the_sessions_that_adk_web_stores_meanwhile_are_never_put_back(before, caplog):
    sh(f"mkdir -p app/.adk; echo agent > app/agent.py; echo 1 > app/.adk/session.db; {before}")
    stores = "echo 2 >> app/.adk/session.db; echo 1 > app/.adk/session.db-wal; echo new > new"
    check = "sh -c 'echo 3 >> app/.adk/session.db'"

    changes = changed(stores, verify=check, protect="app/**")
    changes.revert()

    assert changes.files == ("new",)
    assert Path("app/.adk/session.db").read_text().split() == ["1", "2", "3"]
    assert Path("app/.adk/session.db-wal").exists()
    assert ".adk/" not in caplog.text.replace(check, "")


def test_a_worktree_does_not_get_the_sessions_of_adk_web():
    sh("mkdir -p app/.adk; echo agent > app/agent.py; echo 1 > app/.adk/session.db")

    changes = changed("find app -type f > found", worktree=True)

    assert Path(changes.worktree, "found").read_text() == "app/agent.py\n"
