"""The manual's examples run, its links lead somewhere, and its reference is current."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from changes_support import sh
from support import ADK_EXEC, cli, eventually, fake, survivors

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = runpy.run_path(str(ROOT / "docs/generate_reference.py"))


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


def script(request):
    """Gives whatever shape of answer the prompt asks for."""
    if '"approved"' in request["user_text"]:
        return {"structured": {"approved": True, "remarks": []}}
    if "JSON Schema" in request["user_text"]:
        return {"structured": {"output": "Hello, Ada!"}}
    return {"text": "Hello"}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
@pytest.mark.thorough(page=[page for page in PAGES if page.name != "README.md"])
def test_the_python_examples_run(model, work, page):
    model.script = script
    shutil.copy(fake(), work / "my-agent")
    if page.name != "tmux.md":  # codex's TUI would ask whether to trust a repository.
        sh("git init -q; mkdir tests; echo 'def test_dates(): assert 1' > tests/test_dates.py")
    os.environ["ADK_EXEC_IDLE_SECONDS"] = "2"
    source = "\n".join(examples(page))
    (work / "example.py").write_text(source)
    runner = ["-m", "pytest", "-p", "no:cacheprovider"] if "def test_" in source else []

    done = subprocess.run([sys.executable, *runner, "example.py"], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    eventually(lambda: not survivors())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]+))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))

    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_reference_is_current():
    assert REFERENCE["PAGE"].read_text() == REFERENCE["page"](), "run `make format`"


def test_each_command_s_help_has_an_example():
    for path, command in REFERENCE["commands"]():
        # A command keeps the help flags of its first context, and later tests use -h.
        context = click.Context(command, info_name=path, help_option_names=["-h", "--help"])
        assert "Example" in command.get_help(context), path


def test_the_shell_completes_commands_and_flags():
    os.environ["PATH"] += f":{Path(ADK_EXEC).parent}"
    lines = [cli("completion", "bash").stdout]
    for position, words in enumerate(["adk-exec cla", "adk-exec codex --worktr"], start=1):
        lines += [f"COMP_WORDS=({words}); COMP_CWORD={position}; COMPREPLY=()"]
        lines += ['_adk_exec_completion adk-exec; echo "${COMPREPLY[@]}"']

    done = subprocess.run(["bash"], input="\n".join(lines), capture_output=True, text=True)

    assert done.stdout.split() == ["claude", "--worktree"]
