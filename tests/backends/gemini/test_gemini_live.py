"""Interrupting the real gemini, which forgets a prompt that it has not answered."""

import pytest
from support import eventually

from adk_exec import ExecRunner, RunInterruptedError

SLOW = {"text": "Late.", "delay": 60}


@pytest.mark.thorough
def test_the_model_hears_once_of_each_interrupted_prompt(model, work):
    (work / "a.txt").write_text("hi\n")

    def interrupt(prompt, *replies):
        expected = len(model.requests) + len(replies)
        model.reply(*replies)
        turn = session.start(prompt)
        eventually(lambda: len(model.requests) == expected)
        turn.interrupt()
        with pytest.raises(RunInterruptedError):
            turn.result()

    with ExecRunner(backend="gemini", timeout=120).session() as session:
        interrupt("Remember the heron.", SLOW)
        interrupt("Remember the otter.", {"read": "a.txt"}, SLOW)
        interrupt("Remember the stoat.", SLOW)
        model.reply({"text": "Next."})
        result = session.run("Go on.")

    heard = model.requests[-1]["user_text"]
    assert [heard.count(word) for word in ("heron", "otter", "stoat")] == [1, 1, 1]
    assert (result.final_message, result.usage.tokens.total) == ("Next.", 120)
