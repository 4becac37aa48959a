"""Going on in a copy of a conversation."""

import time

import pytest
from support import REAL_CLIS, thorough_on_slow_clis

from adk_exec import ExecError, ExecRunner

pytestmark = [thorough_on_slow_clis, pytest.mark.parametrize("release", REAL_CLIS)]


def heard(model):
    return [w for w in ("heron", "otter", "stoat", "newt") if w in model.requests[-1]["raw"]]


@pytest.fixture
def runner(cli):
    return ExecRunner(backend=cli, timeout=120, capacity_delays=[])


@pytest.mark.thorough(run=["warm"])
def test_a_fork_has_the_same_permissions_and_its_own_usage_and_leaves_the_original(
    run, model, work
):
    original = run("Remember the heron.")
    model.reply({"write": str(work / "a.txt"), "content": "A"}, {"text": "Written."})

    copy = run("Remember the otter.", resume=original.session_id, fork=True)

    assert heard(model) == ["heron", "otter"]
    assert copy.session_id not in (None, original.session_id)
    assert ((work / "a.txt").read_text(), copy.denials) == ("A", ())
    assert copy.usage.tokens.total == 240
    assert (copy.usage.cost or 0) == pytest.approx(2 * (original.usage.cost or 0))

    assert run("Remember the stoat.", resume=original.session_id).usage.tokens.total == 120
    assert heard(model) == ["heron", "stoat"]
    assert run("Remember the newt.", resume=copy.session_id).usage.tokens.total == 120
    assert heard(model) == ["heron", "otter", "newt"]


@pytest.mark.thorough
def test_a_fork_can_leave_out_later_turns_and_keeps_the_files(runner, model, work):
    at_first = time.time()
    with runner.session() as session:
        session.run("Remember the heron.")
        between = time.time()
        model.reply({"write": str(work / "a.txt"), "content": "A"}, {"text": "Written."})
        original = session.run("Remember the otter.").session_id

    with runner.session(resume=original, fork=True, fork_at=between) as copy:
        assert copy.run("Remember the stoat.").usage.tokens.total == 120
        assert heard(model) == ["heron", "stoat"]
        copy.run("Remember the newt.")
        assert heard(model) == ["heron", "stoat", "newt"]

    runner.run("Remember the otter.", resume=copy.session_id, fork=True, fork_at=between)
    assert heard(model) == ["heron", "otter"]  # A copy keeps the times of the original's turns.
    runner.run("Remember the newt.", resume=original, fork=True, fork_at=at_first)
    assert heard(model) == ["newt"]
    assert (work / "a.txt").exists()


@pytest.mark.thorough
def test_a_fork_in_another_directory_works_there_under_a_narrower_level(runner, model, work):
    original = runner.run("Remember the heron.", allow="yolo")
    (elsewhere := work.with_name("elsewhere")).mkdir()
    forked = {"resume": original.session_id, "fork": True, "run_dir": elsewhere}
    model.reply({"shell": "touch here.txt"}, {"text": "Done."})

    runner.run("Go.", **forked, allow="yolo")

    assert heard(model) == ["heron"]
    model.reply({"write": str(elsewhere / "no.txt"), "content": "no"}, {"text": "Refused."})
    runner.run("Go.", **forked, allow="read-only")
    assert [path.name for path in (*work.iterdir(), *elsewhere.iterdir())] == ["here.txt"]


@pytest.mark.thorough
def test_a_fork_of_an_unknown_session_fails_and_asks_no_model(runner, model):
    with pytest.raises(ExecError, match="0199"):
        runner.run("Go.", resume="01990000-0000-7000-8000-000000000000", fork=True)
    assert model.requests == []
