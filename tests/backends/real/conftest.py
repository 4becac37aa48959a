"""One suite for all the real CLIs. Some start slowly, so one run often shows several things."""

import contextlib
import json
import os
from pathlib import Path

import pytest
import support
from support import REAL_CLIS, survivors

from adk_exec import ExecRunner
from adk_exec.backends import get_backend
from adk_exec.options import Options

OLDER_PI = Path(__file__).parents[3] / ".clis/node_modules/pi-older-name/dist/cli.js"
MODELS = {"codex": "gpt-5.5", "claude": "claude-sonnet-5-6", "gemini": "gemini-2.5-flash"}


@pytest.fixture(params=[*REAL_CLIS, pytest.param("older-pi", marks=pytest.mark.thorough)])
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


@pytest.fixture(params=["cold", "warm"])
def run(cli, request):
    """The suite's only way to run an agent: `run(task, **options)` gives a Result.

    Warm, a run that resumes another takes its turn on that one's process.
    """
    runner = ExecRunner(backend=cli, timeout=120, capacity_delays=[])
    if request.param == "cold":
        yield runner.run
        return
    if not get_backend(cli).warm_variant(Options(backend=cli)):
        pytest.skip("it cannot be kept warm")
    sessions = {}
    with contextlib.ExitStack() as stack:

        def take_turn(task, resume=None, **options):
            session = sessions.get(resume or options.get("session"))
            session = session or stack.enter_context(runner.session(resume=resume))
            try:
                return session.run(task, **options)
            finally:
                keys = filter(None, [session.session_id, options.get("session")])
                sessions.update(dict.fromkeys(keys, session))

        yield take_turn


@pytest.fixture
def relaunching(model):
    """gemini does its work in a second process, as it does for a user who asks for that."""
    os.environ["GEMINI_CLI_NO_RELAUNCH"] = ""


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
    return support.put


@pytest.fixture
def short_retries(model, put):
    with Path("~/.codex/config.toml").expanduser().open("a") as config:
        config.write("request_max_retries = 0\nstream_max_retries = 0\n")
    os.environ["CLAUDE_CODE_MAX_RETRIES"] = "0"
    put("~/.gemini/settings.json", {"general": {"maxAttempts": 1, "enableAutoUpdate": False}})
    retry = {"maxRetries": 1, "baseDelayMs": 1, "provider": {"maxRetries": 0}}
    put("~/.pi/agent/settings.json", {"retry": retry})
