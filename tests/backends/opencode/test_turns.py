"""Compactions, repeated requests and the caller's surroundings."""

import json
import os
import socket
from pathlib import Path

import pytest
from support import fake, notes

from adk_exec import ContextLimitError, CrashError, ExecRunner, TruncatedError
from adk_exec.backends import base
from adk_exec.events import Text
from adk_exec.testing.wires import chat

pytestmark = pytest.mark.thorough(run=["warm", "acp"])
# Warm and ACP turns are read by the same code.
cold_and_warm = pytest.mark.parametrize("run", ["cold", "warm"], indirect=True)

READ, SUMMARY = {"read": "a.txt"}, {"text": "SUMMARY so far"}
ANSWER = {"text": "It says hi."}
FILLS_THE_CONTEXT = {"input_tokens": 999_999}
SLOW = {"delay": 1.5}


@pytest.fixture(autouse=True)
def impatient(isolated, monkeypatch):
    """A slow reply shows whether the step before it was taken for the end."""
    monkeypatch.setattr(base, "LINGER_SECONDS", 0.5)
    Path("a.txt").write_text("hi\n")


def test_the_answer_after_an_overflow_is_a_success(run, model):
    model.reply(READ, {"context_full": True}, SUMMARY | SLOW, ANSWER | SLOW)
    events = []

    result = run("What is in a.txt?", on_event=events.append)

    assert (result.final_message, result.exit_code) == ("It says hi.", 0)
    assert [event.text for event in events if isinstance(event, Text)] == ["It says hi."]


@cold_and_warm
@pytest.mark.thorough
@pytest.mark.parametrize(
    "replies",
    [
        [READ | FILLS_THE_CONTEXT, SUMMARY, ANSWER | SLOW],
        [ANSWER | FILLS_THE_CONTEXT, SUMMARY | SLOW, {"text": "Nothing is left to do."}],
        [ANSWER | FILLS_THE_CONTEXT, {"status": 400, "message": "No summary today"}],
        [{"text": "I will look."} | FILLS_THE_CONTEXT, SUMMARY | SLOW, READ, ANSWER],
    ],
    ids=["before", "after", "fails after", "work follows"],
)
def test_a_compaction_does_not_change_the_answer(replies, run, model):
    model.reply(*replies)

    assert run("What is in a.txt?").final_message == "It says hi."
    assert len(model.requests) == len(replies)


@cold_and_warm
@pytest.mark.thorough
@pytest.mark.parametrize(
    "replies",
    [
        [{"text": "It says", "ending": "broken_stream"}, {"text": " hi."}],
        [{"text": "It says", "ending": "broken_stream"}],
        [{"text": "It says", "ending": "token_limit"} | FILLS_THE_CONTEXT, SUMMARY, {"text": "hi"}],
    ],
    ids=["continued", "always broken", "continued after a summary"],
)
def test_the_rest_of_a_reply_is_not_the_answer(replies, run, model):
    model.reply(*replies)

    with pytest.raises(TruncatedError):
        run("What is in a.txt?")


@cold_and_warm
@pytest.mark.thorough
def test_endless_compacting_is_stopped(run, model):
    replies = iter([READ])
    model.script = lambda ask: next(replies, {"context_full": True} if ask["tools"] else SUMMARY)

    with pytest.raises(ContextLimitError, match="even after compacting"):
        run("What is in a.txt?")


@cold_and_warm
@pytest.mark.thorough
def test_a_reply_to_the_summary_of_a_prompt_that_never_fitted_is_not_the_answer(run, model):
    first = run("Hello.")
    most = len(model.requests[-1]["raw"]) + 15_000
    model.script = lambda ask: {"context_full": True} if len(ask["raw"]) > most else {"text": "OK"}

    with pytest.raises(ContextLimitError, match="the prompt does not fit"):
        run("Read this log: " + "disk is slow; " * 2000)
    result = run("Never mind. Say OK.")

    assert (result.final_message, result.session_id) == ("OK", first.session_id)


@cold_and_warm
@pytest.mark.thorough
def test_the_text_of_a_retried_request_is_dropped(run, model, monkeypatch):
    monkeypatch.setitem(chat._FINISH_REASONS, "token_limit", "network_error")
    model.reply({"text": "It is", "ending": "token_limit"}, ANSWER)

    assert run("What is in a.txt?").final_message == "It says hi."


@cold_and_warm
@pytest.mark.thorough
def test_a_tool_call_that_the_provider_calls_a_stop_is_not_the_end(run, model, monkeypatch):
    monkeypatch.setitem(chat._FINISH_REASONS, "token_limit", "stop")
    model.reply(READ | {"text": "Let me look.", "ending": "token_limit"}, ANSWER | SLOW)

    assert run("What is in a.txt?").final_message == "It says hi."


@pytest.mark.parametrize("run", ["warm", "acp"], indirect=True)
def test_it_reaches_its_own_server_past_a_proxy(run):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        os.environ.update(http_proxy=proxy, HTTP_PROXY=proxy, no_proxy="example.test")

        assert run("Say OK.").final_message == "OK"


@pytest.mark.parametrize(
    ("theirs", "lower", "upper"),
    [
        ({}, "127.0.0.1", "127.0.0.1"),
        ({"NO_PROXY": "a.test"}, "a.test,127.0.0.1", "a.test,127.0.0.1"),
        ({"no_proxy": "*", "NO_PROXY": "b.test"}, "*", "b.test,127.0.0.1"),
    ],
)
def test_the_user_s_own_exceptions_to_a_proxy_are_kept(theirs, lower, upper):
    fake("sys.exit(1)", name="opencode", reads=False)
    os.environ.update(theirs, HTTP_PROXY="http://proxy.test")

    with pytest.raises(CrashError):
        ExecRunner(backend="acp", acp_command="opencode acp").run("Hello.")

    env = notes("calls")[0]["env"]
    assert env["no_proxy"].startswith(lower)
    assert env["NO_PROXY"].startswith(upper)


@pytest.mark.thorough
@pytest.mark.parametrize("allow", ["edit", "yolo"])
def test_no_tool_needs_a_person_even_in_a_session_that_began_elsewhere(allow, model):
    os.environ.update(OPENCODE_ENABLE_QUESTION_TOOL="1", OPENCODE_EXPERIMENTAL_PLAN_MODE="1")
    config = Path.home() / ".config/opencode/opencode.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"permission": {"*": "allow"}}))
    runner = ExecRunner(backend="opencode", allow=allow, timeout=120)

    with runner.session() as session:
        begun = session.run("Build it.")
    runner.run("Go on.", resume=begun.session_id)

    warm, cold = (set(request["tools"]) for request in model.requests)
    assert "read" in warm & cold
    assert not {"question", "plan_enter", "plan_exit"} & (warm | cold)
