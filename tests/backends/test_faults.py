"""Streams that go wrong, played by fake CLIs in each real CLI's protocol."""

import json
import tracemalloc
from typing import NamedTuple

import pytest
from support import fake, notes, survivors

from adk_exec import (
    AuthError,
    CrashError,
    ExecRunner,
    InputError,
    InvalidOutputError,
    Invocation,
    LimitError,
    NoAnswerError,
)
from adk_exec.backends import base
from adk_exec.events import Notice, ToolResult, Unknown
from adk_exec.limits import DOCUMENT_BYTES, MB

SESSION = "0199c0de-0000-7000-8000-000000000001"
HELLO = {"output": "Hello, Ada!"}
ANSWER = json.dumps(HELLO)
REJECTED = "Invalid API key"


class Records(NamedTuple):
    start: list
    tool: list
    text: list
    end: list
    hiccup: list
    failure: list


def codex(text, output):
    shell = {"id": "1", "type": "command_execution", "command": "ls", "aggregated_output": output}
    return Records(
        start=[{"type": "thread.started", "thread_id": SESSION}],
        tool=[{"type": "item.completed", "item": shell}],
        text=[{"type": "item.completed", "item": {"type": "agent_message", "text": text}}],
        end=[{"type": "turn.completed"}],
        hiccup=[{"type": "error", "message": "Reconnecting... 1/5"}],
        failure=[{"type": "turn.failed", "error": {"message": REJECTED}}],
    )


def claude(text, output):
    def message(role, **block):
        return {"type": role, "message": {"content": [block]}}

    return Records(
        start=[{"type": "system", "subtype": "init", "session_id": SESSION}],
        tool=[
            message("assistant", type="tool_use", id="1", name="Bash"),
            message("user", type="tool_result", tool_use_id="1", content=output),
        ],
        text=[message("assistant", type="text", text=text)],
        end=[{"type": "result", "subtype": "success", "result": text}],
        hiccup=[{"type": "system", "subtype": "api_retry", "error_status": 500, "attempt": 1}],
        failure=[{"type": "result", "subtype": "success", "is_error": True, "result": REJECTED}],
    )


def gemini(text, output):
    return Records(
        start=[{"type": "init", "session_id": SESSION}],
        tool=[
            {"type": "tool_use", "tool_id": "1", "tool_name": "glob"},
            {"type": "tool_result", "tool_id": "1", "status": "success", "output": output},
        ],
        text=[{"type": "message", "role": "assistant", "content": text}],
        end=[{"type": "result", "status": "success"}],
        hiccup=[{"type": "error", "severity": "warning", "message": "Retrying"}],
        failure=[{"type": "result", "status": "error", "error": {"message": REJECTED}}],
    )


def opencode(text, output):
    def record(kind, **fields):
        return [{"type": kind, "sessionID": SESSION, **fields}]

    return Records(
        start=record("step_start"),
        tool=record("tool_use", part={"callID": "1", "tool": "glob", "state": {"output": output}})
        + record("step_finish", part={"reason": "tool-calls"})
        + record("step_start"),
        text=record("text", part={"text": text}),
        end=record("step_finish", part={"reason": "stop"}),
        hiccup=record("error", error={"name": "APIError"}) + record("step_start"),
        failure=record("error", error={"name": "APIError", "data": {"message": REJECTED}}),
    )


def pi(text, output):
    def said(reason, **fields):
        message = {"role": "assistant", "stopReason": reason, **fields}
        return [{"type": "message_end", "message": message}]

    start, end = [{"type": "agent_start"}], [{"type": "agent_end"}]
    call = {"toolCallId": "1", "toolName": "ls"}
    result = {"content": [{"type": "text", "text": output}]}
    return Records(
        start=[{"type": "session", "id": SESSION}, *start],
        tool=[
            {"type": "tool_execution_start", **call},
            {"type": "tool_execution_end", "result": result, **call},
        ],
        text=said("stop", content=[{"type": "text", "text": text}]),
        end=end,
        hiccup=[*said("error", errorMessage="500"), *end, {"type": "auto_retry_start"}, *start],
        failure=said("error", errorMessage=REJECTED) + end,
    )


