"""The manual's examples run, and its reference is current. `make docs` checks its links."""

import inspect
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import generate_reference
import pytest
from changes_support import sh
from manual_support import DOCS, blocks
from reference_pages.commands import commands
from support import ADK_EXEC, cli, eventually, fake, survivors

ROOT = DOCS.parent
WITH_OWN_TESTS = {DOCS / "tutorial.md", DOCS / "recipes.md"}
PAGES = [ROOT / "README.md", *sorted({*DOCS.glob("*.md")} - WITH_OWN_TESTS)]


def examples(page):
    return [block.code for block in blocks(page.read_text()) if block[:2] == ("python", "")]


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


def test_links_to_files_other_than_pages_lead_somewhere():
    """The site's generator checks only pages and images."""
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_readme_and_the_site_list_every_page():
    pages = {str(page.relative_to(ROOT)) for page in DOCS.rglob("*.md")}

    for index in (ROOT / "README.md", DOCS / "zensical.toml"):
        assert set(re.findall(r"docs/[\w/-]+\.md", index.read_text())) == pages


def test_the_reference_is_current():
    written = {page: page.read_text() for page in generate_reference.FOLDER.iterdir()}

    assert written == generate_reference.pages(), "run `make format`"


def test_the_reference_has_every_public_class_and_function():
    text = "".join(generate_reference.pages().values())

    for path in re.findall(r"^adk_exec\.[\w.]+", (ROOT / "tests/public_api.txt").read_text(), re.M):
        if inspect.isclass(value := pkgutil.resolve_name(path)) or inspect.isfunction(value):
            assert re.search(rf"[`.]{path.rpartition('.')[2]}`", text), path


def test_each_command_s_help_has_an_example():
    for path, command in commands():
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
