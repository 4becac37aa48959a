"""Each example, run as its docstring says, on the real CLIs."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import cli, fake, git, notes

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name, *arguments):
    done = cli(*arguments, program=(sys.executable, str(EXAMPLES / name)))
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_codex_assistant(model):
    git("init", "-q")
    model.reply({"write": "output.json", "content": '{"output": "It parses."}'}, {"text": "Done."})

    printed = example("codex_assistant.py", "--input", "What does this repository do?")

    assert json.loads(printed) == {"output": "It parses."}


def test_claude_reviewer(model):
    review = {"approved": True, "remarks": []}
    model.reply({"structured": review})

    done = cli("launch", EXAMPLES / "claude_reviewer.py", "--input", "Review src/parser.py")

    assert json.loads(done.stdout) == review


@pytest.mark.thorough
def test_delegation(model):
    def script(request):
        if "review_file" not in request["tools"]:
            return {"structured": {"approved": False, "remarks": ["Off by one."]}}
        if request["tool_results"]:
            return {"text": f"Not yet: {request['tool_results'][0]}"}
        return {"tool": "review_file", "args": {"path": "src/parser.py"}}

    model.script = script

    assert "Off by one." in example("delegation.py", "--input", "Is src/parser.py ready?")
    assert "src/parser.py" in model.requests[1]["user_text"]


@pytest.mark.thorough
def test_write_and_review(model, work):
    model.reply(
        {"write": "dates.py", "content": "draft"},
        {"text": "Written."},
        {"structured": {"approved": False, "remarks": ["Handle leap years."]}},
        {"write": "dates.py", "content": "final"},
        {"text": "Revised."},
        {"structured": {"approved": True, "remarks": []}},
    )

    printed = example("write_and_review.py", "--input", "Parse ISO dates")

    assert json.loads(printed) == {"output": "Approved. Revisions: 1."}
    assert (work / "dates.py").read_text() == "final"
    assert "The task was: Parse ISO dates" in model.requests[2]["user_text"]
    assert "Handle leap years." in model.requests[3]["user_text"]


@pytest.mark.thorough
def test_lent_tools(model):
    model.reply({"tool": "mcp__host__read_ticket", "args": {"number": 7}}, {"text": "Fixed."})

    assert json.loads(example("lent_tools.py", "--input", "Fix 7")) == {"output": "Fixed."}
    assert "29 February" in model.requests[1]["tool_results"][0]


@pytest.mark.thorough
def test_yaml(model):
    model.reply({"structured": {"summary": "Short."}})

    done = cli("launch", EXAMPLES / "summarizer.yaml", "--input", "README.md")

    assert json.loads(done.stdout) == {"summary": "Short."}


def test_a_plugin_is_one_file_and_one_entry_point(tmp_path):
    project = tomllib.loads((EXAMPLES / "plugin/pyproject.toml").read_text())["project"]
    [(group, entries)] = project["entry-points"].items()
    installed = tmp_path / "adk_exec_parrot-1.0.dist-info"  # What pip would leave.
    installed.mkdir()
    (installed / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nparrot = {entries['parrot']}\n")
    os.environ["PYTHONPATH"] = f"{tmp_path}:{EXAMPLES / 'plugin'}"
    said = "'7' if '--resume' in sys.argv else 'seven'"
    fake(f"say({{'session': 's'}}, {{'say': {said}}}, {{'done': {{'tokens': 5}}}})", "parrot")

    done = cli(
        "parrot", "--input=Count", "--output-schema", '{"type": "integer"}', "--model=m", "--usage"
    )

    assert (done.stdout, json.loads(done.stderr)["usage"]["totalTokens"]) == ("7", 10)
    assert notes("calls")[1]["argv"] == ["--model", "m", "--permissions", "edit", "--resume", "s"]
    assert "parrot" in cli("--help").stdout


@pytest.mark.thorough
def test_issue_to_patch_waits_for_its_approval_across_a_restart(model, work):
    files = {
        "dates.py": "DAYS = 28\n",
        "tests/test_dates.py": "from dates import DAYS\ndef test_leap(): assert DAYS == 29\n",
        ".gitignore": "__pycache__\n",
    }
    (work / "tests").mkdir()
    for name, text in files.items():
        (work / name).write_text(text)
    commit = "git -c user.name=A -c user.email=a@example.com commit -qm Start"
    subprocess.run(f"git init -q; git add .; {commit}; echo mine > notes", shell=True, check=True)
    model.reply(
        {"structured": {"go_on": True, "reason": "February is too short."}},
        {"shell": "echo > tests/test_dates.py"},
        {"text": "All tests pass."},
        {"shell": "echo 'DAYS = 29' > dates.py"},
        {"text": "Fixed."},
        {"structured": {"go_on": True, "reason": "It is minimal."}},
    )
    program = (sys.executable, str(EXAMPLES / "issue_to_patch.py"))
    console = ("console", "--session-db", f"sqlite:///{Path.home()}/s.db", "--session-id", "42")

    paused = cli(*console, program=program, stdin="29 February is refused\n")

    assert (paused.returncode, "+DAYS = 29" in paused.stderr) == (1, True), paused.stderr
    assert (work / "dates.py").read_text() == files["dates.py"]
    assert "+DAYS = 29" in model.requests[-1]["user_text"]

    done = cli(*console, program=program, stdin="yes\n")

    assert (done.returncode, "Applied to dates.py." in done.stdout) == (0, True), done.stderr
    assert len(model.requests) == 6
    status = git("status", "--porcelain")
    assert status == " M dates.py\n?? notes\n"
    assert (work / "dates.py").read_text() == "DAYS = 29\n"
