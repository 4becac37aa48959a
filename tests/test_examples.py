"""Each example, run as its docstring says, on the real CLIs."""

import json
import subprocess
import sys
from pathlib import Path

from support import cli

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name, *arguments):
    done = cli(*arguments, program=(sys.executable, str(EXAMPLES / name)))
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_codex_assistant(model):
    subprocess.run(["git", "init", "-q"], check=True)
    model.reply({"write": "output.json", "content": '{"output": "It parses."}'}, {"text": "Done."})

    printed = example("codex_assistant.py", "--input", "What does this repository do?")

    assert json.loads(printed) == {"output": "It parses."}


def test_claude_reviewer(model):
    review = {"approved": True, "remarks": []}
    model.reply({"structured": review})

    done = cli("launch", EXAMPLES / "claude_reviewer.py", "--input", "Review src/parser.py")

    assert json.loads(done.stdout) == review
