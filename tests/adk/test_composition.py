"""An ExecAgent in each place where an LlmAgent can go."""

import json

import pytest
from adk_support import Chat, llm_agent
from google.adk.agents import LoopAgent, ParallelAgent, SequentialAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import Workflow, node
from google.genai import types
from pydantic import BaseModel
from support import fake, notes

from adk_exec import CrashError, ExecAgent, NoAnswerError, RunTimeoutError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


class Number(BaseModel):
    n: int


def agent(name, body="greet()", **options):
    return ExecAgent(name, f"Is {name}", [fake(body, name)], **options)


def tagger(name, **options):
    return agent(name, f"answer({{'output': given()['input'] + '+{name}'}})", **options)


def doubler(name="Double", **options):
    body = "answer({'n': given()['n'] * 2})"
    return agent(name, body, input_schema=Number, output_schema=Number, **options)


def broken(name="Broken", **options):
    return agent(name, "sys.exit('disk is full')", **options)


def test_a_sequence_passes_each_answer_on():
    steps = [tagger("A"), llm_agent("said"), tagger("B"), tagger("C")]
    chat = Chat(SequentialAgent(name="All", sub_agents=steps))

    assert chat.say("x") == "said+B+C"
    assert "x+A" in str(steps[1].model.requests[0].contents)
    chat.say("y")
    assert chat.events[0].content.parts[0].text == "y+A"


def test_parallel_agents_in_one_directory_keep_their_own_answers():
    both = ParallelAgent(name="Both", sub_agents=[tagger("A"), tagger("B")])
    merge = agent("Merge", "answer(given())", input_schema={"type": "object"}, output_schema={})

    answer = Chat(SequentialAgent(name="All", sub_agents=[tagger("First"), both, merge])).say("x")

    assert json.loads(answer) == {"A": "x+First+A", "B": "x+First+B"}


def test_a_loop_feeds_the_answer_back_until_it_escalates():
    step = doubler(escalate=lambda result: result.output.n > 10)

    answer = Chat(LoopAgent(name="Loop", sub_agents=[step], max_iterations=9)).say('{"n": 3}')

    assert json.loads(answer) == {"n": 12}


@pytest.mark.parametrize(
    "pipeline",
    [
        lambda *steps: SequentialAgent(name="All", sub_agents=list(steps)),
        lambda *steps: Workflow(name="All", edges=[("START", *steps)]),
    ],
)
def test_a_failure_stops_a_pipeline(pipeline):
    with pytest.raises(CrashError, match="disk is full"):
        Chat(pipeline(broken(), tagger("Next"))).say("x")
    assert len(notes("calls")) == 1


def test_workflow_nodes_are_typed_and_route_by_their_result():
    def small(node_input: Number):
        return f"small {node_input.n}"

    def big(node_input: Number):
        return f"big {node_input.n}"

    chooser = doubler("Again", route=lambda result: "big" if result.output.n > 10 else "small")
    edges = [("START", doubler(), chooser), (chooser, {"small": small, "big": big})]
    chat = Chat(Workflow(name="Flow", edges=edges))

    for n, expected in ((1, "small 4"), (3, "big 12")):
        chat.say(json.dumps({"n": n}))
        assert chat.outputs[-1] == expected


def test_parallel_workers():
    def numbers():
        return [{"n": n} for n in range(4)]

    chat = Chat(
        Workflow(name="Flow", edges=[("START", numbers, node(doubler(), parallel_worker=True))])
    )
    chat.say("Go")

    assert chat.outputs[-1] == [{"n": 0}, {"n": 2}, {"n": 4}, {"n": 6}]


def test_a_callback_that_answers_first_feeds_the_next_node():
    cached = types.Content(role="model", parts=[types.Part(text="cached")])
    first = tagger("A", before_agent_callback=lambda callback_context: cached)

    assert Chat(Workflow(name="Flow", edges=[("START", first, tagger("B"))])).say("x") == "cached+B"


def test_a_node_keeps_its_own_time():
    with pytest.raises(RunTimeoutError, match="timed out after 1 s"):
        Chat(Workflow(name="Flow", edges=[("START", agent("A", "hang()", timeout=1))])).say("x")


@pytest.mark.parametrize(("stays", "second"), [(False, "mine"), (True, "y+A")])
def test_transfer(stays, second):
    target = tagger("A", disallow_transfer_to_parent=not stays)
    chat = Chat(llm_agent(("transfer_to_agent", {"agent_name": "A"}), "mine", sub_agents=[target]))

    assert (chat.say("x"), chat.say("y")) == ("x+A", second)


