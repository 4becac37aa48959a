"""What `help()` shows of the jobs' functions, and their released names."""

import inspect
import os

import pytest

from adk_exec.jobs import batches, cron, teams, workers

ALIASES = {
    cron: {"Job": "CronJob", "Execution": "CronExecution"},
    teams: {
        "Run": "TeamRun",
        "await_run": "wait_async",
        "draw": "render",
        "inert": "strip_control_chars",
    },
}


@pytest.mark.parametrize("module", [batches, cron, teams, workers])
def test_each_function_has_its_own_name_signature_and_documentation(module):
    for name in set(module.__all__) - ALIASES.get(module, {}).keys():
        if not inspect.isfunction(function := getattr(module, name)):
            continue
        assert (function.__name__, function.__qualname__) == (name, name)
        assert inspect.getdoc(inspect.unwrap(function)), name
        assert "args" not in inspect.signature(function).parameters
        if other := getattr(module, "wait_async" if name == "wait" else f"a{name}", None):
            assert inspect.iscoroutinefunction(other)
            assert not inspect.iscoroutinefunction(function)
            assert inspect.signature(other) == inspect.signature(function)
            assert other.__doc__ != function.__doc__


def test_released_names_are_aliases():
    for module, aliases in ALIASES.items():
        for old, new in aliases.items():
            assert getattr(module, old) is getattr(module, new)


def test_a_worker_starts_on_demand_only_with_sqlite():
    assert workers.starts_on_demand()
    os.environ["ADK_EXEC_DATABASE_URL"] = "postgresql://us@/db"
    assert not workers.starts_on_demand()
