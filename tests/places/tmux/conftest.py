"""Each test has a tmux server of its own."""

import os
import shutil
import subprocess
import tempfile

import pytest
from support import eventually, survivors


@pytest.fixture(autouse=True)
def tmux(isolated):
    """Runs a tmux command on that server, and returns its output."""
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")

    def run(*words):
        return subprocess.run(["tmux", "-u", *words], capture_output=True, text=True).stdout

    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # A socket's path must be short.
        os.environ["TMUX_TMPDIR"] = short
        yield run
        run("kill-server")
        eventually(lambda: not survivors())
