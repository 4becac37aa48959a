"""What people, later models and traces see of a run."""

import pytest
from adk_support import Chat, llm_agent
from google.adk.agents import RunConfig, SequentialAgent
from google.adk.agents.run_config import StreamingMode
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import fake_codex

from adk_exec import CrashError, ExecAgent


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


def test_usage_is_on_the_answer_and_on_the_span():
    spans = InMemorySpanExporter()
    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(TracerProvider())
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(spans))
    chat = Chat(codex(model="gpt-5.4"))

    chat.say("Go")

    spans.shutdown()
    answer = chat.session.events[-1]
    assert (answer.usage_metadata.prompt_token_count, answer.usage_metadata.total_token_count) == (
        1000,
        1100,
    )
    assert answer.custom_metadata["adk_exec"]["usage"]["cost"]["total"] == 0.0031
    [span] = [span for span in spans.get_finished_spans() if span.name == "invoke_agent A"]
    assert span.attributes["gen_ai.usage.output_tokens"] == 100


def test_env_is_in_nothing_that_adk_stores():
    body = "begin(); tool(os.environ['KEY']); sys.exit('bad key ' + os.environ['KEY'])"
    agent = codex(body, env={"KEY": "sk-very-secret"})
    chat = Chat(agent)

    with pytest.raises(CrashError, match=r"bad key \*\*\*"):
        chat.say("Go")

    assert "very-secret" not in chat.session.model_dump_json() + repr(agent) + str(
        agent.model_dump()
    )
