"""A session that the first backend loses is forgotten, whatever happens next in that run."""

import contextlib

import pytest
from adk_support import Chat

from adk_exec import ExecAgent, ExecRunner, QuotaError, RunError
from adk_exec.events import Text
from adk_exec.jobs import teams
from adk_exec.testing import FakeBackend

OPTIONS = {"backend": "gemini", "fallback": ["claude"]}


@pytest.fixture(params=["agent", "named session", "session", "team"])
def take_turn(request):
    """Takes the next turn of a conversation, for each of those that remember a session."""
    match request.param:
        case "agent":
            yield Chat(ExecAgent("A", "Chats", **OPTIONS)).say
        case "named session":
            yield ExecRunner(session="talk", **OPTIONS).run
        case "session":
            with ExecRunner(**OPTIONS).session() as session:
                yield session.run
        case "team":
            runner = ExecRunner(**OPTIONS)
            yield lambda prompt: teams.start(runner, prompt, run="r", node="solo", team=())


@pytest.mark.parametrize("is_lost", [True, False])
@pytest.mark.parametrize("fallback_says", ["Here", QuotaError("none here either")])
def test_the_next_turn_resumes_only_a_session_that_can_go_on(take_turn, fallback_says, is_lost):
    """gemini loses a new session if it fails after its first words."""
    spent = QuotaError("no quota is left")
    spent.session_lost = is_lost
    with (
        FakeBackend(Text("Well"), spent, "Again", name="gemini") as first,
        FakeBackend(fallback_says, name="claude") as fallback,
    ):
        with contextlib.nullcontext() if fallback_says == "Here" else pytest.raises(RunError):
            take_turn("Go")
        take_turn("Go on")

    assert len(fallback.turns) == 1
    assert (first.turns[1].session_id is None) == is_lost
