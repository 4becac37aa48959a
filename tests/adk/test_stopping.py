"""However ADK stops an agent, no process is left. tests/serving covers disconnects."""

import asyncio
import inspect

import pytest
from adk_support import Chat, llm_agent
from google.adk.agents import ParallelAgent, SequentialAgent
from google.adk.runners import Runner
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import Workflow, node
from support import fake, notes, survivors

from adk_exec import CrashError, ExecAgent, RunTimeoutError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")

PLACES = {
    "root": lambda a: a,
    "sequence": lambda a: SequentialAgent(name="All", sub_agents=[a, a.clone({"name": "Next"})]),
    "workflow": lambda a: Workflow(name="All", edges=[("START", a)]),
    "tool": lambda a: llm_agent(("A", {"request": "x"}), "Done", tools=[AgentTool(a)]),
}


def stubborn():
    body = "signal.signal(signal.SIGTERM, signal.SIG_IGN); sleeper(start_new_session=True); hang()"
    return ExecAgent("A", "Hangs", [fake(body)])


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("how", ["cancel", "abort"])
def test_cancelling_or_aborting(place, how):
    if how == "abort" and "abort_signal" not in inspect.signature(Runner.run_async).parameters:
        pytest.skip("this ADK has no abort signal")

    async def stop():
        signal = asyncio.Event()
        options = {"abort_signal": signal} if how == "abort" else {}
        running = asyncio.create_task(Chat(PLACES[place](stubborn())).asay("Go", **options))
        while not notes("hanging"):
            await asyncio.sleep(0.02)
        signal.set() if how == "abort" else running.cancel()
        await asyncio.wait([running])
        return survivors()

    assert asyncio.run(stop()) == []
    assert len(notes("calls")) == 1


def test_a_node_timeout():
    with pytest.raises(RunTimeoutError):
        Chat(Workflow(name="All", edges=[("START", node(stubborn(), timeout=1))])).say("Go")
    assert not survivors()


def test_a_failing_sibling():
    body = "while not os.path.exists(NOTES + '/hanging.jsonl'): time.sleep(0.02)\nsys.exit(1)"
    failing = ExecAgent("B", "Fails", [fake(body, "failing")], private_io=True)

    with pytest.raises((CrashError, ExceptionGroup)):
        Chat(ParallelAgent(name="Both", sub_agents=[stubborn(), failing])).say("Go")
    assert not survivors()
