"""Capacity retries, fallback and budgets. tests/backends has each CLI's billing."""

import asyncio
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import ADK_EXEC, cli, fake_codex, flag_value, notes, survivors

from adk_exec import (
    AuthError,
    BudgetError,
    CapacityError,
    ConfigError,
    CrashError,
    ExecRunner,
    Invocation,
    ProgramNotFoundError,
    QuotaError,
    RunTimeoutError,
    events,
)
from adk_exec.testing import FakeBackend

FULL = "Selected model is at capacity. Please try a different model."
CALL = events.ToolCall("1", "shell", {"command": "touch @a"})


def test_a_capacity_retry_continues_the_session_with_the_same_settings():
    fake_codex(f"begin(); tool(); finish() if 'resume' in sys.argv else fail({FULL!r})")

    result = ExecRunner(backend="codex", model="m", capacity_delays=[0]).run("Paint the fence")

    _, retry = notes("calls")
    assert (flag_value(retry["argv"], "resume"), flag_value(retry["argv"], "--model")) == (
        result.session_id,
        "m",
    )
    assert "fence" not in retry["prompt"]
    billed = result.usage.to_json()["billing"]["attempts"]
    assert [attempt.get("retryReason") for attempt in billed] == [None, "model-capacity"]


@pytest.mark.parametrize(("body", "executions"), [("", 3), ("tool();", 1)])
def test_with_no_session_only_an_untouched_task_is_sent_again(body, executions):
    fake_codex(f"{body} fail({FULL!r})".strip())

    with pytest.raises(CapacityError) as caught:
        ExecRunner(backend="codex", capacity_delays=[0, 0]).run("Go")

    assert [call["prompt"] for call in notes("calls")] == ["Go"] * executions
    assert caught.value.exit_code == 1


def test_what_the_model_or_a_tool_says_triggers_nothing():
    fake_codex(
        f"begin(); tool({FULL!r}); say({{'type': 'error', 'message': {FULL!r}}}); finish({FULL!r})"
    )

    result = ExecRunner(backend="codex", fallback=["claude"]).run("Go")

    assert (result.final_message, len(result.attempts)) == (FULL, 1)


def test_the_wait_is_announced_and_a_signal_ends_it():
    fake_codex(f"begin(); fail({FULL!r})")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    with subprocess.Popen([ADK_EXEC, "codex", "-p", "Go", "--json"], **pipes) as command:
        wait = next(r for r in map(json.loads, command.stdout) if r["type"] == "capacity_retry")
        assert "at capacity; retry 1" in command.stderr.readline()
        command.send_signal(signal.SIGINT)

    assert (wait["retry"], wait["reason"], command.returncode) == (1, "model-capacity", 130)
    assert 24_000 <= wait["delayMs"] <= 36_000


def test_the_wait_counts_against_the_timeout():
    with (
        FakeBackend(CapacityError("overloaded")),
        pytest.raises(RunTimeoutError, match="overloaded"),
    ):
        ExecRunner(backend="fake", timeout=1).run("Go")


@pytest.mark.parametrize("variable", ["ADK_EXEC_CAPACITY_RETRIES", "HEADLESS_CAPACITY_RETRIES"])
def test_the_number_of_retries_is_checked_before_launch(variable):
    fake_codex(f"begin(); fail({FULL!r})")
    os.environ[variable] = "4"
    assert f"{variable} must be 0, 1, 2 or 3" in cli("codex", "-p", "Go").stderr
    os.environ[variable] = "0"

    assert cli("codex", "-p", "Go").returncode == 1
    assert len(notes("calls")) == 1


