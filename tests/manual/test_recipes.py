"""Each recipe, as it is printed, on the real CLIs."""

import csv
import json
import os
import re
import shutil
from pathlib import Path

import mcp_support
import pytest
from changes_support import sh
from manual_support import DOCS, blocks, follow
from support import eventually, survivors

_, *SECTIONS = re.split(r"^## (.*)\n", (DOCS / "recipes.md").read_text(), flags=re.M)
RECIPES = dict(zip(SECTIONS[::2], SECTIONS[1::2], strict=True))
FIX = {"write": "dates.py", "content": "DAYS = 366\n"}

pytestmark = pytest.mark.thorough


@pytest.fixture(autouse=True)
def project():
    Path("tests").mkdir()
    Path("tests/test_dates.py").write_text(
        "import dates\ndef test_days(): assert dates.DAYS == 366"
    )
    Path("dates.py").write_text("DAYS = 365\n")
    Path(".gitignore").write_text("__pycache__\n.pytest_cache\n")
    sh("git init -q; git add .; git -c user.name=A -c user.email=a@example.com commit -qm A")
    yield
    eventually(lambda: not survivors())


def recipe(title, stdin="", **replaced):
    text = RECIPES[title]
    for old, new in replaced.items():
        text = text.replace(old, new)
    return "".join(follow(block, stdin) for block in blocks(text))


def test_every_recipe_has_a_test():
    assert set(re.findall(r'recipe\("(.*?)"', Path(__file__).read_text())) >= RECIPES.keys()


def test_tests_as_the_gate(model):
    model.reply({"text": "All tests pass."}, FIX, {"text": "Now they do."})

    assert recipe("Tests as the gate") == "('dates.py',)\n"
    assert Path("dates.py").read_text() == FIX["content"]
    assert "assert 365 == 366" in model.requests[1]["user_text"]


def test_a_coder_and_a_reviewer(model):
    model.reply(
        {"text": "Written."},
        {"structured": {"approved": False, "remarks": ["Handle leap years."]}},
        FIX,
        {"text": "Revised."},
        {"structured": {"approved": True, "remarks": []}},
    )

    assert json.loads(recipe("A coder and a reviewer")) == {"output": "Approved."}
    assert "Handle leap years." in model.requests[2]["user_text"]


@pytest.mark.parametrize("answer", ["yes", "no"])
def test_a_person_s_approval(model, answer):
    model.reply({"shell": "touch made"}, {"text": "That is all."})

    assert "That is all." in recipe("A person's approval", f"Make a file\n{answer}\n")
    assert Path("made").exists() == (answer == "yes")


def test_a_race(model):
    def script(request):
        is_codex = "responses" in request["path"]
        return FIX if is_codex and not request["tool_results"] else {"text": "Done."}

    model.script = script

    recipe("A race")

    assert Path("dates.py").read_text() == FIX["content"]


def test_labelling_a_csv(model):
    Path("tickets.csv").write_text("title\nIt crashes\nAdd a dark mode\n")
    model.script = lambda request: {
        "text": '"bug"' if "crash" in request["user_text"] else '"idea"'
    }

    os.environ["ADK_EXEC_IDLE_SECONDS"] = "1"

    recipe("Labelling a CSV cheaply")

    rows = csv.DictReader(Path("labels.csv").read_text("utf-8-sig").splitlines())
    assert [(row["title"], row["output"]) for row in rows] == [
        ("It crashes", "bug"),
        ("Add a dark mode", "idea"),
    ]


def test_a_local_model(model):
    model.reply({"structured": {"value": True}})

    assert recipe("A local model", **{"http://localhost:11434": model.url}) == "True\n"
    assert model.requests[0]["model"] == "qwen3:8b"


def test_an_mcp_server(model):
    shutil.copy(mcp_support.__file__, "docs_server.py")
    model.reply({"tool": "mcp__docs__lookup", "args": {"word": "dates"}}, {"text": "ISO 8601"})

    assert recipe("An MCP server") == "ISO 8601\n"
    assert "Found dates" in model.requests[1]["tool_results"][0]


def test_a_ci_job(model):
    sh("git update-ref refs/remotes/origin/main HEAD; echo 'DAYS = 0' > dates.py")
    sh("git -c user.name=A -c user.email=a@example.com commit -qam B")
    model.reply({"structured": {"value": True}}, {"structured": {"value": False}})

    recipe("A CI job")
    with pytest.raises(AssertionError):
        recipe("A CI job")

    assert len(model.requests) == 2
    assert "change.diff" in model.requests[0]["user_text"]


def test_tracing(model):
    model.reply({"shell": "ls"}, {"text": "Two files."})

    names = re.findall(r'^    "name": "(.*)"', recipe("Tracing"), re.M)

    assert names == ["execute_tool Bash", "attempt", "invoke_agent claude"]


def test_testing_your_own_app():
    assert "1 passed" in recipe("Testing your own app")
