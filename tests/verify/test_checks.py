"""The caller's checks decide, and a failure goes back to the agent."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ADK_EXEC, cli, eventually, fake, fake_codex, notes, survivors

from adk_exec import (
    BudgetError,
    ConfigError,
    CrashError,
    ExecRunner,
    Invocation,
    RunTimeoutError,
    VerificationError,
)
from adk_exec.events import CheckFinished, CheckStarted

IS_DONE = "test -e done"
FIXES_WHEN_TOLD = """
    begin()
    if "Failed checks" in prompt:
        Path("done").touch()
    finish('{"n": %d}' % len(Path(NOTES, "calls.jsonl").read_text().splitlines()))
"""
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def codex(body=FIXES_WHEN_TOLD, **options):
    fake_codex(body)
    return ExecRunner(backend="codex", **options)


def prompts():
    return [call["prompt"] for call in notes("calls")]


@pytest.mark.parametrize("schema", [None, NUMBER])
def test_a_failure_goes_back_into_the_conversation_and_all_checks_run_again(schema):
    events = []
    counts = "sh -c 'echo ran >> count'"
    fails = "sh -c 'echo it is @missing; echo on stderr >&2; test -e done'"
    runner = codex(verify=[counts, fails], output_schema=schema, on_event=events.append)
    result = runner.run("Fix the parser")
    assert [(check.name, check.passed) for check in result.checks] == [
        (counts, True),
        (fails, True),
    ]
    assert (result.final_message, result.output) == ('{"n": 2}', schema and {"n": 2})
    assert [(a.reason, a.failure) for a in result.attempts] == [
        ("start", "verification"),
        ("fix", None),
    ]
    assert result.usage.tokens.total == 2200
    assert Path("count").read_text() == "ran\nran\n"
    assert result.session_id in notes("calls")[1]["argv"]
    told = prompts()[1]
    assert "Fix the parser" not in told and "@" not in told and "echo ran" not in told
    (record,) = json.loads(told[told.index("[\n") : told.index("\n]") + 2])
    assert record["exit_code"] == 1
    assert sorted(record["end_of_output"]) == ["it is @missing", "on stderr"]
    kinds = [type(event) for event in events if isinstance(event, CheckStarted | CheckFinished)]
    assert kinds == [CheckStarted, CheckFinished] * 4


@pytest.mark.parametrize(("max_fixes", "attempts"), [(None, 4), (0, 1), (1, 2)])
def test_work_that_never_passes_is_an_error_with_the_checks_and_the_answer(max_fixes, attempts):
    runner = codex(verify=["true", "sh -c 'echo 2 failed; exit 3'"], max_fixes=max_fixes)
    with pytest.raises(VerificationError, match=r"codex did not pass `sh -c.*\nIt said: 2 f") as e:
        runner.run("Fix it", output_schema=NUMBER)
    assert e.value.kind == "verification"
    assert [(c.passed, c.exit_code) for c in e.value.checks] == [(True, 0), (False, 3)]
    assert e.value.result.output == {"n": attempts}


def test_a_literal_command_runs_again_only_when_asked_and_then_gets_its_task_too():
    agent = fake('"Failed checks" in prompt and Path("done").touch(); greet()')
    runner, ada = ExecRunner([agent], verify=IS_DONE), Invocation(input={"input": "Ada"})
    with pytest.raises(VerificationError):
        runner.run(ada)
    assert len(prompts()) == 1
    assert runner.run(ada, prompt="Greet them.", max_fixes=1).output == {"output": "Hello, Ada!"}
    assert "Greet them." in prompts()[2]


def test_an_invalid_answer_to_a_fix_is_repaired_and_then_checked():
    body = """
        begin()
        "could not be used" in prompt and Path("done").touch()
        finish("no JSON" if "Failed checks" in prompt else '{"n": 1}')
    """
    result = codex(body, verify=IS_DONE, output_schema=NUMBER).run("Go")
    assert [attempt.reason for attempt in result.attempts] == ["start", "fix", "repair"]
    assert result.checks[0].passed


def test_a_fix_that_meets_a_busy_provider_is_told_again():
    body = """
        begin()
        if "Failed checks" in prompt:
            "cut short" in prompt or fail("Selected model is at capacity.")
            Path("done").touch()
        finish()
    """
    result = codex(body, verify=IS_DONE, capacity_delays=[0]).run("Go")
    assert [attempt.reason for attempt in result.attempts] == ["start", "fix", "capacity"]


def test_a_budget_covers_the_fixes():
    with pytest.raises(BudgetError, match="did not pass") as error:
        codex(verify="false", max_tokens=2200).run("Go")
    assert len(prompts()) == 2
    assert not error.value.result.checks[0].passed


def test_a_failed_turn_is_not_checked():
    with pytest.raises(CrashError):
        codex("sys.exit(3)", verify="touch checked").run("Go")
    assert not Path("checked").exists()


def script(name, text, mode=0o755):
    Path(name).write_bytes(text)
    Path(name).chmod(mode)
    return f"./{name}"


@pytest.mark.parametrize(
    ("verify", "cause"),
    [
        (lambda: "no-such-tool -q", "no-such-tool was not found on PATH"),
        (lambda: ["true", "-q"], "as one string"),
        (lambda: "CI=1 true", "start with env"),
        (lambda: "./missing.sh", "not found at"),
        (lambda: script("t", b"#!/bin/sh\n", 0o644), "not executable"),
        (lambda: script("t", b"#!/bin/sh\r\nexit 0\r\n"), r"interpreter '/bin/sh\\r'"),
        (lambda: script("t", b"#!/usr/bin/env no-such-tool\n"), "interpreter 'no-such-tool'"),
        (lambda: script("t", b"exit 0\n"), "no #! line"),
        (lambda: "true && false", "'&&', but no shell"),
        (lambda: "true; false", "';', but no shell"),
        (lambda: "true\nfalse", "but no shell"),
        (lambda: "true | tail", "use sh -c 'true | tail'"),
        (lambda: "echo 'open", "cannot be split"),
        (lambda: " ", "is empty"),
        (lambda: 3, "must be a command line, a function"),
    ],
)
def test_a_check_that_cannot_start_is_refused_before_the_agent_runs(verify, cause):
    with pytest.raises(ConfigError, match=cause):
        codex(verify=verify()).run("Go")
    assert notes("calls") == []


def test_no_shell_reads_a_command_line():
    line = """printf '%s\\n' "a b" '&&' \\; $HOME * $(touch\\ x)"""
    result = codex(verify=[line, ["printf", "%s", "c; d"]]).run("Go")
    assert [check.output for check in result.checks] == [
        "a b\n&&\n;\n$HOME\n*\n$(touch x)\n",
        "c; d",
    ]


@pytest.mark.parametrize(
    ("line", "said"),
    [("sh -c 'kill -9 $$'", ""), ("./check", "could not be started")],
)
def test_a_check_that_is_killed_or_that_the_agent_removed_has_failed(line, said):
    script("check", b"#!/bin/sh\n")
    with pytest.raises(VerificationError) as error:
        codex("os.remove('check'); begin(); finish()", verify=line, max_fixes=0).run("Go")
    assert said in error.value.checks[0].output


def test_only_the_end_of_a_long_output_is_kept_with_no_secret_or_escape():
    line = r"""sh -c 'seq 500000; printf "\033[31m$TOKEN \377 end"; cat; exit 1'"""
    with pytest.raises(VerificationError) as error:
        codex(verify=line, max_fixes=1, env={"TOKEN": "s3cret-value"}).run("Go")
    assert error.value.checks[0].output.endswith("500000\n*** \ufffd end")
    assert len(prompts()[1]) < 20_000
    assert "s3cret" not in prompts()[1] + str(error.value)


def test_the_deadline_ends_a_check_and_all_that_it_started():
    slow = fake("sleeper(start_new_session=True); hang()", name="slow")
    with pytest.raises(RunTimeoutError, match=r"the check `.*slow` timed out after 3 s") as error:
        codex(verify=["true", slow], timeout=3).run("Go")
    assert [check.name for check in error.value.result.checks] == ["true"]
    assert error.value.result.final_message
    assert survivors() == []


def test_a_check_ends_with_a_caller_that_is_killed():
    slow = fake("sleeper(); hang()", name="slow")
    command = [ADK_EXEC, "exec", "--input", "Ada", "--verify", slow, fake()]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as caller:
        eventually(lambda: notes("hanging"))
        caller.kill()
    eventually(lambda: not survivors())


def test_functions_are_given_the_result_and_their_reason_goes_to_the_agent():
    def is_second(result):
        return result.output["n"] == 2 or f"{result.output['n']} is not 2"

    async def reads_the_file(result):
        assert Path("done").read_text() == ""

    result = codex(verify=[is_second, reads_the_file], output_schema=NUMBER).run("Go")
    assert [(c.name, c.passed) for c in result.checks] == [
        ("is_second", True),
        ("reads_the_file", True),
    ]
    assert "1 is not 2" in prompts()[1] and "FileNotFoundError" in prompts()[1]


@pytest.mark.parametrize("verdict", [False, 0, 1, "", [], ["a problem"]])
def test_a_function_passes_only_with_true_or_none(verdict):
    with pytest.raises(VerificationError) as error:
        codex(verify=lambda result: verdict, max_fixes=0).run("Go")
    assert error.value.result.final_message


def test_a_function_that_exits_has_failed():
    with pytest.raises(VerificationError, match="not yet"):
        codex(verify=lambda result: sys.exit("not yet"), max_fixes=0).run("Go")


def test_a_function_that_never_returns_meets_the_deadline():
    with pytest.raises(RunTimeoutError, match="the check <lambda> timed out"):
        codex(verify=lambda result: asyncio.sleep(60), timeout=2).run("Go")


def test_a_call_can_replace_the_checks_or_turn_them_off():
    runner = codex(verify="false")
    assert runner.run("Go", verify=[]).checks == ()
    assert runner.run("Go", verify="true").checks[0].passed


def test_a_check_runs_in_the_run_directory_with_the_runs_variables(work):
    (work / "sub").mkdir()
    result = codex(verify="sh -c 'pwd; echo $MODE'", run_dir="sub", env={"MODE": "ci"}).run("Go")
    assert result.checks[0].output == f"{os.path.realpath('sub')}\nci\n"


def test_the_command_reports_each_check_and_prints_no_answer_that_failed():
    fake_codex(FIXES_WHEN_TOLD)
    failed = cli("codex", "Go", "--verify", "true", "--verify", IS_DONE, "--max-fixes", "0")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "passed: true" in failed.stderr and f"FAILED: {IS_DONE}" in failed.stderr
    done = cli("codex", "Go", "--verify", IS_DONE, "--events")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert [e["passed"] for e in events if e["type"] == "check_finished"] == [False, True]
    assert events[-1]["checks"][0]["name"] == IS_DONE


@pytest.mark.parametrize("is_async", [False, True])
def test_a_function_can_run_a_command_that_needs_the_same_file_names(is_async):
    greeter = ExecRunner([fake()], timeout=30)
    bob = Invocation(input={"input": "Bob"})

    def asks(result):
        return greeter.run(bob).output == {"output": "Hello, Bob!"}

    async def awaits(result):
        return (await greeter.arun(bob)).output == {"output": "Hello, Bob!"}

    result = greeter.run(Invocation(input={"input": "Ada"}), verify=awaits if is_async else asks)

    assert result.output == {"output": "Hello, Ada!"}
    assert json.loads(Path("output.json").read_text()) == result.output


def test_a_line_that_ends_in_a_backslash_goes_on_in_the_next():
    [check] = codex(verify="echo one \\\n  two 'a\\\nb'").run("Go").checks
    assert check.output == "one two a\\\nb\n"
