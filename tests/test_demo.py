"""`make demo` and the pipeline beside it, run as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import REAL_CLIS

from adk_exec.changes import list_changes

DEMO = Path(__file__).parents[1] / "examples/demo"

SOURCE = """\
def plain():
    return 1

def forked(numbers):
    for number in numbers:
        if number:
            return number
"""


def run(name, *arguments):
    done = subprocess.run([sys.executable, DEMO / name, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def added_lines(printed):
    return [line[1:].strip() for line in printed.splitlines() if re.match(r"\+[^+]", line)]


def test_the_demo_repairs_a_copy_of_its_project_in_two_rounds(work):
    before = (DEMO / "project/dates.py").read_text()

    printed = run("verified_change.py")

    assert re.findall(r"They (fail: \w+|pass)", printed) == ["fail: test_quarters", "pass"]
    assert added_lines(printed) == [
        "return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)",
        "return (month - 1) // 3 + 1",
    ]
    assert (DEMO / "project/dates.py").read_text() == before
    assert list_changes() == []
    assert list(work.iterdir()) == list(Path.home().glob("tmp/*")) == []


def test_the_demo_s_agent_repairs_a_bug_that_it_has_never_seen(work):
    (work / "shapes.py").write_text("def area(width, height):\n    return width // height\n")
    (work / "tests.py").write_text(
        "import shapes, unittest\nclass T(unittest.TestCase):\n"
        "    def test_area(self): assert shapes.area(2, 3) == 6\n"
    )

    subprocess.run([sys.executable, DEMO / "repair.py"], input=b"FAIL: test_area", check=True)

    assert "width * height" in (work / "shapes.py").read_text()


@pytest.mark.parametrize("agent", REAL_CLIS)
@pytest.mark.thorough(agent=["claude", "gemini", "opencode", "pi"])
def test_the_demo_with_a_real_cli(model, agent):
    source = (DEMO / "project/dates.py").read_text()
    first = source.replace("!= 0 and", "!= 0 or")

    def script(request):
        if request["tool_results"]:
            return {"text": "Fixed."}
        has_failed = "FAIL: test_quarters" in request["user_text"]
        text = first.replace("month + 1", "month - 1") if has_failed else first
        return {"write": "dates.py", "content": text}

    model.script = script

    printed = run("verified_change.py", agent)

    assert re.findall(r"They (fail|pass)", printed) == ["fail", "pass"]
    assert len(added_lines(printed)) == 2


@pytest.mark.thorough
def test_the_pipeline_measures_this_project_and_leaves_nothing_behind(work):
    assert re.search(r"Measured \d{2,} functions in \d{2,} files", run("pipeline.py"))
    assert list(work.iterdir()) == []


@pytest.mark.thorough
def test_the_pipeline_ranks_the_functions_of_a_given_directory(work):
    (work / "sample.py").write_text(SOURCE)

    rows = [line.split() for line in run("pipeline.py", ".").splitlines()[-2:]]

    assert rows == [["2", "4", "forked", "sample.py:4"], ["0", "2", "plain", "sample.py:1"]]
