"""The fixture, in a pytest of a user's."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import fake_codex, notes

TESTS = """
import contextlib, os, pytest
from adk_exec import ExecRunner

@pytest.mark.parametrize("name", ["a/b", "a_b"])
def test_hidden(exec_recording, tmp_path, name):
    with contextlib.suppress(Exception):
        task = os.environ.get(name.upper(), f"Read {tmp_path}/{name}")
        ExecRunner(backend="codex", run_dir=tmp_path).run(task)

def test_failing(exec_recording):
    assert False
"""


def run_pytest(*arguments, before=()):
    plugins = ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", "PYTEST_PLUGINS=adk_exec.testing.plugin"]
    command = ["env", *plugins, *before, sys.executable, "-m", "pytest", "-q", *arguments]
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.thorough
def test_the_manual_s_example_is_recorded_and_then_replayed(model, work, move):
    page = (Path(__file__).parents[3] / "docs/testing-your-app.md").read_text()
    [(name, source)] = re.findall(r'```python title="(.*?)"\n(.*?)```', page, re.S)
    (work / name).write_text(source)
    model.reply({"write": "note.txt", "content": "Hello"}, {"text": "Done"})

    assert "1 passed in" in run_pytest("--adk-exec-record")
    assert (work / "recordings/test_notes/test_note.json").exists()
    move()

    assert "1 passed in" in run_pytest(work)


def test_it_records_only_when_asked_and_fails_a_test_that_hides_a_difference(work):
    fake_codex()
    (work / "test_app.py").write_text(TESTS)

    assert "1 failed, 2 passed" in run_pytest("--adk-exec-record")
    assert len([*work.glob("recordings/test_app/test_hidden*.json")]) == 2

    said = run_pytest(before=["A_B=Other"])
    assert "1 failed, 1 passed, 1 error" in said
    assert '+task: "Other"' in said
    assert f"there is no recording {work}/recordings/test_app/test_failing.json" in said
    assert "run pytest with --adk-exec-record" in said
    assert len(notes("calls")) == 2
