"""Each test runs on the guard as it is here, and under --thorough on its path for macOS too."""

import os
from pathlib import Path

import pytest

from adk_exec.process import guard

# Each runs first in the guard's process. GUARD_LOOKS counts its searches for processes.
WITHOUT_CTYPES = "import sys; sys.modules['_ctypes'] = None\n"
MACOS = """
import posix, select, sys
sys.path += {import_path!r}
import psutil

def hidden(process):
    raise psutil.AccessDenied(process.pid)

def counted(everyone=psutil.process_iter):
    yield from everyone()
    with open({looks!r}, "a") as looks:
        looks.write(".")

psutil.Process.environ, psutil.process_iter = hidden, counted
sys.platform = "darwin"
del select.poll, posix.posix_spawn
"""


def pytest_generate_tests(metafunc):
    chosen = (mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if "system" not in chosen:
        systems = ["linux", pytest.param("macos", marks=pytest.mark.thorough)]
        metafunc.parametrize("system", systems, indirect=True)


@pytest.fixture(autouse=True)
def system(request, isolated, monkeypatch):
    """Changes the guards of this process, and of the Python programs that the test starts."""
    if request.param == "linux":
        return
    prelude = WITHOUT_CTYPES
    if request.param == "macos":
        os.environ["GUARD_LOOKS"] = looks = str(Path.home() / "looks")
        Path(looks).touch()
        prelude = MACOS.format(import_path=guard.import_path(), looks=looks)
    monkeypatch.setattr(guard, "_START", prelude + guard._START)
    (site := Path.home() / "site").mkdir()
    (site / "sitecustomize.py").write_text(
        f"from adk_exec.process import guard\nguard._START = {guard._START!r}\n"
    )
    os.environ["PYTHONPATH"] = str(site)
