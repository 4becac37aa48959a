"""`make demo`, run as a user runs it."""

import re
import subprocess
import sys
from pathlib import Path

PIPELINE = Path(__file__).parents[1] / "examples/demo/pipeline.py"

SOURCE = """\
def plain():
    return 1

def forked(numbers):
    for number in numbers:
        if number:
            return number
"""


def run_demo(*arguments):
    done = subprocess.run([sys.executable, PIPELINE, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_demo_measures_this_project_and_leaves_nothing_behind(work):
    assert re.search(r"Measured \d{2,} functions in \d{2,} files", run_demo())
    assert list(work.iterdir()) == []


def test_demo_ranks_the_functions_of_a_given_directory(work):
    (work / "sample.py").write_text(SOURCE)

    rows = [line.split() for line in run_demo(".").splitlines()[-2:]]

    assert rows == [["2", "4", "forked", "sample.py:4"], ["0", "2", "plain", "sample.py:1"]]
