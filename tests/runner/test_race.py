"""One task for several runners."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel
from race_support import (
    CHECK,
    HANGS,
    assert_only_these_remain,
    branches,
    kept_changes,
    make_repository,
    program,
)
from support import eventually, fake_codex, git, notes

from adk_exec import (
    ConfigError,
    CrashError,
    ExecRunner,
    Invocation,
    ProgramNotFoundError,
    RaceError,
    RunTimeoutError,
    VerificationError,
    arace,
    race,
)
from adk_exec.backends import Backend, Command, Installation
from adk_exec.backends.registry import registered
from adk_exec.errors import exit_code_for
from adk_exec.events import Finished, RaceEvent, RaceStatus, Text
from adk_exec.testing import FakeBackend
from adk_exec.usage import Charge, Tokens


@pytest.fixture(autouse=True)
def repository():
    make_repository()


def runner(name, body, **options):
    return ExecRunner([program(name, body)], **options)


def fixer(name, first=""):
    return runner(name, f"{first}\nedit('fixed by {name}'); print('{name}')")


def states(events):
    return {event.runner: event.state for event in events if isinstance(event, RaceStatus)}


def test_the_first_to_pass_wins_and_the_rest_leave_nothing(work, caplog):
    before, events = git("status", "--porcelain=v2"), []
    ended = Path.home() / "ended"

    def listen(event):
        events.append(event)
        if list(states(events).values()).count("failed") == 4:
            ended.touch()

    runners = [
        runner("slow", HANGS),
        runner("wrong", "edit('no better'); print('All tests pass')"),
        runner("crashes", "Path('only-ignored.log').touch(); sys.exit(3)"),
        ExecRunner(backend="codex"),
        runner("raises", "print('Hi')", on_event=lambda event: 1 / 0),
        fixer("good", f"after_hanging(1)\nwhile not Path('{ended}').exists(): time.sleep(0.01)"),
    ]

    result = race(runners, "Fix it", verify=CHECK, on_event=listen)

    assert (result.final_message.strip(), result.checks[0].passed) == ("good", True)
    assert states(events) == {
        **dict.fromkeys(["wrong", "crashes", "codex", "raises"], "failed"),
        "slow": "cancelled",
        "good": "won",
    }
    assert events[-1] == Finished(result)
    assert_only_these_remain(result.changes)
    assert len(caplog.messages) == 1 and result.changes.branch in caplog.messages[0]
    assert git("status", "--porcelain=v2") == before
    result.changes.apply()
    assert (work / "a.txt").read_text() == "fixed by good"


def test_of_several_that_end_together_one_is_kept(caplog):
    together = runner("same", "note('hanging', 0); after_hanging(4); edit(os.getcwd())\nprint(1)")
    events = []

    result = race([together] * 4, "Fix it", on_event=events.append)

    assert list(states(events)) == ["same", "same#2", "same#3", "same#4"]
    assert list(states(events).values()).count("won") == 1
    assert_only_these_remain(result.changes)
    assert len(caplog.messages) == 1


def test_all_start_from_the_same_files_while_the_user_edits(work):
    def edit(event):
        (work / "a.txt").write_text(repr(event))

    reads = runner("reads", "note('seen', Path('a.txt').read_text()); print(1)")

    race([reads] * 3, "Read", judge=lambda results: results[0], on_event=edit)

    assert notes("seen") == ["broken"] * 3
    assert_only_these_remain()


def test_with_no_checks_the_first_valid_answer_wins():
    class Review(BaseModel):
        approved: bool

    invalid = runner("invalid", "answer({'approved': 'maybe'}); note('hanging', 0)")
    valid = runner("valid", "after_hanging(1); answer({'approved': True})")

    result = race([invalid, valid], Invocation(input={"input": "Go"}, output_schema=Review))

    assert result.output == Review(approved=True)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_judge_picks_among_all_that_pass(is_async):
    offered = []

    def judge(results):
        offered.extend(result.final_message.strip() for result in results)
        return results.pop(0)

    async def async_judge(results):
        return judge(results)

    runners = [fixer("late", "time.sleep(0.3)"), runner("wrong", "print(1)"), fixer("early")]

    result = race(runners, "Fix it", verify=CHECK, judge=async_judge if is_async else judge)

    assert (offered, result.final_message.strip()) == (["late", "early"], "late")
    assert_only_these_remain(result.changes)


@pytest.mark.parametrize(
    ("judge", "said"),
    [(lambda results: 1 / 0, "raised ZeroDivisionError"), (lambda results: 0, "returned 0")],
)
def test_a_judge_that_fails_loses_no_work(work, judge, said):
    with pytest.raises(RaceError, match=said) as raised:
        race({"one": fixer("a"), "two": fixer("b")}, "Fix it", judge=judge)

    passed = raised.value.passed
    assert_only_these_remain(passed["one"].changes, passed["two"].changes)
    assert all(branch in str(raised.value) for branch in branches())
    passed["two"].changes.apply()
    assert (work / "a.txt").read_text() == "fixed by b"


def test_if_none_passes_the_error_has_each_cause_and_the_work_is_kept(caplog):
    fake_codex("begin(); Path('a.txt').write_text('tried'); finish()")
    runners = [
        ExecRunner(backend="codex", max_fixes=0),
        ExecRunner(backend="claude"),
        runner("crashes", "sys.exit('out of luck')"),
    ]

    with pytest.raises(RaceError) as raised:
        race(runners, "Fix it", verify=CHECK)

    error, kept = raised.value, raised.value.errors["codex"].changes
    kinds = {"codex": VerificationError, "claude": ProgramNotFoundError, "crashes": CrashError}
    assert {name: type(cause) for name, cause in error.errors.items()} == kinds
    assert all(text in str(error) for text in (CHECK, "To install", "out of luck", kept.branch))
    assert (error.result.usage.tokens.total, exit_code_for(error)) == (1100, 1)
    assert kept.branch in caplog.text
    assert_only_these_remain(kept)


def test_a_cause_that_all_share_gives_its_exit_code():
    with pytest.raises(RaceError) as raised:
        race([runner("slow", "hang()")] * 2, "Fix it", timeout=0.5)

    assert {type(error) for error in raised.value.errors.values()} == {RunTimeoutError}
    assert exit_code_for(raised.value) == 124


@pytest.mark.parametrize(("reported", "cost"), [([0.5], 0.75), ([], None)])
def test_usage_counts_a_cancelled_runner_and_invents_no_cost(reported, cost):

    class Paid(Backend):
        name, installation = "paid", Installation("true", "")

        def command(self):
            return Command(["true"])

        async def run_turn(self, connection):
            is_winner = self.options.env["ROLE"] == "winner"
            for dollars in [0.25] if is_winner else reported:
                await connection.emit(self.record_usage(Charge(Tokens(10), None, None, dollars)))
            await meeting.wait()
            await asyncio.sleep(0 if is_winner else 60)
            self.report.message = "Done"
            self.report.end()

    meeting = asyncio.Barrier(2)
    with registered(Paid):
        runners = [ExecRunner(backend="paid", env={"ROLE": role}) for role in ("loser", "winner")]
        usage = race(runners, "Go").usage

    assert (usage.tokens.total, usage.cost) == (10 + 10 * len(reported), cost)
    assert usage.known_cost == 0.25 + sum(reported)


def test_a_listener_can_tell_whose_event_is_whose():
    events, own = [], []
    with FakeBackend(lambda turn: f"I am {turn.options.model}"):
        first = ExecRunner(backend="fake", model="a", on_event=own.append)
        runners = [first, ExecRunner(backend="fake", model="b")]
        race(runners, "Go", judge=lambda results: results[0], on_event=events.append)

    assert RaceEvent("fake:a", Text("I am a")) in events
    assert RaceEvent("fake:b", Text("I am b")) in events
    assert [event for event in own if isinstance(event, Text)] == [Text("I am a")]


def test_a_listener_s_error_ends_the_race():
    def listen(event):
        if isinstance(event, RaceStatus) and event.state == "failed":
            raise KeyError("mine")

    runners = [runner("slow", HANGS), runner("crashes", "after_hanging(1); sys.exit(1)")]

    with pytest.raises(KeyError, match="mine"):
        race(runners, "Fix it", on_event=listen)

    assert_only_these_remain()


@pytest.mark.parametrize("times", [1, 20])
def test_cancelling_keeps_only_work_that_has_passed(times, caplog):
    async def main():
        events = []
        runners = [runner("slow", HANGS), fixer("good", "after_hanging(1)")]
        racing = asyncio.create_task(arace(runners, "Fix it", judge=min, on_event=events.append))
        while states(events).get("good") != "passed":
            await asyncio.sleep(0.01)
        for _ in range(times):
            racing.cancel()
            await asyncio.sleep(0.005)
        with pytest.raises(asyncio.CancelledError):
            await racing

    asyncio.run(main())

    [kept] = kept_changes()
    assert "fixed by good" in kept.diff
    assert_only_these_remain(kept)
    assert len(caplog.messages) == 1 and kept.branch in caplog.messages[0]


def test_ctrl_c_leaves_nothing():
    source = "import sys, adk_exec as a; a.race([a.ExecRunner(sys.argv[1:])] * 3, 'Go')"
    command = [sys.executable, "-c", source, program("slow", HANGS)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: len(notes("hanging")) == 3)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]

    assert said.startswith("Traceback") and said.endswith("KeyboardInterrupt\n")
    assert_only_these_remain()


def test_a_branch_that_a_loser_made_stays_and_is_named(caplog):
    commit = "git switch -qc mine && git -c user.name=a -c user.email=a@b commit -qam Mine"
    loser = runner("loser", f"edit('mine'); os.system({commit!r}); edit('more'); hang()")

    result = race([loser, fixer("good", "after_hanging(1)")], "Fix it")

    assert git("show", "mine:a.txt") == "mine"
    assert_only_these_remain(result.changes)


def test_a_pipe_reaches_every_runner():
    reading, writing = os.pipe()
    os.write(writing, b"the piped log")
    os.close(writing)
    reads = runner("reads", "print(1)")

    race([reads] * 2, "Go", files=[f"/dev/fd/{reading}"], judge=lambda results: results[0])
    os.close(reading)

    assert ["the piped log" in call["prompt"] for call in notes("calls")] == [True, True]


@pytest.mark.parametrize(
    ("second", "options", "said"),
    [
        ({"workspace": "w"}, {}, "codex: workspace cannot be used in a race"),
        ({"session": "s"}, {}, "codex: session cannot"),
        ({"resume": "id"}, {}, "codex: resume cannot"),
        ({"input_schema": {"type": "integer"}}, {}, "codex: the input"),
        ({"run_dir": ".git"}, {}, "one run_dir"),
        ({}, {"model": "m"}, "good: model needs a backend"),
        ({}, {"verfy": "true"}, "did you mean 'verify'"),
        ({}, {"judge": "best"}, "judge must be a function"),
        ({}, {"run_dir": "/"}, "needs a git repository"),
        ({}, {"verify": "no-such-check"}, "no-such-check"),
    ],
)
def test_a_mistake_starts_no_runner(second, options, said):
    fake_codex()

    with pytest.raises(ConfigError, match=said):
        race([fixer("good"), ExecRunner(backend="codex", **second)], "Fix it", **options)

    assert notes("calls") == []
    assert_only_these_remain()


@pytest.mark.parametrize("runners", [[], "codex", ["codex"], ExecRunner(backend="codex")])
def test_it_needs_runners(runners):
    with pytest.raises(ConfigError, match="a list of ExecRunners"):
        race(runners, "Fix it")


def test_a_runner_with_no_checks_cannot_race_one_that_has_some():
    with pytest.raises(ConfigError, match="junk has no checks"):
        race([runner("good", "edit('fixed')", verify=CHECK), runner("junk", "print('Hi')")], "Go")

    assert notes("calls") == []


def test_the_users_stash_survives_a_loser_that_popped_it():
    git("stash")
    before = git("stash", "list")
    loser = runner("loser", f"subprocess.run(['git', 'stash', 'pop'], check=True); {HANGS}")

    result = race([loser, fixer("winner", "after_hanging(1)")], "Go", verify=CHECK)

    assert git("stash", "list") == before
    assert_only_these_remain(result.changes)
