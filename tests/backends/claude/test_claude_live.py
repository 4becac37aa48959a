"""Steers and interrupts, where claude's queue, hooks and background jobs take part."""

import json
import threading
import time
from pathlib import Path

import psutil
import pytest
from support import eventually, is_alive

from adk_exec import ConfigError, RefusalError, RunInterruptedError

pytestmark = pytest.mark.thorough

WAITS = "touch began; until [ -e go ]; do sleep 0.05; done; sleep 0.5"


@pytest.fixture
def session(runner, model):
    with runner.session(allow="yolo") as opened:
        yield opened


def sleeping(name):
    return f"sh -c 'echo $$ > new-{name}; mv new-{name} {name}; exec sleep 100'"


def test_a_steer_at_any_moment_is_answered_once(session, model):
    for number in range(12):
        steer, replying = f"Steer {number}.", threading.Event()

        def script(request, steer=steer, replying=replying):
            replying.set()
            return {"text": str(request["raw"].count(steer)), "delay": 0.03}

        model.script, before = script, len(model.requests)
        turn = session.start("Go.")
        replying.wait(60)
        time.sleep(number * 0.005)
        try:
            turn.steer(steer)
        except ConfigError:  # The turn was over, and the caller is told so.
            assert turn.result().final_message == "0"
        else:
            assert turn.result().final_message == "1"
        assert turn.result().usage.tokens.total == 120 * (len(model.requests) - before)


def test_a_typed_answer_from_before_a_steer_does_not_count(session, model):
    is_steered = threading.Event()
    later = iter([{"text": "Noted."}, {"text": "Noted."}])

    def script(request):
        is_steered.wait(60)
        if "otter" not in request["raw"]:
            return {"structured": {"output": "old"}, "delay": 0.3}
        return next(later, {"structured": {"output": "new"}})

    model.script = script
    turn = session.start("Name it.", output_schema={"type": "object", "required": ["output"]})
    eventually(lambda: model.requests)
    turn.steer("Add the otter.")
    is_steered.set()

    assert turn.result().output == {"output": "new"}


def test_a_steer_that_a_hook_blocks_fails_the_turn_and_not_the_next(session, model, work):
    hook = {"type": "command", "command": "if grep -q otter; then echo No otters >&2; exit 2; fi"}
    settings = {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}
    Path.home().joinpath(".claude").mkdir(exist_ok=True)
    Path.home().joinpath(".claude/settings.json").write_text(json.dumps(settings))
    model.reply({"shell": WAITS}, {"text": "Done."})
    turn = session.start("Go.")
    eventually((work / "began").exists)

    turn.steer("Add the otter.")
    (work / "go").touch()

    with pytest.raises(RefusalError, match=r"(?s)a steer was refused.*No otters"):
        turn.result()
    assert session.run("Go on.").final_message == "Done."


def test_an_interrupt_ends_background_commands_and_sub_agents(session, model, work):
    job = {"command": sleeping("job"), "run_in_background": True}
    chore = {"description": "Chore", "prompt": "A chore.", "subagent_type": "general-purpose"}
    own = iter([{"tool": "Bash", "args": job}, {"tool": "Agent", "args": chore}])
    model.script = lambda request: (
        next(own, {"text": "Waiting."})
        if "Delegate." in request["user_text"]
        else {"shell": sleeping("chore"), "delay": 0.5}
    )
    turn = session.start("Delegate.")
    eventually(lambda: (work / "job").exists() and (work / "chore").exists())
    before, asked = psutil.Process().children(), len(model.requests)

    turn.interrupt()

    with pytest.raises(RunInterruptedError) as raised:
        turn.result()
    for name in ("job", "chore"):
        eventually(lambda name=name: not is_alive(int((work / name).read_text())), 3)
    model.reply({"text": "Next."})
    following = session.run("Go on.")
    assert (following.final_message, len(model.requests)) == ("Next.", asked + 1)
    assert psutil.Process().children() == before
    totals = raised.value.result.usage.tokens.total, following.usage.tokens.total
    assert totals == (120 * asked, 120)
