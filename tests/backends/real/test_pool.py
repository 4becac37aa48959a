"""`map`: each item in a new conversation, on a kept process."""

import os
import re
import signal
import threading

import psutil
import pytest
from support import REAL_CLIS, is_alive, thorough_on_slow_clis

from adk_exec import BudgetError, CrashError, ExecRunner

pytestmark = [thorough_on_slow_clis, pytest.mark.parametrize("release", REAL_CLIS)]

SHARING = ("codex", "gemini", "opencode")
ANSWER = {"type": "object", "properties": {"output": {"type": "string"}}, "required": ["output"]}
ANSWER["additionalProperties"] = False


@pytest.fixture
def runner(cli):
    return ExecRunner(backend=cli, allow="none", output_schema=ANSWER, timeout=120)


def agents():
    """The programs that the guards have started."""
    return {agent.pid for guard in psutil.Process().children() for agent in guard.children()}


def markers(request):
    return " ".join(dict.fromkeys(re.findall(r"item-[a-z0-9]+", request["raw"])))


def echo(request):
    return {"structured": {"output": markers(request)}}


def outputs(outcomes):
    return [each if isinstance(each, Exception) else each.output["output"] for each in outcomes]


@pytest.mark.parametrize("allow", ["none", pytest.param("read-only", marks=pytest.mark.thorough)])
def test_items_use_few_processes_and_know_nothing_of_each_other(cli, runner, model, work, allow):
    seen, both_asking = set(), threading.Barrier(2)

    def script(request):
        if markers(request) in ("item-0", "item-1"):
            both_asking.wait(90)
        seen.update(agents())
        if markers(request) == "item-3" and "could not be used" not in request["raw"]:
            return {"text": "Not JSON."}
        return echo(request)

    model.script = script
    items = [f"item-{n}" for n in range(6)]

    results = runner.map(items, concurrency=2, allow=allow)

    assert outputs(results) == items
    assert len(seen) == (1 if cli in SHARING and (allow, cli) != ("read-only", "codex") else 2)
    assert len({result.session_id for result in results}) == len(items)
    for item, result in zip(items, results, strict=True):
        requests = [request for request in model.requests if markers(request) == item]
        assert result.usage.tokens.total == 120 * len(requests)
        assert [a.reason for a in result.attempts] == ["start", *["repair"] * (item == "item-3")]
    assert results[5].usage.cost == pytest.approx(results[0].usage.cost)
    assert list(work.iterdir()) == []


@pytest.mark.thorough
def test_each_item_has_its_own_error_and_its_conversation_can_go_on(cli, runner, model):
    failures = {
        "item-refused": {"status": 404, "message": "No such thing."},
        "item-costly": {"structured": {"output": "x"}, "input_tokens": 5000},
    }
    model.script = lambda request: failures.get(markers(request)) or echo(request)
    items = ["item-a", "item-refused", "item-b", "item-costly", "item-c"]

    outcomes = runner.map(items, concurrency=2, max_tokens=1000)

    assert outputs(outcomes[::2]) == items[::2]
    assert [type(error) for error in outcomes[1::2]] == [CrashError, BudgetError]
    if cli == "codex":  # It does not store a typed item's thread.
        assert outcomes[2].usage.charges[0].model == model.requests[0]["model"]
        return
    again = runner.run("item-d", resume=outcomes[2].session_id)
    assert (again.output["output"], again.usage.tokens.total) == ("item-b item-d", 120)


@pytest.mark.thorough
def test_a_command_that_an_item_leaves_running_has_ended_before_the_next(runner, model, work):
    alive = []

    def script(request):
        if markers(request) == "item-a" and not request["tool_results"]:
            return {
                "shell": "setsid sh -c 'echo $$ > pid; exec sleep 100' >/dev/null 2>&1 & sleep 0.3"
            }
        if markers(request) == "item-b":
            alive.append(is_alive(int((work / "pid").read_text())))
        return echo(request)

    model.script = script

    results = runner.map(["item-a", "item-b"], concurrency=1, allow="yolo")

    assert (outputs(results), alive) == (["item-a", "item-b"], [False])


@pytest.mark.thorough
def test_a_killed_process_costs_no_other_item_its_answer(cli, runner, model):
    both_asking, victims = threading.Barrier(2), []

    def script(request):
        if not victims:
            if both_asking.wait(90) == 0:
                victims.append(victim := psutil.Process(min(agents())))
                for process in [*victim.children(recursive=True), victim]:
                    os.kill(process.pid, signal.SIGKILL)
            return echo(request) | {"delay": 0.5}
        return echo(request)

    model.script = script
    items = [f"item-{n}" for n in range(3)]

    outcomes = outputs(runner.map(items, concurrency=2))

    lost = [outcome for outcome in outcomes if outcome not in items]
    assert [type(error) for error in lost] == ([] if cli in SHARING else [CrashError])
