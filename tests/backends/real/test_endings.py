"""Success means that the model finished its turn, and that the answer is all of its last message.

Each case is one way in which a turn is cut, continued, retried, compacted or blocked.
"""

import contextlib
from pathlib import Path

import pytest
from support import thorough_on_slow_clis

from adk_exec import (
    ContextLimitError,
    Invocation,
    NoAnswerError,
    RefusalError,
    TruncatedError,
)

# The quick set has each case once on codex, claude and pi, cold and in text mode.
pytestmark = [thorough_on_slow_clis, pytest.mark.thorough(run=["warm"])]


@pytest.fixture(params=["text", pytest.param("prose", marks=pytest.mark.thorough)])
def ask(run, request):
    """Gives the answer as text. As prose, any text fits the schema, as it does for ExecAgent."""
    if request.param == "text":
        return lambda prompt: run(prompt).final_message
    return lambda prompt: run(
        Invocation(input={"input": prompt}), answer_by="prose", max_repairs=0
    ).output["output"]


def test_a_reply_cut_at_the_token_limit_is_whole_or_an_error(cli, ask, model):
    model.reply({"text": "Steps 1 to 5, and", "ending": "token_limit"}, {"text": " then 6 to 9."})

    try:
        said = ask("List all nine steps.")
    except TruncatedError:
        return

    # Asked again from the start, the second reply is a whole message of its own.
    was_asked_afresh = "Steps 1 to 5" not in model.requests[-1]["raw"]
    whole = "then 6 to 9." if was_asked_afresh else "Steps 1 to 5, and then 6 to 9."
    assert (len(model.requests), said.split()) == (2, whole.split())


def test_the_text_of_a_broken_stream_is_no_part_of_the_answer(release, ask, model):
    if release == "older-pi":
        pytest.skip("it gives no sign when the first reply of a turn breaks off")
    model.reply({"text": "The total is 1", "ending": "broken_stream"}, {"text": "The total is 12."})

    with contextlib.suppress(TruncatedError):
        assert ask("What is the total?") == "The total is 12."


@pytest.mark.thorough
@pytest.mark.parametrize("ending", ["token_limit", "broken_stream"])
def test_a_typed_answer_that_is_cut_is_no_answer_though_it_fits(release, run, model, ending):
    if (release, ending) == ("older-pi", "broken_stream"):
        pytest.skip("it gives no sign when the first reply of a turn breaks off")
    model.reply({"text": "4", "ending": ending}, {"structured": 42})
    schema = {"type": "integer", "not": {"const": 442}}  # The two replies, joined.

    with contextlib.suppress(TruncatedError):
        assert run("What is the total?", output_schema=schema).output == 42


def test_a_filtered_reply_is_no_answer(ask, model, short_retries):
    model.reply({"text": "First you take", "ending": "content_filter"})

    with pytest.raises(RefusalError):
        ask("How is it done?")


def test_the_answer_is_all_of_the_last_message_and_nothing_else(ask, model):
    Path("a.txt").write_text("hi\n")
    model.reply({"text": "Let me look.", "read": "a.txt"}, {"text": ["It says hi.\n", "No more."]})

    assert ask("What is in a.txt?").split() == ["It", "says", "hi.", "No", "more."]


@pytest.mark.thorough
def test_progress_is_not_the_answer_when_the_last_message_is_empty(cli, run, model, short_retries):
    Path("a.txt").write_text("hi\n")
    model.reply({"text": "Let me look.", "read": "a.txt"}, {"text": ""})

    if cli == "pi":  # An empty message is a success there.
        assert run("What is in a.txt?").final_message == ""
        return
    with pytest.raises((NoAnswerError, TruncatedError)):
        run("What is in a.txt?")


def test_a_compaction_summary_is_not_the_answer(run, model):
    Path("a.txt").write_text("hi\n")
    replies = iter([{"read": "a.txt"}, {"context_full": True}, {"text": "SUMMARY so far"}])

    def script(request):
        if reply := next(replies, None):
            return reply
        # A CLI may ask for its summary in several parts, and only then goes on with it.
        return {"text": "It says hi." if "SUMMARY" in request["raw"] else "SUMMARY of more"}

    model.script = script

    with contextlib.suppress(ContextLimitError):
        assert run("What is in a.txt?").final_message == "It says hi."


def test_a_conversation_goes_on_after_a_message_that_is_too_long(run, model):
    run("Hello.", session="talk")
    most = len(model.requests[-1]["raw"]) + 15_000
    model.script = lambda ask: {"context_full": True} if len(ask["raw"]) > most else {"text": "OK"}

    with pytest.raises(ContextLimitError):
        run("Read this log: " + "disk is slow; " * 2000, session="talk")

    assert run("Never mind. Say OK.", session="talk").final_message == "OK"


@pytest.mark.parametrize("release", ["codex", "claude"])
def test_a_refused_native_schema_costs_one_more_attempt(run, model):
    refusal = {"status": 400, "message": "Invalid schema: tools.0.input_schema is not supported"}
    model.script = lambda request: (
        refusal if request["schema"] else {"structured": {"output": "Hi"}}
    )

    result = run(Invocation(input={"input": "Ada"}))

    assert result.output == {"output": "Hi"}
    assert [attempt.reason for attempt in result.attempts] == ["start", "schema"]
