"""What people, later models and traces see of a run."""

import asyncio
import os
import re

import pytest
from adk_support import Chat, llm_agent
from changes_support import sh
from google.adk.agents import RunConfig, SequentialAgent
from google.adk.agents.run_config import StreamingMode
from google.adk.tools import AgentTool
from google.adk.workflow import Workflow
from google.genai import types
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import fake, fake_codex

from adk_exec import CrashError, ExecAgent, PermissionRequest, RaceAgent
from adk_exec.backends import Backend, Capabilities, Command, Installation
from adk_exec.backends.registry import registered
from adk_exec.options import SPECS
from adk_exec.testing import FakeBackend
from adk_exec.usage import Charge, Tokens


def codex(body="begin(); tool('grep needle'); finish('Found')", **options):
    fake_codex(body)
    return ExecAgent("A", "Looks", backend="codex", **options)


@pytest.mark.parametrize(
    ("mode", "partials"), [(StreamingMode.SSE, ["Found"]), (StreamingMode.NONE, [])]
)
def test_text_streams_only_under_sse(mode, partials):
    chat = Chat(codex())

    chat.say("Go", run_config=RunConfig(streaming_mode=mode))

    assert [event.content.parts[0].text for event in chat.events if event.partial] == partials
    assert sum(event.is_final_response() for event in chat.events) == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tool_calls_are_stored_but_kept_from_later_models():
    reader = llm_agent("Thanks")
    chat = Chat(SequentialAgent(name="All", sub_agents=[codex(), reader]))

    chat.say("Go")

    [call] = [call for event in chat.session.events for call in event.get_function_calls()]
    [response] = [r for event in chat.session.events for r in event.get_function_responses()]
    assert (call.args["command"], response.response, response.id) == (
        "grep needle",
        {"output": "a.txt"},
        call.id,
    )
    seen = str(reader.model.requests[0].contents)
    assert ("Found" in seen, "needle" in seen, "a.txt" in seen) == (True, False, False)


@pytest.fixture
def spans():
    """A function that gives the finished spans whose names start with a text."""
    exporter = InMemorySpanExporter()
    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(TracerProvider())
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
    yield lambda start="": [s for s in exporter.get_finished_spans() if s.name.startswith(start)]
    exporter.shutdown()


def input_tokens(spans):
    """By the name of each span that has any."""
    name = "gen_ai.usage.input_tokens"
    return [(span.name, span.attributes[name]) for span in spans() if name in span.attributes]


def test_usage_is_on_the_answer_and_on_the_span(spans):
    chat = Chat(codex(model="gpt-5.4"))

    chat.say("Go")

    answer = chat.session.events[-1]
    assert (answer.usage_metadata.prompt_token_count, answer.usage_metadata.total_token_count) == (
        1000,
        1100,
    )
    assert answer.custom_metadata["adk_exec"]["usage"]["cost"]["total"] == 0.0031
    [span] = spans("invoke_agent A")
    assert span.attributes["gen_ai.usage.output_tokens"] == 100


@pytest.mark.parametrize(
    "placed",
    [
        lambda agent: agent,
        lambda agent: Workflow(name="Flow", edges=[("START", agent)]),
        lambda agent: llm_agent(("A", {"input": "Go"}), "Done", tools=[agent.as_tool()]),
        lambda agent: llm_agent(("A", {"request": "Go"}), "Done", tools=[AgentTool(agent)]),
    ],
    ids=["root", "node", "tool", "AgentTool"],
)
def test_the_run_is_under_the_agent_s_span_which_alone_has_the_tokens(spans, placed):
    with FakeBackend("Hi"):
        Chat(placed(ExecAgent("A", "Looks", backend="fake"))).say("Go")

    [agent], [run] = spans("invoke_agent A"), spans("invoke_agent fake")
    assert run.parent.span_id == agent.context.span_id
    assert run.attributes["gen_ai.output.type"] == "text"
    assert input_tokens(spans) == [("invoke_agent A", 100)]


def test_a_race_s_tokens_are_counted_once(spans):
    sh("git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first")

    with FakeBackend("Hi"):
        members = [ExecAgent(name, "Looks", backend="fake") for name in "AB"]
        Chat(RaceAgent("R", "Races", members, judge=lambda results: results[0])).say("Go")

    assert input_tokens(spans) == [("invoke_agent R", 200)]


class Asking(Backend):
    name, installation = "asking", Installation("sleep", "")
    capabilities = Capabilities(options=frozenset(SPECS))

    def command(self):
        return Command(["sleep", "120"])

    async def run_turn(self, connection):
        await connection.emit(self.started("one"))
        await connection.emit(self.record_usage(Charge(Tokens(input=100))))
        await self.turn.is_approved(PermissionRequest("sh", {"command": "ls"}, "execute"))
        self.report.answer("Done")


@pytest.mark.parametrize(("restarts", "used"), [(False, 100), (True, 200)])
def test_a_paused_run_s_tokens_are_counted_once(spans, restarts, used):
    async def scenario():
        agent = ExecAgent("A", "Asks", backend="asking", on_permission="ask")
        chat = Chat(agent)
        await chat.asay("Go")
        [call] = [c for e in chat.events if e.long_running_tool_ids for c in e.get_function_calls()]
        if restarts:
            await agent.aclose()
        yes = types.FunctionResponse(id=call.id, name=call.name, response={"confirmed": True})
        assert await chat.asay(types.Part(function_response=yes)) == "Done"

    with registered(Asking):
        asyncio.run(scenario())

    assert input_tokens(spans) == [("invoke_agent A", used)]
    runs = spans("invoke_agent asking")
    assert sum(run.attributes["adk_exec.run.input_tokens"] for run in runs) == used


def test_by_opt_in_the_run_has_the_filled_prompt_and_the_answer(spans):
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT"] = "SPAN_ONLY"

    with FakeBackend("Hi"):
        agent = ExecAgent("A", "Greets", backend="fake", prompt="Speak {tongue}.")
        Chat(agent, state={"tongue": "Welsh"}).say("Ada")

    [run] = spans("invoke_agent fake")
    assert re.search("Speak Welsh.*Ada", run.attributes["gen_ai.input.messages"])
    assert '"content": "Hi"' in run.attributes["gen_ai.output.messages"]


def test_a_run_with_no_conversation_has_the_attribute_that_adk_web_requires(spans):
    Chat(ExecAgent("A", "Greets", cmd=[fake()])).say("Ada")

    [run] = spans("invoke_agent exec")
    assert run.attributes["gen_ai.conversation.id"] == ""


def test_env_is_in_nothing_that_adk_stores():
    body = "begin(); tool(os.environ['KEY']); sys.exit('bad key ' + os.environ['KEY'])"
    agent = codex(body, env={"KEY": "sk-very-secret"})
    chat = Chat(agent)

    with pytest.raises(CrashError, match=r"bad key \*\*\*"):
        chat.say("Go")

    assert "very-secret" not in chat.session.model_dump_json() + repr(agent) + str(
        agent.model_dump()
    )
