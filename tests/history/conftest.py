import pytest


@pytest.fixture(autouse=True)
def fakes_spend(monkeypatch):
    """A fake backend stands for a real CLI here, so the history must count its usage."""
    monkeypatch.setattr("adk_exec.testing.fake._Player.is_simulated", False)
