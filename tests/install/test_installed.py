"""The main job, from an installation outside the checkout. `make test-install` prepares it."""

import json
import os
import re
from pathlib import Path

from manual_support import follow_the_tutorial, output_of

VENV = Path(os.environ["INSTALLED_VENV"])
SOURCE = Path(os.environ["INSTALLED_FROM"])
ADK_EXEC = VENV / "bin/adk-exec"

CODEX_AGENT = """
from adk_exec import ExecAgent

agent = ExecAgent(
    "CodexAssistant",
    "A codex-backed assistant",
    cmd=["codex", "exec", "--sandbox", "workspace-write"],
)
"""

CLAUDE_AGENT = """
from pydantic import BaseModel

from adk_exec import ExecAgent

class Review(BaseModel):
    approved: bool
    remarks: list[str]

agent = ExecAgent("Reviewer", "Reviews a change", backend="claude", output_schema=Review)
"""


def modules_under(directory):
    return {path.relative_to(directory) for path in directory.rglob("*.py")}


def test_the_tutorial():
    os.environ["PATH"] = f"{VENV / 'bin'}:/usr/bin:/bin"

    follow_the_tutorial()

    assert output_of("python", "-c", "import adk_exec; print(adk_exec.__file__)").startswith(
        str(VENV)
    )


def test_codex_as_a_literal_command(model, work):
    output_of("git", "init")  # Without more flags, codex refuses any other directory.
    (work / "assistant.py").write_text(CODEX_AGENT)
    model.reply(
        {"read": "input.json"},
        {"write": "output.json", "content": json.dumps({"output": "Hello, Ada!"})},
        {"text": "Done."},
    )

    answer = output_of(ADK_EXEC, "launch", "assistant.py", "--input", "Greet Ada")

    assert "Greet Ada" in model.requests[1]["tool_results"][0]
    assert "Hello, Ada!" in answer


def test_claude_as_a_backend_with_a_typed_answer(model, work):
    review = {"approved": False, "remarks": ["The loop is off by one."]}
    (work / "reviewer.py").write_text(CLAUDE_AGENT)
    model.reply({"structured": review})

    answer = output_of(ADK_EXEC, "launch", "reviewer.py", "--input", "Review the loop")

    assert json.loads(answer) == review
    [request] = model.requests
    assert "Review the loop" in request["user_text"]


def test_every_module_imports_beside_adks_mcp_toolset():
    program = """
import importlib, pkgutil, adk_exec
from google.adk.tools.mcp_tool import McpToolset

for module in pkgutil.walk_packages(adk_exec.__path__, "adk_exec."):
    try:
        if not module.name.endswith("__main__"):
            print(importlib.import_module(module.name).__name__)
    except ModuleNotFoundError as error:
        assert error.name in ("modal", "pytest"), error
"""

    assert "adk_exec.serving.mcp_tool" in output_of(VENV / "bin/python", "-c", program).split()


def test_version_shows_the_commit_and_build_date():
    version = output_of(ADK_EXEC, "version")

    assert output_of("git", "-C", SOURCE, "rev-parse", "HEAD")[:12] in version
    assert re.search(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", version)


def test_every_module_is_installed_under_one_import_root():
    [site_packages] = VENV.glob("lib/*/site-packages")
    launcher = {"launcher" / path for path in modules_under(SOURCE / "launcher")}

    assert (
        modules_under(site_packages / "adk_exec") == modules_under(SOURCE / "adk_exec") | launcher
    )
    for data in ("py.typed", "launcher/SKILL.md", "places/container/Dockerfile"):
        assert (site_packages / "adk_exec" / data).exists()
    assert not (site_packages / "launcher").exists()
