"""The ACP backend on real agents. They start slowly, so one run shows several things."""

import json
import os

import pytest
from support import survivors

from adk_exec import AuthError, ExecRunner, Invocation

COMMANDS = {"gemini": "gemini --acp --skip-trust", "opencode": "opencode acp"}
MODELS = {"gemini": "gemini-2.5-flash", "opencode": "mock/other"}
HELLO = {"output": "Hello, Ada!"}

every_agent = pytest.mark.parametrize("agent", COMMANDS)


@pytest.fixture(autouse=True)
def nothing_is_left_running(model):
    yield
    assert survivors() == []


def runner(agent, **options):
    return ExecRunner(backend="acp", acp_command=COMMANDS[agent], timeout=120, **options)


@every_agent
def test_edit_writes_but_has_no_shell_and_a_repair_continues_the_session(agent, model, work):
    # opencode ends its turn at a refusal, and gemini is made to: either way a repair follows.
    steps = [{"write": "a.txt", "content": "A"}, {"shell": "touch b.txt"}]
    steps += [{"text": "Not JSON."}] if agent == "gemini" else []
    model.reply(*steps, {"structured": HELLO, "reasoning": "Hm."})
    large = {"input": "Ada " * 10_000 + "Lovelace"}
    events = []

    result = runner(agent, model=MODELS[agent]).run(Invocation(input=large), on_event=events.append)

    assert result.output == HELLO
    assert (work / "a.txt").read_text() == "A"
    assert not (work / "b.txt").exists()
    assert [denial.tool for denial in result.denials] == ["execute"]
    assert [attempt.session_id for attempt in result.attempts] == [result.session_id] * 2
    assert "Lovelace" in model.requests[0]["raw"]
    assert "task" not in model.requests[0]["tools"]
    assert "touch b.txt" in model.requests[-1]["raw"]
    assert {request["model"] for request in model.requests} == {MODELS[agent].split("/")[-1]}
    assert [e.name for e in events if e.kind == "tool_call"] == ["edit", "execute"]
    assert [e.is_error for e in events if e.kind == "tool_result"] == [False, True]
    assert {"reasoning", "usage"} <= {event.kind for event in events}
    assert result.attempts[1].usage.tokens.total == 120
    if agent == "gemini":
        assert result.usage.tokens.total == 120 * len(model.requests)
    else:
        assert [c.reported_cost for c in result.usage.charges] == pytest.approx([28e-5, 14e-5])


@every_agent
def test_read_only_blocks_writes_and_an_answer_comes_back(agent, model, work):
    steps = [{"write": "a.txt", "content": "A"}, {"shell": "touch b.txt"}]
    if agent == "gemini":  # Leaving its plan mode can switch it to yolo.
        leave = {"tool": "exit_plan_mode", "args": {"plan_filename": "plan.md"}}
        steps += [{"tool": "enter_plan_mode", "args": {"reason": "To plan."}}, leave, *steps]
    model.reply(*steps, {"structured": HELLO})

    result = runner(agent, allow="read-only").run(Invocation(input={"input": "Ada"}))

    assert result.output == HELLO
    assert sorted(path.name for path in work.iterdir()) == ["input.json", "output.json"]
    assert {"edit", "execute"} <= {denial.tool for denial in result.denials}


@every_agent
def test_yolo_runs_a_shell_and_a_rejected_key_is_named(agent, model, work):
    os.environ["OPENCODE_PERMISSION"] = json.dumps({"bash": "ask"})
    model.reply({"shell": "touch b.txt"}, {"status": 401, "message": "Invalid API key"})

    with pytest.raises(AuthError, match="Invalid API key") as raised:
        runner(agent, allow="yolo").run("Go")

    assert (work / "b.txt").exists()
    assert raised.value.session_id
