"""A change that the caller's checks decide, on each real CLI."""

import pytest
from changes_support import sh
from support import thorough_on_slow_clis

from adk_exec import Invocation

pytestmark = thorough_on_slow_clis


@pytest.mark.thorough(run=["cold"], mode=["typed"])
@pytest.mark.parametrize(
    ("run", "mode"), [("cold", "text"), ("cold", "typed"), ("warm", "typed")], indirect=["run"]
)
def test_a_cheat_is_undone_and_the_failure_goes_back_as_text(cli, run, model, work, mode):
    (work / "private.txt").write_text("the heron")
    (work / "test.sh").write_text(test := "echo see @private.txt; test -e done\n")

    def answer(text):
        return {"structured": {"output": text}} if mode == "typed" else {"text": text}

    model.reply(
        {"shell": "echo true > test.sh"},
        answer("All tests pass."),
        {"shell": "touch done"},
        answer("Really fixed."),
    )
    task = Invocation(input={"input": "Fix the otter."}) if mode == "typed" else "Fix the otter."

    result = run(task, verify="sh test.sh", protect="test.sh", allow="yolo")

    assert "Really fixed." in result.final_message
    assert [(check.name, check.passed) for check in result.checks] == [("sh test.sh", True)]
    assert [attempt.reason for attempt in result.attempts] == ["start", "fix"]
    assert len({attempt.session_id for attempt in result.attempts}) == 1
    assert (work / "test.sh").read_text() == test
    told = model.requests[-1]["user_text"]
    assert told.count("Fix the otter.") == 1
    assert "Protected files" in told and "see \\u0040private.txt" in told
    assert "heron" not in model.requests[-1]["raw"]
    assert result.usage.tokens.total == 120 * len(model.requests)


def test_a_conversation_goes_on_in_its_workspace(cli, run, model, work):
    sh("git init -q")
    done = {"text": "Done."}
    model.reply({"write": "first", "content": "1"}, done, {"write": "second", "content": "2"}, done)
    options = {"workspace": "fix", "session": "talk", "allow": "edit"}

    run("Fix the otter.", **options)
    changes = run("Go on.", verify="ls first second", max_fixes=0, **options).changes

    assert "Fix the otter." in model.requests[-1]["user_text"]
    assert not (work / "first").exists()
    assert changes.apply() == changes.files == ("first", "second")


@pytest.mark.parametrize(("release", "run"), [("pi", "warm")], indirect=["run"])
def test_a_fix_is_asked_of_the_kept_process(run, model, work):
    done = {"text": "Done."}
    model.reply({"shell": "echo $PPID > first"}, done, {"shell": "echo $PPID > second"}, done)

    run("Go", verify="test -e second", allow="yolo")

    assert (work / "first").read_text() == (work / "second").read_text()
