"""Steering and interrupting a turn that is under way."""

import threading

import psutil
import pytest
from support import REAL_CLIS, eventually, is_alive, thorough_on_slow_clis

from adk_exec import ExecRunner, RunInterruptedError
from adk_exec.events import ToolCall

pytestmark = [thorough_on_slow_clis, pytest.mark.parametrize("release", REAL_CLIS)]

STEER = "/compact Use tabs, as @notes.txt says."
WAITS = "touch began; until [ -e go ]; do sleep 0.05; done; sleep 1; touch finished"


@pytest.fixture
def session(cli):
    with ExecRunner(backend=cli, allow="yolo", timeout=120, capacity_delays=[]).session() as opened:
        yield opened


def processes():
    return {child.pid for child in psutil.Process().children()}


def test_a_steer_lets_the_running_tool_finish_and_the_answer_comes_after_it(
    cli, session, model, work
):
    (work / "notes.txt").write_text("A file that nobody attached.")

    def script(request):
        if len(model.requests) == 1:
            return {"shell": WAITS}
        return {"text": "With tabs." if STEER in request["raw"] else "With spaces."}

    model.script = script
    turn = session.start("Build it.")
    assert any(isinstance(event, ToolCall) for event in turn.events())
    eventually((work / "began").exists)
    turn.steer(STEER)
    (work / "go").touch()

    result = turn.result()

    assert result.final_message == "With tabs."
    assert (work / "finished").exists()
    assert model.requests[-1]["raw"].count(STEER) == 1
    assert "nobody attached" not in model.requests[-1]["raw"]
    assert result.usage.tokens.total == 120 * len(model.requests)
    assert [attempt.reason for attempt in result.attempts] == (
        ["start", "steer"] if cli == "gemini" else ["start"]
    )


@pytest.mark.thorough
def test_steers_during_the_last_reply_change_the_typed_answer(session, model):
    is_steered = threading.Event()

    def script(request):
        is_steered.wait(60)
        heard = [word for word in ("heron", "otter") if word in request["raw"]]
        return {"structured": {"output": " ".join(heard)}, "delay": 0.5}

    model.script = script
    schema = {"type": "object", "properties": {"output": {"type": "string"}}}
    turn = session.start("Name the animals.", output_schema=schema | {"required": ["output"]})
    eventually(lambda: model.requests)
    turn.steer("Add the heron.")
    turn.steer("Add the otter.")
    is_steered.set()

    assert turn.result().output == {"output": "heron otter"}

    model.reply({"text": "Next."})
    assert session.run("And now?").final_message == "Next."
    text = model.requests[-1]["user_text"]
    assert (text.count("Add the heron."), text.count("Add the otter.")) == (1, 1)


def test_an_interrupt_ends_the_command_and_keeps_the_process_and_the_conversation(
    cli, session, model, work
):
    model.reply({"shell": "sh -c 'echo $$ > new; mv new pid; exec sleep 100'"}, {"text": "Next."})
    turn = session.start("Remember the heron.")
    eventually((work / "pid").exists)
    before = processes()
    turn.steer("Mind the otter.")

    turn.interrupt()

    eventually(lambda: not is_alive(int((work / "pid").read_text())), 3)
    with pytest.raises(RunInterruptedError) as raised:
        turn.result()
    stopped = raised.value.result
    known = 0 if cli == "opencode" else 120  # It counts a request only when its tools have ended.
    assert (stopped.final_message, stopped.usage.tokens.total) == ("", known)

    following = session.run("Go on.")

    assert (following.final_message, following.usage.tokens.total) == ("Next.", 120)
    assert (following.session_id, len(model.requests)) == (stopped.session_id, 2)
    assert all(word in model.requests[-1]["raw"] for word in ("heron", "otter"))
    assert processes() == before


@pytest.mark.thorough
@pytest.mark.parametrize("during", ["the first request", "a question"])
def test_an_interrupt_ends_a_wait(session, model, work, during):
    asked, released = threading.Event(), threading.Event()

    def decide(request):
        asked.set()
        return released.wait(60)

    delay = 60 if during == "the first request" else 0
    model.reply({"shell": "touch late.txt", "delay": delay}, {"text": "Next."})
    options = {"allow": "edit", "on_permission": decide}
    turn = session.start("Remember the heron.", **options)
    eventually(lambda: model.requests if delay else asked.is_set())
    before = processes()

    turn.interrupt()
    released.set()

    with pytest.raises(RunInterruptedError):
        turn.result()
    assert session.run("Go on.", **options).final_message == "Next."
    assert not (work / "late.txt").exists()
    assert processes() == before
