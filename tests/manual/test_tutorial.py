import json
from pathlib import Path

import pytest
from manual_support import DOCS, blocks, follow, follow_the_tutorial, output_of


def test_it_works_with_no_account():
    follow_the_tutorial()

    assert Path("notes.txt").read_text() == "Ship the parcel when you receive it.\n"


@pytest.mark.thorough
def test_its_last_step_puts_a_real_agent_in_the_script_s_place(model):
    _, start, *steps, last = blocks((DOCS / "tutorial.md").read_text())
    for step in [start, *(step for step in steps if step.title)]:
        follow(step._replace(code=step.code.replace('cmd=["python", "speller.py"],', last.code)))
    report = {"file": "notes.txt", "words": 7}
    model.reply({"shell": "echo Ship the parcel. > notes.txt"}, {"structured": report})

    printed = output_of(
        "env", "PYTHONPATH=.", "adk-exec", "launch", "proofreader/agent.py", "--input", "notes.txt"
    )

    assert json.loads(printed) == report
    assert "Correct the spelling" in model.requests[0]["user_text"]
