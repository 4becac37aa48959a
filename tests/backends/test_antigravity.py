"""The antigravity backend, on a fake that prints the documented records."""

import json
import os

import pytest
from support import fake, notes

from adk_exec import (
    AuthError,
    ConfigError,
    CrashError,
    ExecRunner,
    Invocation,
    PermissionDeniedError,
    QuotaError,
    RunError,
    RunTimeoutError,
    TruncatedError,
)
from adk_exec.usage import Tokens

INIT = {"event": "init", "conversation_id": "c1", "init": {"model": "gemini-3.1-pro"}}
USAGE = {"input_tokens": 10, "output_tokens": 4, "thinking_tokens": 3, "cache_read_tokens": 30}
USUAL = "--input-format stream-json --output-format stream-json --print-timeout 8760h"
GAVE_UP = "print('[agy] print timeout after 1s with turn in progress', file=sys.stderr)"


def step(index, kind, state="DONE", **more):
    fields = {"step_index": index, "step_type": kind, "state": state, **more}
    return {"event": "step_update", "step_update": fields}


def says(index, text):
    return step(index, "agent_response", text_delta=text, usage=USAGE)


def ends(status="SUCCESS", response="All of it\n", **more):
    totals = {"input_tokens": 1000}
    fields = {"status": status, "response": response, "usage": totals, **more}
    return {"event": "result", "result": fields}


def agy(*records, then="", **options):
    fake(f"say(*{records!r})\n{then}", name="agy")
    return ExecRunner(backend="antigravity", **options)


def test_a_turn_gives_events_usage_and_its_last_message():
    tool = {"name": "view_file", "parameters": {"Path": "a"}}
    events = []
    runner = agy(
        *(INIT, step(0, "user_input"), says(1, "Looking.")),
        step(2, "tool", "ACTIVE", tool_info=tool),
        step(2, "tool", tool_info={**tool, "output": "A"}),
        *(step(3, "novel"), says(4, "It says A.\n"), ends()),
    )

    result = runner.run("two\nlines", on_event=events.append)

    [line] = notes("calls")[0]["prompt"].splitlines()
    assert json.loads(line) == {"event": "user", "message": {"content": "two\nlines"}}
    assert (result.final_message, result.session_id) == ("It says A.", "c1")
    [charge] = result.usage.charges
    assert (charge.tokens, charge.model) == (Tokens(20, 60, 0, 8, 6), "gemini-3.1-pro")
    assert [event.kind for event in events if event.kind != "usage"] == [
        *("started", "text", "tool_call", "tool_result", "unknown", "text", "result")
    ]


@pytest.mark.parametrize(
    ("options", "before", "after"),
    [
        ({}, "--mode accept-edits", ""),
        ({"resume": "c1"}, "--mode accept-edits", " --conversation c1"),
        ({"allow": "yolo", "model": "m"}, "--dangerously-skip-permissions", " --model m"),
        ({"reasoning_effort": "low"}, "--mode accept-edits", " --effort low"),
    ],
)
def test_options_become_flags(options, before, after, work):
    result = agy(INIT, ends(), **options).run("Go")

    assert " ".join(notes("calls")[0]["argv"]) == f"{USUAL} {before} --add-dir {work}{after}"
    assert result.final_message == "All of it"
    assert result.usage.tokens.input == (0 if "resume" in options else 1000)


@pytest.mark.parametrize("variable", ["ANTIGRAVITY_CLI_BIN", "AGY_CLI_BIN"])
def test_a_typed_answer_is_repaired_in_its_session_by_the_named_program(variable):
    good, bad = says(3, '{"output": "Hi"}'), says(1, "Hi")
    body = f"say({INIT}, {good} if '--conversation' in sys.argv else {bad}, {ends()})"
    os.environ[variable] = fake(body, name="elsewhere")

    result = ExecRunner(backend="antigravity").run(Invocation(input={"input": "Ada"}))

    assert (result.output, result.usage.tokens.input) == ({"output": "Hi"}, 20)
    assert notes("calls")[1]["argv"][-2:] == ["--conversation", "c1"]


@pytest.mark.parametrize(
    ("records", "then", "error", "words"),
    [
        ([], "sys.exit('Error: not signed in')", AuthError, "not signed in"),
        ([INIT, ends("ERROR", error="Quota reached")], "", QuotaError, "Quota reached"),
        ([INIT, says(1, "Hi"), ends("CANCELED")], "", CrashError, "CANCELED"),
        ([INIT, says(1, "Hi")], "", CrashError, "before its turn was complete"),
        ([INIT, says(1, "Hi"), ends()], GAVE_UP, RunTimeoutError, "print timeout"),
        (
            [INIT, ends(response="", denied_actions=[{"action": "command"}])],
            *("", PermissionDeniedError, "denied command"),
        ),
    ],
)
def test_a_failure_is_named(records, then, error, words):
    with pytest.raises(error, match=words):
        agy(*records, then=then).run("Go")


def test_a_format_that_cannot_read_stdin_is_refused():
    with pytest.raises(ConfigError, match="--output-format stream-json"):
        agy(extra_args=["--output-format=text"]).run("Go")


def test_the_answer_is_its_last_step_of_text_and_only_if_that_did_not_fail():
    broken = step(1, "agent_response", "ERROR", text_delta="It is 1")
    again = [step(2, "agent_response", "ACTIVE", text_delta="It is "), says(2, "12.")]

    assert agy(INIT, broken, *again, ends()).run("Go").final_message == "It is 12."
    with pytest.raises(TruncatedError):
        agy(INIT, broken, ends()).run("Go")


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("RESOURCE_EXHAUSTED (code 429): Individual quota reached.", "quota"),
        ("RESOURCE_EXHAUSTED (code 429): No capacity available for model", "capacity"),
        ("INTERNAL (code 500): Internal error encountered.", "capacity"),
        ("PERMISSION_DENIED (code 403): The caller does not have permission", "auth"),
    ],
)
def test_an_error_has_the_kind_of_its_words_or_its_status(words, kind):
    with pytest.raises(RunError) as caught:
        agy(INIT, ends("ERROR", error=words), capacity_delays=[]).run("Go")

    assert caught.value.kind == kind


@pytest.mark.parametrize("options", [{"allow": "read-only"}, {"role": "reviewer"}])
def test_read_only_is_refused_as_nothing_would_enforce_it(options):
    with pytest.raises(ConfigError, match="cannot be read-only"):
        agy(INIT, ends(), **options).run("Go")
    with pytest.raises(ConfigError, match="cannot be read-only"):
        ExecRunner(backend="cursor", fallback="antigravity", **options).run("Go")

    assert notes("calls") == []


@pytest.mark.parametrize(
    ("records", "then"),
    [
        ([INIT], "hang()"),
        ([ends(conversation_id="c1")], ""),
        ([ends()], """print('warning: conversation "gone" not found', file=sys.stderr)"""),
    ],
)
def test_a_conversation_that_starts_afresh_is_an_error(records, then):
    with pytest.raises(CrashError, match="no conversation gone") as caught:
        agy(*records, then=then).run("Go on", resume="gone")

    assert caught.value.session_lost
    assert len(notes("calls")) == 1
