"""What mypy, pyright and an editor see of the API."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import pytest

from adk_exec import ExecAgent, ExecRunner, Invocation, RunOptions
from adk_exec.adk import AgentOptions
from adk_exec.options import SPECS

ROOT = Path(__file__).parents[2]
PROGRAM = Path(__file__).with_name("user_code.py")


def output_of(*words):
    # From the checkout, because neither checker follows an editable install.
    command = [sys.executable, "-m", *map(str, words), PROGRAM]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout


def mypy():
    said = output_of("mypy", "--strict", "--follow-imports=silent")
    return {int(line): text for line, text in re.findall(r"user_code.py:(\d+): error: (.*)", said)}


def pyright():
    said = output_of("pyright", "--outputjson", "--pythonpath", sys.executable)
    errors = (d for d in json.loads(said)["generalDiagnostics"] if d["severity"] == "error")
    return {error["range"]["start"]["line"] + 1: error["message"] for error in errors}


@pytest.mark.parametrize("checker", [mypy, pyright])
@pytest.mark.thorough(checker=[mypy])
def test_a_checker_finds_each_mistake_and_nothing_else(checker):
    lines = dict(enumerate(PROGRAM.read_text().splitlines(), start=1))
    wrong = {number for number, line in lines.items() if line.endswith("# wrong")}

    errors = checker()

    assert {lines[number]: errors[number] for number in errors.keys() - wrong} == {}
    assert [lines[number] for number in wrong - errors.keys()] == []


def test_the_generated_keywords_are_current():
    generator = runpy.run_path(str(ROOT / "docs/generate_keywords.py"))
    assert generator["MODULE"].read_text() == generator["module"](), "run `make format`"
    assert get_type_hints(RunOptions).keys() == SPECS.keys()


def test_the_agents_keywords_are_its_fields():
    positional = {"name", "description", "cmd"}
    assert AgentOptions.__optional_keys__ | positional == ExecAgent.model_fields.keys()


@pytest.mark.parametrize("annotated", [ExecRunner.__init__, ExecRunner.run, Invocation])
def test_annotations_can_be_read_at_run_time(annotated):
    assert get_type_hints(annotated)
