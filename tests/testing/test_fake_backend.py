"""The doubles that users put in their own tests."""

import os

import pytest
from adk_support import Chat

from adk_exec import ConfigError, ExecAgent, ExecRunner, ProgramNotFoundError, QuotaError, events
from adk_exec.testing import FakeBackend


def test_it_stands_in_for_a_real_backend_while_its_block_lasts():
    agent = ExecAgent("A", "Counts", backend="claude", output_schema=int, prompt="Count.")

    with FakeBackend("many", 3, name="claude") as fake:
        assert Chat(agent).say("The files") == "3"

    first, repair = fake.turns
    assert "Count." in first.prompt
    assert repair.session_id
    with pytest.raises(ProgramNotFoundError):
        Chat(agent).say("The files")


def test_it_plays_events_failures_and_functions():
    call, seen = events.ToolCall("1", "shell", {"command": "ls"}), []

    with FakeBackend(call, QuotaError("no credit"), lambda turn: turn.prompt.upper()):
        runner = ExecRunner(backend="fake", on_event=seen.append)
        with pytest.raises(QuotaError, match="no credit"):
            runner.run("Go")
        assert [runner.run(text).final_message for text in "ab"] == ["A", "B"]

    assert call in seen
    with pytest.raises(ConfigError, match="unknown backend"):
        ExecRunner(backend="fake")


def test_the_fixture_points_a_real_cli_at_a_model_of_its_own(model, request):
    home = os.environ["HOME"]
    scripted = request.getfixturevalue("scripted_model")
    scripted.reply({"text": "From the fixture"})

    assert ExecRunner(backend="claude").run("Hi").final_message == "From the fixture"
    assert os.environ["HOME"] != home
    assert not model.requests
