"""The cursor backend, on a fake that prints the documented records."""

import os

import pytest
from support import fake, notes

from adk_exec import AuthError, CrashError, ExecRunner, Invocation, QuotaError, RunError
from adk_exec.results import Denial
from adk_exec.usage import Tokens

INIT = {"type": "system", "subtype": "init", "session_id": "c1", "model": "Auto"}
USAGE = {"inputTokens": 10, "outputTokens": 4, "cacheReadTokens": 30, "cacheWriteTokens": 2}
DONE = {"type": "result", "subtype": "success", "result": "All of it", "usage": USAGE}
USUAL = "--print --output-format stream-json --trust"


def says(text, **more):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}, **more}


def shell(step, **tool):
    described = {"toolCallId": "t", "shellToolCall": tool}
    return {"type": "tool_call", "subtype": step, "call_id": "t", "tool_call": described}


def cursor(*records, then="", **options):
    fake(f"say(*{records!r})\n{then}", name="agent")
    return ExecRunner(backend="cursor", **options)


def test_a_turn_gives_events_usage_denials_and_its_last_message():
    os.environ["CURSOR_API_KEY"] = "made-up"
    events = []
    runner = cursor(
        *(INIT, {"type": "user"}, {"type": "thinking", "text": "hm"}, says("Trying.")),
        shell("started", args={"command": "make"}),
        shell("completed", result={"rejected": {"command": "make"}}),
        *({"type": "novel"}, says("No luck."), DONE),
    )

    result = runner.run("-a prompt", on_event=events.append)

    [call] = notes("calls")
    assert (call["prompt"], call["env"]["CURSOR_API_KEY"]) == ("-a prompt", "made-up")
    assert " ".join(call["argv"]) == f"{USUAL} --sandbox enabled"
    assert (result.final_message, result.session_id) == ("No luck.", "c1")
    assert (result.usage.tokens, result.denials) == (
        Tokens(10, 30, 2, 4),
        (Denial("shell", "make"),),
    )
    assert [event.kind for event in events if event.kind != "notice"] == [
        *("started", "reasoning", "text", "tool_call", "tool_result"),
        *("unknown", "text", "usage", "result"),
    ]


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"allow": "read-only"}, "--sandbox enabled --mode ask"),
        ({"allow": "yolo", "resume": "c0"}, "--force --resume c0"),
        ({"extra_args": ["--sandbox=disabled"]}, "--sandbox=disabled"),
        ({"extra_args": ["--yolo"], "model": "gpt-5.5"}, "--model gpt-5.5 --yolo"),
    ],
)
def test_options_become_flags(options, flags):
    cursor(INIT, DONE, **options).run("Go")
    assert " ".join(notes("calls")[0]["argv"]) == f"{USUAL} {flags}"


@pytest.mark.parametrize(
    ("name", "effort", "variant", "warnings"),
    [
        ("gpt-5.5", "high", "gpt-5.5-high", 0),
        ("gpt-5.5", "xhigh", "gpt-5.5-extra-high", 0),
        ("gpt-5.4-mini", "xhigh", "gpt-5.4-mini-xhigh", 0),
        ("gpt-5.3-codex", "medium", "gpt-5.3-codex", 0),
        ("gpt-5.5-extra-high", "xhigh", "gpt-5.5-extra-high", 0),
        ("opus[effort=low,context=1m]", "high", "opus[context=1m,effort=high]", 0),
        ("gpt-5.5", "low", "gpt-5.5", 1),
        ("gpt-5.5-low-fast", "high", "gpt-5.5-low-fast", 1),
        ("composer-2", "high", "composer-2", 1),
    ],
)
def test_effort_goes_into_the_models_name_or_is_a_warning(name, effort, variant, warnings):
    events = []

    result = cursor(INIT, DONE, model=name, reasoning_effort=effort).run(
        "Go", on_event=events.append
    )

    assert notes("calls")[0]["argv"][-1] == result.usage.charges[0].model == variant
    assert sum("as it is named" in getattr(event, "text", "") for event in events) == warnings


def test_effort_without_a_model_is_a_warning():
    events = []
    cursor(INIT, DONE, reasoning_effort="high").run("Go", on_event=events.append)
    assert ["--model" in e.text for e in events if getattr(e, "level", "") == "warning"] == [True]
    assert "--model" not in notes("calls")[0]["argv"]


def test_partial_output_is_not_doubled():
    pieces = [says("He", timestamp_ms=1), says("llo", timestamp_ms=2), says("Hello")]
    runner = cursor(INIT, *pieces, DONE, extra_args=["--stream-partial-output"])
    assert runner.run("Go").final_message == "Hello"


def test_a_typed_answer_is_repaired_in_its_session_by_the_named_program():
    good, bad = says('{"output": "Hi"}'), says("Hi")
    body = f"say({INIT}, {good} if '--resume' in sys.argv else {bad}, {DONE})"
    os.environ["CURSOR_CLI_BIN"] = fake(body, name="cursor-agent")

    result = ExecRunner(backend="cursor").run(Invocation(input={"input": "Ada"}))

    assert (result.output, result.usage.tokens.output) == ({"output": "Hi"}, 8)
    assert notes("calls")[1]["argv"][-2:] == ["--resume", "c1"]


@pytest.mark.parametrize(
    ("records", "then", "error", "words"),
    [
        ([], "sys.exit('Error: Authentication required.')", AuthError, "Authentication"),
        ([INIT, says("Hi")], "sys.exit('You hit your usage limit')", QuotaError, "usage limit"),
        ([], "sys.exit('Cannot use this model')", CrashError, "Cannot use this model"),
        ([INIT, {**DONE, "is_error": True, "result": "Broke"}], "", CrashError, "Broke"),
        ([INIT, says("Hi")], "", CrashError, "before its turn was complete"),
    ],
)
def test_a_failure_is_named(records, then, error, words):
    with pytest.raises(error, match=words):
        cursor(*records, then=then).run("Go")


def test_the_text_before_a_retry_is_no_part_of_the_answer():
    retry = {"type": "retry", "subtype": "starting", "is_resume": True}

    result = cursor(INIT, says("It is 1"), retry, says("It is 12."), DONE).run("Go")

    assert result.final_message == "It is 12."


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("Error: You've hit your usage limit" + "\n  spendLimits: [50]" * 5, "quota"),
        ("ConnectError: [resource_exhausted] Error", "quota"),
        ("Error: We're experiencing high demand for the selected model", "capacity"),
        ("Error: Your conversation is too long", "context_limit"),
    ],
)
def test_an_error_on_stderr_has_its_kind(words, kind):
    with pytest.raises(RunError) as caught:
        cursor(INIT, then=f"sys.exit({words!r})", capacity_delays=[]).run("Go")

    assert caught.value.kind == kind


def test_a_sandbox_that_cannot_start_is_an_error_whose_advice_works():
    refusal = "Error: Sandbox mode is enabled but not available on this system."
    fake(f"sys.exit({refusal!r}) if 'enabled' in sys.argv else say({INIT}, {DONE})", name="agent")
    runner = ExecRunner(backend="cursor")

    with pytest.raises(CrashError, match=r"sandbox cannot start.*--extra-args=--sandbox=disabled"):
        runner.run("Go")
    assert runner.run("Go", extra_args=["--sandbox=disabled"]).final_message == "All of it"
