"""Turns on one kept claude."""

import os
import signal

import psutil
import pytest
from support import eventually, fake, is_alive, notes, survivors

from adk_exec import Invocation
from adk_exec.backends import get_backend
from adk_exec.host import Tool
from adk_exec.options import Options


def claudes():
    return [p.pid for p in psutil.Process().children(recursive=True) if "claude" in p.name()]


def test_turns_share_a_process_and_count_alone(runner, model, work):
    async def roll(args):
        return "Six."

    tools = [Tool("roll", "Rolls a die.", {"type": "object"}, roll)]
    calls = [{"tool": "mcp__host__roll"}, {"shell": "touch asked.txt"}]
    model.reply(*calls, {"text": "One."}, *calls, {"text": "Two."})

    with runner.session() as session:
        first = session.run("Remember the heron.", tools=tools, on_permission=lambda _: False)
        [pid] = claudes()
        second = session.run("Again.", tools=tools, on_permission=lambda _: True)
        assert claudes() == [pid]

    assert (second.final_message, second.session_id) == ("Two.", first.session_id)
    assert (len(first.denials), second.denials) == (1, ())
    assert (second.usage.tokens.total, second.usage.cost) == (360, first.usage.cost)
    assert model.requests[-1]["tool_results"][0] == "Six."
    assert "heron" in model.requests[-1]["user_text"]
    assert (work / "asked.txt").exists()


def test_typed_turns_share_a_process_until_it_dies(runner, model):
    model.script = lambda request: {"structured": {"output": str(len(model.requests))}}

    with runner.session() as session:
        answers = [session.run(Invocation(input={"input": "heron"})).output]
        [pid] = claudes()
        answers.append(session.run(Invocation(input={"input": "otter"})).output)
        assert claudes() == [pid]
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not is_alive(pid))
        answers.append(session.run(Invocation(input={"input": "vole"})).output)

    assert answers == [{"output": "1"}, {"output": "2"}, {"output": "3"}]
    assert "heron" in model.requests[-1]["user_text"]


def test_a_turn_lasts_until_its_sub_agent_has_reported(run, model, delegate):
    delegate({"shell": "ls"})

    result = run("Delegate.")

    assert result.final_message == "All done."
    assert result.usage.tokens.total == 120 * len(model.requests)
    assert result.usage.cost_basis == "native-reported"


def test_a_process_with_a_background_job_is_not_kept(runner, model, monkeypatch):
    monkeypatch.setattr("adk_exec.backends.base.LINGER_SECONDS", 0.1)
    job = {"command": "sleep 120", "run_in_background": True}
    model.reply({"tool": "Bash", "args": job}, {"text": "Started."}, {"text": "Next."})

    with runner.session() as session:
        assert session.run("Start it.", allow="yolo").final_message == "Started."
        assert survivors() == []
        assert session.run("And now?", allow="yolo").final_message == "Next."


def test_what_it_says_between_turns_belongs_to_none(runner):
    fake(
        """
        def turn(text):
            say({"type": "system", "subtype": "init", "session_id": "s"})
            say({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}})
            say({"type": "result", "result": text})

        for record in map(json.loads, sys.stdin):
            if record["type"] == "control_response":
                note("verdicts", record["response"]["response"]["behavior"])
                continue
            say({"type": "command_lifecycle", "command_uuid": record["uuid"], "state": "started"})
            turn(record["message"]["content"])
            request = {"subtype": "can_use_tool", "tool_name": "Bash", "input": {}}
            say({"type": "control_request", "request_id": "1", "request": request})
            turn("Unprompted.")
        """,
        name="claude",
        reads=False,
    )
    events = []

    with runner.session() as session:
        session.run("One.", on_permission=lambda _: True)
        second = session.run("Two.", on_permission=lambda _: True, on_event=events.append)
        assert eventually(lambda: notes("verdicts")) == ["deny"]

    assert [event.text for event in events if event.kind == "text"] == ["Two."]
    assert (second.final_message, len(notes("calls"))) == ("Two.", 1)


@pytest.mark.parametrize(
    "options",
    [
        {"max_cost": 1},
        {"extra_args": ["--max-budget-usd=1"]},
        {"extra_args": ["--output-format", "text"]},
        {"cmd": ["claude", "--input-format=text"]},
    ],
)
def test_some_options_need_a_process_for_each_turn(options):
    assert get_backend("claude").warm_variant(Options(**options)) is None