def test_a_stand_in_is_told_what_was_done_and_gets_no_more_permission():
    (Path.home() / ".adk-exec").mkdir()
    (Path.home() / ".adk-exec/config.toml").write_text(
        "[agents.gemini]\nallow='yolo'\nmodel='its-own'"
    )
    runner = ExecRunner(backend="claude", model="opus", role="reviewer", fallback="codex,gemini")

    with (
        FakeBackend(CALL, QuotaError("no credit"), name="claude"),
        FakeBackend({"output": "Done"}, name="gemini") as stand_in,
    ):
        result = runner.run(Invocation(input={"input": "Paint the fence"}))

    [turn] = stand_in.turns
    assert (result.backend, result.output) == ("gemini", {"output": "Done"})
    assert [a.failure for a in result.attempts] == ["quota", "not_found", None]
    assert (turn.allow, turn.options.model, turn.session_id) == ("read-only", "its-own", None)
    assert "Paint the fence" in turn.prompt
    assert "touch \\u0040a" in turn.prompt


def test_when_all_fail_each_cause_is_named():
    with (
        FakeBackend(AuthError("bad key")),
        pytest.raises(ProgramNotFoundError, match="npm install") as caught,
    ):
        ExecRunner(backend="fake", fallback=["codex"]).run("Go")

    assert "Earlier, fake failed: bad key" in str(caught.value)


def test_a_crash_is_not_handed_on():
    with FakeBackend(CrashError("bug")), pytest.raises(CrashError) as caught:
        ExecRunner(backend="fake", fallback=["codex"]).run("Go")

    assert len(caught.value.result.attempts) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fallback": ["cladue"]}, "did you mean 'claude'"),
        ({"fallback": ["claude"], "extra_args": ["-s", "read-only"]}, "say that through allow"),
        ({"max_cost": 1, "model": "home-made"}, "no price is known for home-made"),
        ({"max_cost": "lots"}, "max_cost must be a number"),
    ],
)
def test_what_cannot_be_kept_is_refused_before_launch(options, cause):
    fake_codex()

    with pytest.raises(ConfigError, match=cause):
        ExecRunner(backend="codex", **options).run("Go")
    assert not notes("calls")


def test_the_real_claude_takes_over_from_the_real_codex(model, work):
    quota = {"status": 429, "message": "No credit", "error": {"type": "insufficient_quota"}}
    model.reply({"shell": "touch half.txt"}, quota, {"text": "Finished it."})

    done = cli("codex", "-p", "Paint the fence", "--fallback", "claude", "--usage")

    message, usage = done.stdout.splitlines()
    assert (message, json.loads(usage)["usage"]["agent"]) == ("Finished it.", "claude")
    assert "claude takes over" in done.stderr
    assert "touch half.txt" in model.requests[-1]["user_text"]
    assert (work / "half.txt").exists()


def test_a_limit_on_tool_calls_stops_the_agent_at_once():
    fake_codex("begin(); sleeper(); tool(); tool(); tool(); hang()")

    done = cli("codex", "-p", "Go", "--max-tool-calls", "2")

    assert done.returncode == 1
    assert "it made 3 tool calls" in done.stderr
    assert not survivors()


@pytest.mark.parametrize(
    ("limit", "attempts"),
    [({"max_tokens": 200}, 2), ({"max_tokens": 120}, 1), ({"max_cost": 0.0006}, 2)],
)
def test_a_budget_spans_all_attempts(limit, attempts):
    options = {"model": "gpt-5.4", "output_schema": int, "max_repairs": 9, **limit}

    with FakeBackend("not a number"), pytest.raises(BudgetError) as caught:
        ExecRunner(backend="fake", **options).run("Count")

    assert len(caught.value.result.attempts) == attempts


def test_a_cost_limit_fails_on_a_model_that_turns_out_to_be_unpriced():
    with FakeBackend("Hi"), pytest.raises(BudgetError, match="no price is known"):
        ExecRunner(backend="fake", max_cost=5).run("Go")


def test_cancelling_a_wait_leaves_no_task():
    async def cancel():
        waiting = asyncio.Event()
        runner = ExecRunner(
            backend="fake", on_event=lambda e: e.kind == "capacity_retry" and waiting.set()
        )
        running = asyncio.create_task(runner.arun("Go"))
        await waiting.wait()
        running.cancel()
        await asyncio.wait([running])
        return running.cancelled(), len(asyncio.all_tasks())

    with FakeBackend(CapacityError("overloaded")):
        assert asyncio.run(cancel()) == (True, 1)
