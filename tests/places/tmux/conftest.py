"""Each test has a tmux server of its own."""

import shutil
import subprocess

import pytest
from support import eventually, survivors


@pytest.fixture(autouse=True)
def tmux(isolated):
    """Runs a tmux command on that server, and returns its output."""
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")

    def run(*words):
        return subprocess.run(["tmux", "-u", *words], capture_output=True, text=True).stdout

    yield run
    run("kill-server")
    eventually(lambda: not survivors())