PROTOCOLS = {protocol.__name__: protocol for protocol in (codex, claude, gemini, opencode, pi)}
every_cli = pytest.mark.parametrize("cli", PROTOCOLS)


def run(cli, *steps, text=ANSWER, output="", **options):
    """Run a fake CLI. A step is the name of one of its Records, or a line of Python."""
    records = PROTOCOLS[cli](text, output)._asdict()
    fake("\n".join(f"say(*{records[s]!r})" if s in records else s for s in steps), name=cli)
    return ExecRunner(backend=cli, **options).run(Invocation(input={"input": "Ada"}))


@pytest.fixture(autouse=True)
def nothing_is_left_running(isolated):
    yield
    assert survivors() == []


@every_cli
def test_a_cli_that_succeeds_and_never_exits_is_ended(cli, monkeypatch):
    monkeypatch.setattr(base, "LINGER_SECONDS", 0.05)

    result = run(cli, "start", "text", "end", "sleeper()", "hang()")

    assert (result.output, result.exit_code) == (HELLO, 0)


@every_cli
def test_a_cli_that_fails_and_never_exits_is_ended(cli, monkeypatch):
    monkeypatch.setattr(base, "LINGER_SECONDS", 0.05)

    with pytest.raises(AuthError, match=REJECTED):
        run(cli, "start", "failure", "hang()")


@every_cli
def test_a_100_kb_event_line_is_parsed(cli):
    events, long = [], "x" * 100_000
    answer = json.dumps({"output": long})

    result = run(
        cli, "start", "tool", "text", "end", text=answer, output=long, on_event=events.append
    )

    assert result.output == {"output": long}
    assert [event.output for event in events if isinstance(event, ToolResult)] == [long]


def flood(megabytes):
    return f"for _ in range({megabytes}): sys.stdout.write('x' * {MB})"


def test_an_endless_line_is_reported_and_is_not_kept():
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="64 MB"):
            run("codex", "start", "text", flood(300))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < 2 * DOCUMENT_BYTES


def test_an_oversize_line_before_the_answer_is_skipped_with_a_warning():
    events = []

    result = run("claude", "start", flood(65), "print()", "text", "end", on_event=events.append)

    [warning] = [event for event in events if isinstance(event, Notice)]
    assert (result.output, warning.level) == (HELLO, "warning")
    assert "64 MB" in warning.text


@every_cli
def test_a_banner_is_kept_as_a_diagnostic(cli):
    events = []

    result = run(cli, "print('Update available!')", "start", "text", "end", on_event=events.append)

    assert result.output == HELLO
    assert events[0] == Notice("Update available!")


@every_cli
@pytest.mark.malformed_records
def test_unknown_and_misshapen_events_break_nothing(cli):
    events, novel = [], {"type": "novelty", "size": 3}
    misshapen = [{"type": ["odd"]}, {"type": "item.completed", "item": {"type": []}}, {}, [], 7]
    noise = f"say({novel!r}, *{misshapen!r}); os.write(1, b'\\xff{{\\n\\n')"

    result = run(cli, noise, "start", "text", noise, "end", noise, on_event=events.append)

    assert result.output == HELLO
    assert events.count(Unknown(novel)) == 3


@every_cli
def test_an_error_under_exit_0_fails_in_the_cli_s_words(cli):
    with pytest.raises(AuthError, match=REJECTED) as caught:
        run(cli, "start", "tool", "text", "answer({'output': 'half done'})", "failure")

    assert (caught.value.exit_code, caught.value.session_id) == (0, SESSION)
    assert len(notes("calls")) == 1


@pytest.mark.parametrize("cli", ["codex", "gemini"])
def test_an_error_event_that_ends_the_stream_is_the_cause(cli):
    with pytest.raises(AuthError, match=REJECTED):
        run(cli, "start", f"say({{'type': 'error', 'message': {REJECTED!r}}})")


