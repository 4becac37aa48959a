"""RaceAgent, wherever an agent can go."""

import asyncio
import json

import pytest
from adk_support import Chat, llm_agent
from google.adk import Workflow
from google.adk.agents import RunConfig, SequentialAgent
from google.adk.agents.run_config import StreamingMode
from pydantic import BaseModel
from race_support import CHECK, HANGS, assert_only_these_remain, make_repository, program
from support import fake_codex, notes

from adk_exec import Changes, ConfigError, ExecAgent, RaceAgent, RaceError
from adk_exec.adk import ask
from adk_exec.events import Text, ToolCall, ToolResult
from adk_exec.testing import FakeBackend


class Fix(BaseModel):
    summary: str


@pytest.fixture(autouse=True)
def repository():
    make_repository()


def agent(name, body, **options):
    return ExecAgent(name, "Fixes", [program(name, body)], **options)


def fixer(**options):
    slow = agent("Slow", HANGS, output_schema=Fix)
    body = "after_hanging(1); edit('fixed'); answer({'summary': given()['input']})"
    agents = [slow, agent("Good", body, output_schema=Fix)]
    return RaceAgent("Fixer", "Fixes a bug", agents, verify=CHECK, **options)


def test_as_a_root_agent_it_answers_as_the_winner_and_keeps_its_changes(work):
    chat = Chat(fixer(output_key="fix", changes_key="changes"))

    assert json.loads(chat.say("Leap years")) == {"summary": "Leap years"}

    assert [event.author for event in chat.events if event.is_final_response()] == ["Fixer"]
    endings = {
        event.author: response.response
        for event in chat.events
        for response in event.get_function_responses()
        if response.name == event.author
    }
    assert endings == {"Slow": {"output": "cancelled"}, "Good": {"output": "passed"}}
    assert chat.session.state["fix"] == {"summary": "Leap years"}
    changes = Changes.from_json(chat.session.state["changes"])
    assert_only_these_remain(changes)
    changes.apply()
    assert (work / "a.txt").read_text() == "fixed"


def test_in_a_sequence_it_takes_the_last_answer_and_the_next_model_sees_only_the_winner_s():
    last = llm_agent("Thanks", name="Last")
    steps = [llm_agent("The triage", name="First"), fixer(), last]

    assert Chat(SequentialAgent(name="Steps", sub_agents=steps)).say("Go") == "Thanks"

    seen = str(last.model.requests[0].contents)
    assert '{"summary": "The triage"}' in seen and "Slow" not in seen and "Good" not in seen


def test_as_a_node_its_output_is_the_winner_s():
    def issue(node_input: str):
        return "From a node"

    def report(node_input: Fix):
        return f"Done: {node_input.summary}"

    chat = Chat(Workflow(name="flow", edges=[("START", issue, fixer(), report)]))

    chat.say("Go")

    assert chat.outputs == ["From a node", {"summary": "From a node"}, "Done: From a node"]
    assert {"Slow", "Good"} <= {event.author for event in chat.events}


def test_as_a_tool():
    boss = llm_agent(("Fixer", {"input": "Leap years"}), "Done", tools=[fixer().as_tool()])

    assert Chat(boss).say("Go") == "Done"
    assert boss.model.tool_result == {"summary": "Leap years"}


def test_usage_progress_prompts_and_secrets():
    script = [Text("I lead"), ToolCall("1", "shell", {"command": "echo hunter2-secret"})]
    script += [ToolResult("1", "ok"), "First"]
    with FakeBackend(*script, name="one") as one, FakeBackend("Second", name="two"):
        agents = [
            ExecAgent("One", "Fixes", backend="one", prompt="Use {style}."),
            ExecAgent("Two", "Fixes", backend="two", env={"TOKEN": "hunter2-secret"}),
        ]
        racer = RaceAgent("Fixer", "Fixes", agents, judge=lambda results: results[1])
        chat = Chat(racer, state={"style": "tabs"})

        assert chat.say("Go", run_config=RunConfig(streaming_mode=StreamingMode.SSE)) == "Second"

    *progress, answer = chat.events
    assert "Use tabs." in one.turns[0].prompt
    assert answer.usage_metadata.total_token_count == 240
    assert answer.custom_metadata["adk_exec"]["backend"] == "two"
    calls = [(e.author, call.name) for e in progress for call in e.get_function_calls()]
    assert ("One", "shell") in calls and "hunter2" not in str(chat.events)
    assert all(part.thought for event in progress for part in event.content.parts)


def test_with_no_winner_it_fails_with_each_cause_and_the_usage():
    fake_codex()
    agents = [ExecAgent("Codex", "Fixes", backend="codex"), agent("Crashes", "sys.exit(3)")]
    chat = Chat(RaceAgent("Fixer", "Fixes", agents, verify=CHECK, max_fixes=0))

    with pytest.raises(RaceError, match=r"(?s)Codex: .*did not pass.*Crashes: .*code 3"):
        chat.say("Go")

    [failure] = [event for event in chat.events if event.usage_metadata]
    assert (failure.error_code, failure.usage_metadata.total_token_count) == ("RaceError", 1100)


def test_cancelling_the_turn_leaves_nothing():
    async def main():
        racer = RaceAgent("Fixer", "Fixes", [agent("A", HANGS), agent("B", HANGS)])
        turn = asyncio.create_task(ask(racer, "Go"))
        while len(notes("hanging")) < 2 and not turn.done():
            await asyncio.sleep(0.01)
        turn.cancel()
        with pytest.raises(asyncio.CancelledError):
            await turn

    asyncio.run(main())

    assert_only_these_remain()


@pytest.mark.parametrize(
    ("member", "own", "said"),
    [
        ({"workspace": "w"}, {}, "workspace cannot be used in a race"),
        ({}, {"session": "s"}, "session cannot be used in a race"),
        ({"keep_warm": 5}, {}, "keep_warm cannot"),
        ({"output_key": "k"}, {}, "give that to the RaceAgent"),
        ({"output_schema": Fix}, {}, "differ in output_schema"),
        ({"name": "A"}, {}, "a name of its own"),
        ({}, {"backend": "pi"}, "backend is for the agents"),
    ],
)
def test_a_mistake_is_refused_at_once(member, own, said):
    first = ExecAgent("A", "Fixes", backend="codex")

    with pytest.raises(ConfigError, match=said):
        RaceAgent("Fixer", "Fixes", [first, first.clone({"name": "B", **member})], **own)


def test_as_a_node_its_failure_is_stored_under_its_own_name():
    racing = RaceAgent("Fixer", "Fixes", [agent("A", "greet()")], verify=CHECK)
    chat = Chat(Workflow(name="flow", edges=[("START", racing)]))

    with pytest.raises(RaceError):
        chat.say("Go")

    assert {event.author for event in chat.session.events if event.error_code} == {"Fixer"}