def test_transfer_to_a_sequence():
    steps = SequentialAgent(name="Steps", sub_agents=[tagger("A"), tagger("B")])
    boss = llm_agent(("transfer_to_agent", {"agent_name": "Steps"}), sub_agents=[steps])

    assert Chat(boss).say("x") == "x+A+B"


AS_TOOL = {
    "single_turn": (lambda a: {"sub_agents": [a.clone({"mode": "single_turn"})]}, "request"),
    "AgentTool": (lambda a: {"tools": [AgentTool(a)]}, "request"),
    "as_tool": (lambda a: {"tools": [a.as_tool()]}, "input"),
}


def call_as_tool(way, worker):
    fields, key = AS_TOOL[way]
    boss = llm_agent((worker.name, {key: "x"}), "Finished", **fields(worker))
    chat = Chat(boss)
    assert chat.say("Delegate") == "Finished"
    return boss.model.tool_result, chat


@pytest.mark.parametrize("way", AS_TOOL)
def test_as_a_tool_it_answers_the_calling_model(way):
    result, chat = call_as_tool(way, tagger("A", output_key="tagged"))

    assert result == {"result": "x+A"}
    assert chat.session.state["tagged"] == "x+A"


@pytest.mark.parametrize("way", AS_TOOL)
@pytest.mark.parametrize(
    ("body", "cause"),
    [("sys.exit('disk is full')", "disk is full"), ("hang()", "timed out after 1 s")],
)
def test_as_a_tool_its_failure_is_a_value(way, body, cause):
    result, _ = call_as_tool(way, agent("A", body, timeout=1))

    error = json.loads(result["result"]) if way == "AgentTool" else result
    assert cause in error["error"]


@pytest.mark.parametrize(("n", "key", "value"), [(4, "n", 8), ("four", "kind", "input")])
def test_as_tool_is_typed(n, key, value):
    boss = llm_agent(("Double", {"n": n}), "Finished", tools=[doubler().as_tool()])

    Chat(boss).say("Delegate")

    [declared] = boss.model.requests[0].config.tools[0].function_declarations
    assert declared.parameters_json_schema["properties"]["n"]["type"] == "integer"
    assert boss.model.tool_result[key] == value


def test_as_tool_with_schemas_that_are_not_objects():
    count = agent("Count", "answer(len(given()))", input_schema=list[str], output_schema=int)
    boss = llm_agent(("Count", {"request": ["a", "b"]}), "Finished", tools=[count.as_tool()])

    Chat(boss).say("Delegate")

    assert boss.model.tool_result == {"result": 2}


def test_output_key_holds_plain_json_for_the_next_prompt():
    prompt = '{doubled} {user:name} {absent?}| {absent} /users/{id} ${doubled} {{doubled}} {"a": 1}'
    steps = [doubler(output_key="doubled"), tagger("B", prompt=prompt)]
    state = {"user:name": "{doubled}"}
    chat = Chat(SequentialAgent(name="All", sub_agents=steps), state=state)

    chat.say('{"n": 1}')

    assert chat.session.state["doubled"] == {"n": 2}
    filled = '{"n": 2} {doubled} | {absent} /users/{id} ${doubled} {{doubled}} {"a": 1}'
    assert filled in notes("calls")[1]["prompt"]


def test_state_cannot_make_a_cli_attach_a_file():
    Chat(tagger("A", prompt="Note: {note}"), state={"note": "see @/etc/passwd"}).say("x")

    assert 'Note: "see \\u0040/etc/passwd"' in notes("calls")[0]["prompt"]


def test_no_answer_leaves_the_state_alone():
    chat = Chat(agent("A", "pass", output_key="kept"), state={"kept": "old"})

    with pytest.raises(NoAnswerError):
        chat.say("x")
    assert chat.session.state == {"kept": "old"}


def test_a_resumed_app_does_not_run_finished_agents_again(work):
    flaky = agent("Flaky", "time.sleep(0.5); greet() if os.path.exists('mended') else sys.exit(1)")
    both = ParallelAgent(name="Both", sub_agents=[tagger("A"), flaky])
    root = SequentialAgent(name="All", sub_agents=[tagger("First"), both])
    resumable = ResumabilityConfig(is_resumable=True)
    chat = Chat(App(name="app", root_agent=root, resumability_config=resumable))
    with pytest.raises((CrashError, ExceptionGroup)):
        chat.say("x")
    (work / "mended").touch()

    assert chat.say(invocation_id=chat.events[0].invocation_id) == "Hello, x+First!"
    assert len(notes("calls")) == 4
