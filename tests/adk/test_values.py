"""A typed value arrives as itself, wherever ADK passes it."""

import asyncio
import datetime
import decimal
import json
from typing import Annotated

import pytest
from adk_support import Chat, llm_agent
from google.adk.agents import SequentialAgent
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import Workflow
from google.genai import types
from pydantic import (
    AliasChoices,
    AliasGenerator,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    RootModel,
    SecretStr,
    TypeAdapter,
    computed_field,
)
from pydantic.alias_generators import to_camel
from pydantic.dataclasses import dataclass
from support import fake
from typing_extensions import TypedDict

from adk_exec import (
    ExecAgent,
    InvalidOutputError,
    Invocation,
    RunTimeoutError,
)
from adk_exec.adk import ask
from adk_exec.testing import FakeBackend

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Aliased(BaseModel):
    both: int = Field(alias="Both ways")
    read: int = Field(0, validation_alias="readAs")
    written: int = Field(serialization_alias="writtenAs")
    chosen: int = Field(validation_alias=AliasChoices("first", "second"))
    total: decimal.Decimal = decimal.Decimal("19.90")


class Generated(BaseModel):
    model_config = ConfigDict(alias_generator=AliasGenerator(None, to_camel, str.upper))
    due_date: datetime.date


class Computed(BaseModel):
    model_config = ConfigDict(extra="forbid")
    n: int

    @computed_field
    def double(self) -> int:
        return self.n * 2


@dataclass
class Point:
    x: int = Field(validation_alias="X")


class Nested(BaseModel):
    by_key: dict[int, list[Generated | Point]] = Field(validation_alias="byKey")
    computed: Computed | None


class Lossy(BaseModel):
    secret: SecretStr
    hidden: int = Field(0, exclude=True)


class Reformatted(BaseModel):
    n: Annotated[int, PlainSerializer(lambda n: f"#{n}")]


class Row(TypedDict):
    n: Annotated[int, Field(validation_alias="N")]


ALIASED = {"Both ways": 1, "readAs": 2, "written": 3, "first": 4}
DUE = {"dueDate": "2027-01-31"}
KEYED = [
    (Aliased, ALIASED),
    (Generated, DUE),
    (Computed, {"n": 2}),
    (Nested, {"byKey": {"1": [DUE, {"X": 1}]}, "computed": {"n": 1}}),
    (RootModel[list[Aliased]], [ALIASED]),
    (list[Generated], [DUE]),
]
ALL = [*KEYED, (Lossy, {"secret": "s", "hidden": 1}), (Reformatted, {"n": 1}), (Row, {"N": 1})]


def echo(kind, **options):
    command = [fake("answer(given())")]
    return ExecAgent("Echo", "Echoes", command, input_schema=kind, output_schema=kind, **options)


def loaded(kind, data):
    return TypeAdapter(kind).validate_json(json.dumps(data))


@pytest.mark.parametrize(("kind", "data"), ALL)
def test_an_answer_loads_again_from_state_and_in_the_next_node(kind, data):
    first = ExecAgent("First", "Reads", backend="codex", output_schema=kind, output_key="first")
    chat = Chat(Workflow(name="Flow", edges=[("START", first, echo(kind, output_key="second"))]))

    with FakeBackend(data, name="codex"):
        chat.say("Go")

    state = chat.session.state
    assert loaded(kind, state["first"]) == loaded(kind, state["second"]) == loaded(kind, data)


@pytest.mark.parametrize(("kind", "data"), KEYED)
def test_a_value_can_be_an_invocations_input(kind, data):
    value = loaded(kind, data)

    assert echo(kind).runner().run(Invocation(input=value)).output == value


def test_an_input_with_alias_paths_is_written_where_they_read():
    class Deep(BaseModel):
        last: str = Field(validation_alias=AliasPath("user", "names", 1))
        age: int = Field(validation_alias=AliasPath("user", "age"))

    data = {"user": {"names": [None, "Lovelace"], "age": 36}}

    assert echo({}).runner().run(Invocation(input=loaded(Deep, data))).output == data


