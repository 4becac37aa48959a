"""What only opencode does, on the real CLI unless a test says otherwise."""

import functools

import pytest
from support import survivors

from adk_exec import ExecRunner


@pytest.fixture(params=["cold", "warm", "acp"])
def run(model, request):
    """Each call is the next turn of one session."""
    acp = {"backend": "acp", "acp_command": "opencode acp"}
    way = acp if request.param == "acp" else {"backend": "opencode"}
    runner = ExecRunner(**way, timeout=120, capacity_delays=[])
    if request.param == "warm":
        with runner.session() as session:
            yield session.run
    else:
        yield functools.partial(runner.run, session="only")
    assert survivors() == []
