"""ExecAgent on its own: construction, and one run through ADK's Runner."""

import asyncio
import json
from datetime import timedelta

import pytest
from adk_support import Chat
from google.genai import types
from pydantic import BaseModel
from support import fake, git, notes, survivors

import adk_exec
from adk_exec import ConfigError, CrashError, ExecAgent, InputError, RunTimeoutError, SchemaError


class Review(BaseModel):
    approved: bool
    remarks: list[str]


def test_keyword_and_functional_options_are_equivalent(work):
    schema = '{"type": "string"}'
    by_keyword = ExecAgent(
        name="A",
        description="Does things",
        cmd=["my-agent"],
        prompt="Be brief.",
        extra_args=["-v"],
        use_tty=True,
        timeout=30,
        input_schema=schema,
        output_schema=json.loads(schema),
        run_dir=work,
    )
    by_function = ExecAgent(
        "A",
        "Does things",
        ["my-agent"],
        adk_exec.with_prompt("Be brief."),
        adk_exec.with_extra_args("-v"),
        adk_exec.with_use_tty(True),
        adk_exec.with_timeout(timedelta(seconds=30)),
        adk_exec.with_input_schema(schema),
        adk_exec.with_output_schema(schema),
        adk_exec.with_run_dir(str(work)),
    )

    assert by_keyword.model_dump() == by_function.model_dump()
    assert (by_function.timeout, by_function.output_schema) == (30, {"type": "string"})


@pytest.mark.parametrize(
    ("changes", "error", "advice"),
    [
        ({"name": " "}, ConfigError, "name is blank"),
        ({"name": None}, ConfigError, "name is blank"),
        ({"name": "my agent"}, ConfigError, "not an identifier"),
        ({"name": "user"}, ConfigError, "reserved"),
        ({"description": "\n"}, ConfigError, "description is blank"),
        ({"cmd": None}, ConfigError, "give cmd"),
        ({"cmd": []}, ConfigError, "cmd is empty"),
        ({"cmd": ["a", ""]}, ConfigError, "empty element at index 1"),
        ({"cmd": "codex exec"}, ConfigError, "a list of arguments"),
        ({"output_schema": {"type": "strnig"}}, SchemaError, "output_schema .*strnig"),
        ({"input_schema": "{"}, SchemaError, "input_schema is not valid JSON"),
        ({"timeout": -1}, ConfigError, "timeout must be"),
        ({"timout": 1}, ConfigError, "did you mean 'timeout'"),
        ({"backend": "clade"}, ConfigError, "did you mean 'claude'"),
        ({"model": "gpt-5"}, ConfigError, "model needs a backend"),
        ({"mode": "yolo"}, ConfigError, "mode is not valid"),
    ],
)
def test_construction_says_what_to_change(changes, error, advice):
    with pytest.raises(error, match=advice):
        ExecAgent(**{"name": "A", "description": "Does things", "cmd": ["a"]} | changes)


def test_text_is_wrapped_and_unwrapped_under_the_default_schemas(work):
    assert Chat(ExecAgent("A", "Greets", [fake()])).say("Ada") == "Hello, Ada!"
    assert json.loads((work / "input.json").read_text()) == {"input": "Ada"}


def test_the_default_schemas_are_known_however_they_are_written():
    schema = '{"required":["output"],"properties":{"output":{"type":"string"}},"type":"object"}'

    assert (
        Chat(ExecAgent("A", "Greets", [fake()], output_schema=schema)).say("Ada") == "Hello, Ada!"
    )


def test_every_part_of_the_message_is_read():
    picture = types.Part.from_bytes(data=b"\x89PNG", mime_type="image/png")

    answer = Chat(ExecAgent("A", "Greets", [fake()])).say(picture, "Ada", "Grace")

    assert answer == "Hello, Ada\nGrace!"


def test_an_input_that_does_not_fit_starts_nothing():
    with pytest.raises(InputError, match="approved"):
        Chat(ExecAgent("A", "Reads", [fake()], input_schema=Review)).say('{"remarks": []}')
    assert not notes("calls")


def test_a_failure_is_raised_with_its_cause():
    with pytest.raises(CrashError, match="disk is full") as caught:
        Chat(ExecAgent("A", "Fails", [fake("sys.exit('disk is full')")])).say("Go")
    assert caught.value.exit_code == 1


def test_it_keeps_its_own_time():
    with pytest.raises(RunTimeoutError, match="timed out after 1 s"):
        Chat(ExecAgent("A", "Hangs", [fake("sleeper(); hang()")], timeout=1)).say("Go")
    assert not survivors()


def test_cancellation_stops_the_process():
    async def cancel():
        chat = Chat(ExecAgent("A", "Hangs", [fake("sleeper(start_new_session=True); hang()")]))
        running = asyncio.create_task(chat.asay("Go"))
        while not notes("hanging"):
            await asyncio.sleep(0.02)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        return survivors()

    assert asyncio.run(cancel()) == []


def test_the_real_codex_as_a_literal_command(model):
    git("init", "-q")
    model.reply(
        {"read": "input.json"},
        {"write": "output.json", "content": '{"output": "Hello, Ada!"}'},
        {"text": "Done."},
    )
    agent = ExecAgent(
        "CodexAssistant", "Helps", cmd=["codex", "exec", "--sandbox", "workspace-write"]
    )

    assert Chat(agent).say("Greet Ada") == "Hello, Ada!"
    assert "Greet Ada" in model.requests[1]["tool_results"][0]


def test_the_real_claude_with_a_typed_answer(model):
    review = {"approved": False, "remarks": ["Off by one."]}
    model.reply({"structured": review})
    chat = Chat(ExecAgent("R", "Reviews", backend="claude", output_schema=Review, output_key="r"))

    assert json.loads(chat.say("Review the loop")) == chat.session.state["r"] == review
    assert len(model.requests) == 1
