"""The real CLIs are recorded, and then replayed with nothing on PATH."""

import os
from pathlib import Path

import pytest
from pydantic import BaseModel
from support import REAL_CLIS

from adk_exec import ExecRunner
from adk_exec.testing import Recording


class Note(BaseModel):
    lines: int


@pytest.mark.parametrize("cli", REAL_CLIS)
@pytest.mark.thorough(cli=["codex", "gemini", "opencode", "pi"])
def test_a_run_and_a_session(model, work, file, move, cli):
    def script(request):
        if "Are you sure" in request["user_text"]:
            return {"text": f"Yes, in {work}"}
        write = {"write": str(work / "note.txt"), "content": "One\nTwo\n"}
        return {"structured": {"lines": 2}} if request["tool_results"] else write

    def program():
        events = []
        runner = ExecRunner(backend=cli, on_event=events.append)
        first = runner.run("Write a note", output_schema=Note)
        with runner.session(resume=first.session_id, fork=True) as session:
            said = [session.run("Are you sure?").final_message for _ in range(2)]
        assert (first.output.lines, said) == (2, [f"Yes, in {Path.cwd()}"] * 2)
        assert Path("note.txt").read_text() == "One\nTwo\n"
        kinds = [event.kind for event in events if event.kind != "text"]
        return kinds, first.usage.to_json(), sorted(path.name for path in Path().iterdir())

    model.script = script
    with Recording(file, record=True):
        recorded = program()
    keys = [value for name, value in os.environ.items() if name.endswith("_KEY")]
    move(path="")
    with Recording(file):
        assert program() == recorded

    assert "tool_call" in recorded[0]
    assert not [text for text in (*keys, "pytest-", "/tmp/") if text in file.read_text()]
