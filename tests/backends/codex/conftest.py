"""What only codex does, on the real CLI unless a test says otherwise."""

import pytest
from support import survivors

from adk_exec import ExecRunner


@pytest.fixture
def run(model):
    yield ExecRunner(backend="codex", timeout=120).run
    assert survivors() == []
