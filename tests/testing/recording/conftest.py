import os
import shutil
from pathlib import Path

import pytest
from support import notes

from adk_exec.testing import Recording


@pytest.fixture
def file(work):
    return work.parent / "recordings" / "one.json"


@pytest.fixture
def move(work):
    """Become another machine: a new directory and HOME, with no CLI and no key."""
    system_path = os.pathsep.join(os.environ["PATH"].split(os.pathsep)[-2:])

    def move(path=system_path):
        root = work.parent / "other machine"
        shutil.rmtree(root, ignore_errors=True)
        for name in ("home", "project"):
            (root / name).mkdir(parents=True)
        os.environ.clear()
        os.environ.update(HOME=str(root / "home"), PATH=path, LANG="C.UTF-8")
        os.chdir(root / "project")
        return Path.cwd()

    return move


@pytest.fixture
def both(file, move):
    """What a function gives while it is recorded, and when it is replayed on another machine."""

    def both(program):
        with Recording(file, record=True):
            recorded = program()
        move()
        with Recording(file):
            replayed = program()
        assert notes("calls") == []
        return recorded, replayed

    return both