@pytest.mark.parametrize(("kind", "data"), KEYED[:2])
def test_it_passes_from_a_function_node_to_the_launchers_answer(kind, data):
    value = loaded(kind, data)

    def give():
        return value

    flow = Workflow(name="Flow", output_schema=kind, edges=[("START", give, echo(kind))])

    assert loaded(kind, json.loads(asyncio.run(ask(flow, "Go")))) == value


@pytest.mark.parametrize("place", ["sequence", "AgentTool", "as_tool"])
def test_it_passes_through_a_sequence_and_a_tool(place):
    agent, text = echo(Aliased, output_key="out"), json.dumps(ALIASED)
    root = {
        "sequence": lambda: SequentialAgent(
            name="S", sub_agents=[agent.clone({"name": "A"}), agent]
        ),
        "AgentTool": lambda: llm_agent(("Echo", {"request": text}), "OK", tools=[AgentTool(agent)]),
        "as_tool": lambda: llm_agent(("Echo", ALIASED), "OK", tools=[agent.as_tool()]),
    }[place]()
    chat = Chat(root)

    chat.say(text)

    assert chat.session.state["out"] == ALIASED | {"total": "19.90"}


def test_state_has_the_computed_fields_that_the_type_can_ignore():
    class Lenient(Computed):
        model_config = ConfigDict(extra="ignore")

    chat = Chat(echo(Lenient, output_key="out"))

    chat.say('{"n": 2}')

    assert chat.session.state["out"] == {"n": 2, "double": 4}


class Count(BaseModel):
    n: int
    unit: str = "files"


def saying(*texts):
    content = types.Content(role="model", parts=[types.Part(text=text) for text in texts])
    return lambda callback_context: content


@pytest.mark.parametrize(
    ("when", "schema", "said", "saved"),
    [
        ("before", None, ["From ", "the cache."], "From the cache."),
        ("before", Count, ['```json\n{"n": 2}\n```'], {"n": 2, "unit": "files"}),
        ("before", Count, [" "], None),
        ("after", None, ["Checked."], '{"n": 1}'),
        ("after", Count, ['{"n": 2}'], {"n": 1, "unit": "files"}),
    ],
)
def test_a_callbacks_answer_is_saved_as_an_llm_agent_saves_it(when, schema, said, saved):
    fields = {"output_key": "out", "output_schema": schema, f"{when}_agent_callback": saying(*said)}
    chat = Chat(ExecAgent("A", "Counts", backend="codex", **fields))

    with FakeBackend('{"n": 1}', name="codex"):
        chat.say("Go")

    assert chat.session.state.get("out") == saved
    if when == "after":  # Only newer versions of ADK save the other.
        (theirs := Chat(llm_agent('{"n": 1}', **fields))).say("Go")
        assert theirs.session.state["out"] == saved


def test_a_callbacks_typed_answer_reaches_the_next_node_as_a_value():
    def count(node_input: Count):
        return node_input.n

    first = echo(Count, before_agent_callback=saying('{"n": 2}'))
    chat = Chat(Workflow(name="Flow", edges=[("START", first, count)]))

    chat.say('{"n": 1}')

    assert chat.outputs[-1] == 2


@pytest.mark.parametrize(("when", "key"), [("before", "out"), ("before", None), ("after", None)])
def test_a_callbacks_answer_must_fit_the_schema(when, key):
    agent = echo(Count, output_key=key, **{f"{when}_agent_callback": saying('{"n": "many"}')})

    with pytest.raises(InvalidOutputError, match="does not fit the schema"):
        asyncio.run(ask(agent, '{"n": 1}'))


@pytest.mark.parametrize("way", ["ask", "root", "node"])
def test_an_input_that_is_slow_to_check_times_out_and_the_loop_goes_on(way):
    agent = echo({"type": "string", "pattern": "^(a|aa)+$"}, timeout=0.5)
    text, ticks = json.dumps("a" * 200 + "!"), []

    async def main():
        root = Workflow(name="Flow", edges=[("START", agent)]) if way == "node" else agent
        turn = asyncio.create_task(ask(agent, text) if way == "ask" else Chat(root).asay(text))
        while not (await asyncio.wait([turn], timeout=0.01))[0]:
            ticks.append(1)
        await turn

    with pytest.raises(RunTimeoutError, match=r"checking the input timed out after 0\.5 s"):
        asyncio.run(main())
    assert ticks
