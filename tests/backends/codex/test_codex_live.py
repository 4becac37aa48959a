"""The edges of steering and interrupting codex."""

import json
import time

import pytest
from support import eventually

from adk_exec import ConfigError, RunError, RunInterruptedError

pytestmark = pytest.mark.thorough


def test_an_interrupt_ends_a_script_and_not_only_its_command(runner, model, work):
    first, second = json.dumps({"cmd": "touch began; sleep 100"}), {"cmd": "touch late"}
    # The scripted model puts a tool's name into its script as it is.
    model.reply(
        {"tool": f"exec_command({first})); text(await tools.exec_command", "args": second},
        {"text": "Next.", "delay": 1},
    )

    with runner.session() as session:
        turn = session.start("Go.")
        eventually((work / "began").exists)
        turn.interrupt()
        with pytest.raises(RunInterruptedError):
            turn.result()
        following = session.run("Go on.")

    assert (following.final_message, (work / "late").exists()) == ("Next.", False)
    assert "userAgent" not in following.stdout


@pytest.mark.parametrize("earlier", [0, 1], ids=["first turn", "later turn"])
def test_a_steer_in_a_turn_that_fails_reaches_the_model_once(runner, model, earlier):
    with runner.session() as session:
        if earlier:
            session.run("Hello.")
        model.reply({"status": 400, "message": "No.", "delay": 1}, {"text": "Next."})
        turn = session.start("Go.")
        eventually(lambda: len(model.requests) > earlier)
        turn.steer("Mind the otter.")
        with pytest.raises(RunError):
            turn.result()
        session.run("Go on.")

    assert model.requests[-1]["user_text"].count("Mind the otter.") == 1


def test_a_steer_at_the_very_end_of_a_turn_is_answered_once(runner, model):
    model.script = lambda request: {"text": request["user_text"].splitlines()[-1]}

    with runner.session() as session:
        for number in range(10):
            before = len(model.requests)
            turn = session.start("Go.")
            eventually(lambda: len(model.requests) > before)  # noqa: B023
            time.sleep(number / 500)
            try:
                turn.steer(expected := f"Steer {number}.")
            except ConfigError:
                expected = "Go."
            assert turn.result().final_message == expected
            assert model.requests[-1]["user_text"].count(f"Steer {number}.") <= 1
