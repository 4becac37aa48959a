"""One suite for all the real CLIs. Some start slowly, so one run often shows several things."""

import json
import os
from pathlib import Path

import pytest
from support import REAL_CLIS, survivors

from adk_exec import ExecRunner

OLDER_PI = Path(__file__).parents[3] / ".clis/node_modules/pi-older-name/dist/cli.js"
MODELS = {"codex": "gpt-5.5", "claude": "claude-sonnet-5-6", "gemini": "gemini-2.5-flash"}


@pytest.fixture(params=[*REAL_CLIS, "older-pi"])
def release(request):
    """Parametrise this to run a test on some of the CLIs."""
    return request.param


@pytest.fixture
def cli(release, model):
    """The backend's name."""
    if release == "older-pi":
        os.environ["PI_CODING_AGENT_BIN"] = str(OLDER_PI)
    yield release.removeprefix("older-")
    assert survivors() == []


@pytest.fixture
def run(cli):
    """The suite's only way to run an agent: `run(task, **options)` gives a Result."""
    return ExecRunner(backend=cli, timeout=120).run


@pytest.fixture
def other_model(cli):
    """A model that is not the CLI's default."""
    return MODELS.get(cli, "mock/other")


@pytest.fixture
def effort_of():
    """The reasoning effort in a request."""

    def effort(request):
        body = json.loads(request["raw"])
        nested = body.get("reasoning") or body.get("output_config") or {}
        return nested.get("effort") or body.get("reasoning_effort")

    return effort


@pytest.fixture
def put():
    """Write text to a file, or merge keys into a JSON one."""

    def write(path, content):
        path = Path(path).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = json.dumps((json.loads(path.read_text()) if path.exists() else {}) | content)
        path.write_text(content)

    return write
