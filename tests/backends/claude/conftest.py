"""What only claude does. The behaviour that the CLIs share is tested in ../real."""

import pytest
from support import survivors

from adk_exec import ExecRunner


@pytest.fixture
def runner():
    yield ExecRunner(backend="claude", timeout=120)
    assert survivors() == []


@pytest.fixture(params=["cold", "warm"])
def run(runner, request):
    if request.param == "cold":
        yield runner.run
    else:
        with runner.session() as session:
            yield session.run


@pytest.fixture
def delegate(model):
    """Has the model start a sub-agent, which makes `call` after the model's first answer."""

    def script(call):
        chore = {"description": "Chore", "prompt": "A chore.", "subagent_type": "general-purpose"}
        own = iter([{"tool": "Agent", "args": chore}, {"text": "Waiting."}])
        delegated = iter([call | {"delay": 0.3}])

        def reply(request):
            if "Delegate." in request["user_text"]:
                return next(own, {"text": "All done."})
            return next(delegated, {"text": "Chore done."})

        model.script = reply

    return script