@every_cli
def test_an_error_in_plain_words_under_exit_0_is_shown(cli):
    with pytest.raises(NoAnswerError, match="The context is too long"):
        run(cli, "print('The context is too long')")


@every_cli
def test_no_answer_is_asked_for_again_and_then_named(cli):
    with pytest.raises(NoAnswerError) as caught:
        # Without a final message, even an empty one, pi's turn is incomplete.
        run(cli, "start", *["text"] * (cli == "pi"), "end", text="")

    first, *repairs = notes("calls")
    assert caught.value.kind == "no_answer"
    assert SESSION not in first["argv"]
    assert [SESSION in call["argv"] for call in repairs] == [True, True]


@pytest.mark.parametrize("cli", ["codex", "gemini", "opencode"])  # claude names its final message.
def test_words_before_a_tool_call_are_no_answer(cli):
    with pytest.raises(NoAnswerError):
        run(cli, "start", "text", "tool", "end", max_repairs=0)


@pytest.mark.parametrize("reason", ["toolUse", "length", "aborted", None])
def test_pi_s_turn_is_incomplete_unless_its_last_message_stops(reason):
    last = {"type": "message_end", "message": {"role": "assistant", "stopReason": reason}}

    with pytest.raises(CrashError, match=reason or "no final message") as caught:
        run("pi", "start", "text", f"say({last!r})" if reason else "tool", "end")

    assert caught.value.result.final_message == ""


@pytest.mark.parametrize(
    "going_on", [{"type": "auto_retry_start"}, {"type": "compaction_start", "reason": "overflow"}]
)
def test_pi_is_not_ended_while_it_waits_to_retry(going_on, monkeypatch):
    monkeypatch.setattr(base, "LINGER_SECONDS", 0.2)
    at_once = "".join(f"{json.dumps(record)}\n" for record in [*pi("", "").failure, going_on])
    failing = f"os.write(1, {at_once.encode()!r}); time.sleep(0.6)"

    result = run("pi", "start", failing, "start", "text", "end")

    assert result.output == HELLO


def test_pi_s_messages_alone_are_enough_where_it_prints_no_lifecycle():
    assert run("pi", "text").output == HELLO


@every_cli
def test_an_answer_before_exit_1_is_on_the_error(cli):
    with pytest.raises(CrashError, match="code 1") as caught:
        run(cli, "start", "hiccup", "text", "end", "sys.exit(1)")

    assert (caught.value.exit_code, caught.value.result.output) == (1, HELLO)


@every_cli
def test_a_stream_that_ends_early_gives_no_answer(cli, work):
    with pytest.raises(CrashError, match="before its turn was complete") as caught:
        run(cli, "start", "hiccup", "text", """sys.stdout.write('{"type": "res')""")

    assert (caught.value.session_id, caught.value.result.final_message) == (SESSION, "")
    assert caught.value.result.output is None
    assert not (work / "output.json").exists()


@every_cli
def test_a_200_kb_prompt_travels_on_stdin(cli):
    instructions = "word " * 40_000

    run(cli, "start", "text", "end", prompt=instructions)

    [call] = notes("calls")
    assert instructions in call["prompt"]
    assert len("".join(call["argv"])) < 10_000


def test_a_prompt_that_gemini_would_cut_short_is_refused():
    with pytest.raises(InputError, match="8 MB"):
        run("gemini", "start", "text", "end", prompt="x" * 8 * MB)

    assert notes("calls") == []


def test_progress_in_gemini_s_plain_text_is_not_part_of_the_answer():
    result = run(
        "gemini",
        "print('I will look.\\n[1] is a note.')",
        f"print({ANSWER!r})",
        extra_args=["-o=text"],
    )

    assert result.output == HELLO


def test_no_piece_of_gemini_s_broken_plain_answer_passes_for_it():
    broken = f'{{"results":\n{ANSWER}'

    with pytest.raises(InvalidOutputError):
        run("gemini", f"print({broken!r})", extra_args=["-o=text"], max_repairs=0)
