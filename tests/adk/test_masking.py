"""Secrets stay out of progress, tool calls and errors, and answers stay as they are."""

import json
import os
import shlex
from urllib.parse import quote

import pytest
from adk_support import Chat
from google.adk.agents import RunConfig
from google.adk.agents.run_config import StreamingMode

from adk_exec import CrashError, ExecAgent
from adk_exec._secrets import MaskedStream, Masker
from adk_exec.events import Reasoning, Text, ToolCall, ToolResult
from adk_exec.testing import FakeBackend

SECRET = "pä'ss\"wo\\rd$/1"
SSE = RunConfig(streaming_mode=StreamingMode.SSE)


def twice(text):
    return json.dumps(json.dumps(text))


@pytest.mark.parametrize(
    "spelt", [str, repr, json.dumps, twice, shlex.quote, lambda s: quote(s, "")]
)
def test_a_secret_is_masked_however_it_is_quoted(spelt):
    assert Masker([SECRET], {}).masked(spelt(SECRET)).strip("\\\"'") == "***"


@pytest.mark.parametrize("size", range(1, 12))
def test_pieces_are_masked_as_their_whole_is(size):
    masker = Masker(["sk-12345", "sk-12345-longer", "longer-still", "short"], {})
    text = "sk-12345, sk-12345-longer-still, sk-12345sk-12345, short, sk-12"
    stream = MaskedStream(masker)

    shown = "".join(stream.feed(text[at : at + size]) for at in range(0, len(text), size))

    assert shown + stream.flush() == masker.masked(text) == "***, ***, ******, short, sk-12"


def test_activity_is_masked_and_the_answer_is_not():
    os.environ["SOME_API_KEY"] = "inherited-key"
    script = [
        *(Reasoning(piece) for piece in ("Use inher", "ited-key.")),
        *(Text(piece) for piece in (f"It is {SECRET[:5]}", f"{SECRET[5:]}, p")),
        ToolCall("1", "shell", {SECRET: [f"echo {shlex.quote(SECRET)}"]}),
        ToolResult("1", json.dumps({"key": SECRET})),
        "production is up",
    ]
    with FakeBackend(*script):
        env = {"A": SECRET, "STAGE": "production"}
        chat = Chat(ExecAgent("A", "Helps", backend="fake", env=env, output_key="out"))
        answer = chat.say("Go", run_config=SSE)

    partials = "".join(event.content.parts[0].text for event in chat.events if event.partial)
    assert partials == "Use ***.It is ***, p*** is up"
    call, response = [event.content.parts[-1] for event in chat.events if not event.partial][:2]
    assert call.function_call.args == {"***": ["echo '***'"]}
    assert response.function_response.response == {"output": '{"key": "***"}'}
    assert answer == chat.session.state["out"] == "production is up"


def test_an_error_is_masked():
    with FakeBackend(CrashError(f"refused {SECRET!r}")):
        chat = Chat(ExecAgent("A", "Helps", backend="fake", env={"A": SECRET}))
        with pytest.raises(CrashError, match=r"refused '\*\*\*'"):
            chat.say("Go")
