"""Both real releases of pi, cold and warm."""

import os
from pathlib import Path

import pytest
from support import survivors

from adk_exec import ExecRunner

OLDER_PI = Path(__file__).parents[3] / ".clis/node_modules/pi-older-name/dist/cli.js"


@pytest.fixture(params=["pi", "older-pi"])
def release(request):
    return request.param


@pytest.fixture
def runner(release, model):
    if release == "older-pi":
        os.environ["PI_CODING_AGENT_BIN"] = str(OLDER_PI)
    yield ExecRunner(backend="pi", timeout=60, capacity_delays=[])
    assert survivors() == []


@pytest.fixture(params=["cold", "warm"])
def run(runner, request):
    """Each call is the next turn of one session."""
    if request.param == "warm":
        with runner.session() as session:
            yield session.run
    else:
        yield lambda task, **options: runner.run(task, session="only", **options)


@pytest.fixture
def extend(model):
    """Give the user an extension."""

    def write(code):
        path = Path.home() / ".pi/agent/extensions/own.js"
        path.parent.mkdir()
        path.write_text(f"export default (pi) => {{ {code} }};")

    return write
