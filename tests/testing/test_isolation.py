"""Tests, and commands under tests/sealed, see nothing of the developer's accounts."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

SEALED = Path(__file__).parents[1] / "sealed"

LOOK_AROUND = """
import json, os, psutil
links = [name for name, link in psutil.net_if_stats().items() if link.isup]
print(json.dumps({"env": dict(os.environ), "cwd": os.getcwd(), "uid": os.getuid(), "links": links}))
raise SystemExit(7)
"""


def look_around_sealed():
    os.environ.update(OPENAI_API_KEY="private", CI="yes please")
    done = subprocess.run(
        [SEALED, sys.executable, "-c", LOOK_AROUND], capture_output=True, text=True
    )
    assert done.returncode == 7, done.stderr
    return json.loads(done.stdout), done.stderr


def test_a_test_starts_with_nothing(work):
    names = {"HOME", "LANG", "PATH", "TMPDIR", "TMUX_TMPDIR"}
    assert os.environ.keys() - {"PYTEST_CURRENT_TEST"} == names
    assert list(Path(os.environ["TMUX_TMPDIR"]).iterdir()) == []
    assert (Path.cwd(), list(work.iterdir())) == (work, [])
    assert Path(tempfile.gettempdir()).parent == Path.home()
    assert not Path.home().is_relative_to(work)
    assert not any(map(shutil.which, ["codex", "claude", "gemini", "opencode", "pi"]))


def test_nothing_that_a_cli_would_read_lies_above_a_test(work):
    names = [".git", ".codex", ".agents", ".claude", "AGENTS.md", "CLAUDE.md", "input.json"]

    assert [up / name for up in work.parents for name in names if (up / name).exists()] == []


def test_sealed_gives_loopback_a_plain_user_and_a_throwaway_home(work):
    seen, notice = look_around_sealed()

    assert (seen["cwd"], seen["env"]["CI"]) == (str(work), "yes please")
    assert "OPENAI_API_KEY" not in seen["env"]
    assert not Path(seen["env"]["HOME"]).exists()
    if notice:
        pytest.skip(notice)
    assert (seen["links"], seen["uid"]) == (["lo"], 1000)


def test_sealed_says_so_where_there_are_no_namespaces(work):
    (work / "unshare").write_text("#!/bin/sh\necho not permitted >&2\nexit 1\n")
    (work / "unshare").chmod(0o755)
    os.environ["PATH"] = f"{work}:{os.environ['PATH']}"

    seen, notice = look_around_sealed()

    assert "no network namespace here (not permitted)" in notice
    assert "OPENAI_API_KEY" not in seen["env"]
