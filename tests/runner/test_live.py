"""The handle to a turn, with a CLI that cannot be steered or interrupted itself."""

import asyncio
import time
from pathlib import Path

import pytest
from support import eventually, fake, notes, survivors

from adk_exec import (
    BudgetError,
    ConfigError,
    ExecRunner,
    InputError,
    QuotaError,
    RunInterruptedError,
)
from adk_exec.events import Finished, Text
from adk_exec.testing import FakeBackend

# Its first call waits for the file "go".
SLOW = """
say({"type": "system", "subtype": "init", "session_id": "s"})
say({"type": "assistant", "message": {"content": [{"type": "text", "text": prompt}]}})
while not Path(NOTES, "go").exists():
    note("waiting", True)
    time.sleep(0.02)
say({"type": "result", "subtype": "success", "result": prompt, "session_id": "s"})
"""


@pytest.fixture
def runner():
    fake(SLOW, name="agent")
    yield ExecRunner(backend="cursor")
    assert survivors() == []


def go():
    (Path.home() / "go").touch()


def waiting():
    return eventually(lambda: notes("waiting"))


def test_a_steer_is_delivered_next_and_only_the_last_answer_is_checked(runner):
    checked = []
    with runner.session() as session:
        turn = session.start("Build it", verify=lambda r: checked.append(r.final_message))
        waiting()
        turn.steer("Use tabs")
        turn.steer("And spaces")
        go()
        result = turn.result()

    assert [result.final_message] == checked == ["Use tabs\n\nAnd spaces"]
    assert [attempt.reason for attempt in result.attempts] == ["start", "steer"]
    assert "--resume" in notes("calls")[1]["argv"]
    assert (turn.is_done, turn.result(), [*turn.events()][-1]) == (True, result, Finished(result))
    with pytest.raises(ConfigError, match="over"):
        turn.steer("Too late")


def test_a_steer_during_a_check_is_answered_and_checked_again():
    async def scenario():
        async def check(result):
            if result.final_message == "One":
                await turn.steer("Use tabs")

        async with ExecRunner(backend="fake").session() as session:
            turn = await session.start("Go", verify=check)
            with pytest.raises(InputError):
                await turn.steer(" ")
            return await turn.result(), [e.kind async for e in turn.events()]

    with FakeBackend("One", "Two") as cli:
        result, kinds = asyncio.run(scenario())

    assert (result.final_message, cli.turns[1].prompt) == ("Two", "Use tabs")
    assert kinds.count("check_finished") == 2


def test_a_fallback_gets_every_steer_and_a_spent_budget_gives_no_stale_answer():
    async def steered(**options):
        async def on_event(event):
            if event == Text("One"):
                await turn.steer("Use tabs")

        async with ExecRunner(backend="fake", on_event=on_event).session() as session:
            turn = await session.start("Build it", **options)
            return await turn.result()

    with FakeBackend("One", QuotaError("spent")), FakeBackend("Two", name="other") as other:
        assert asyncio.run(steered(fallback="other")).final_message == "Two"
    assert other.turns[0].prompt == "Build it\n\nUse tabs"

    with FakeBackend("One"), pytest.raises(BudgetError, match="steer"):
        asyncio.run(steered(max_tokens=120))


def test_after_an_interrupt_the_next_turn_resumes_and_has_the_unread_steer(runner):
    with runner.session() as session:
        turn = session.start("Build it")
        next(event for event in turn.events() if isinstance(event, Text))
        queued = session.start("Never")
        queued.interrupt()
        turn.steer("Use tabs")
        turn.interrupt()
        assert survivors() == []
        for stopped in (turn, queued):
            with pytest.raises(RunInterruptedError):
                stopped.result()
        go()
        told = session.run("Go on").final_message
        assert told.index("Use tabs") < told.index("Go on")
        assert session.run("And now").final_message == "And now"
    assert ["--resume" in call["argv"] for call in notes("calls")] == [False, True, True]


def test_an_interrupt_ends_a_check_and_restores_what_is_protected(runner, work):
    go()
    (work / "test.txt").write_text("mine")
    check = [fake("Path('test.txt').write_text('x'); hang()", name="check", reads=False)]
    with runner.session() as session:
        turn = session.start("Build it", verify=[check], protect="test.txt")
        eventually(lambda: notes("hanging"))
        turn.interrupt()
        with pytest.raises(RunInterruptedError, match="check"):
            turn.result()
    assert (work / "test.txt").read_text() == "mine"


def test_leaving_the_block_ends_a_turn(runner):
    with runner.session() as session:
        with pytest.raises(ConfigError, match="timeout"):
            session.start("Build it", timeout="soon")
        turn = session.start("Build it")
        waiting()
    with pytest.raises(RunInterruptedError, match="closed"):
        turn.result()
    with pytest.raises(ConfigError, match="not open"):
        session.start("Again")


def test_a_fork_leaves_a_session_and_a_name_with_the_original():
    with FakeBackend("OK") as cli:
        runner = ExecRunner(backend="fake")
        original = runner.run("One", session="work", allow="read-only").session_id
        copy = runner.run("Two", session="work", fork=True, fork_at=time.time())
        assert (cli.turns[-1].fork.session_id, cli.turns[-1].allow) == (original, "read-only")
        assert runner.run("Three", session="work").session_id == original != copy.session_id

        with runner.session(resume=original) as session:
            assert session.run("Aside", fork=True).session_id != original
            assert session.run("On").session_id == original
        with runner.session(resume=original, fork=True) as session:
            first, second = session.start("One"), session.start("Two")
            assert first.result().session_id == second.result().session_id != original

        for options in ({}, {"session": "new"}):
            with pytest.raises(ConfigError, match="fork needs a conversation"):
                runner.run("Go", fork=True, **options)
