"""run, arun and stream."""

import asyncio
import contextlib
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import eventually, fake, notes, survivors

from adk_exec import (
    ConfigError,
    CrashError,
    ExecRunner,
    InputError,
    Invocation,
    NoAnswerError,
    with_prompt,
)

ADA = Invocation(input={"input": "Ada"})
GREETING = {"output": "Hello, Ada!"}


def test_the_result_of_a_command():
    result = ExecRunner([fake("print('out'); print('err', file=sys.stderr); greet()")]).run(ADA)
    assert (result.output, result.final_message, result.exit_code) == (GREETING, "out", 0)
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    assert (result.session_id, result.denials) == (None, ())
    assert [(attempt.reason, attempt.failure) for attempt in result.attempts] == [("start", None)]
    assert list(Path(os.environ["TMPDIR"]).iterdir()) == []


def test_a_plain_prompt_writes_no_contract_file(work):
    result = ExecRunner(["cat"], prompt="Be brief.").run("Review this")
    assert (result.final_message, result.output) == ("Be brief.\n\nReview this", None)
    assert list(work.iterdir()) == []


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (None, "Ada", {"input": "Ada"}),
        (None, '{"input": "Ada"}', {"input": "Ada"}),
        (None, '{"name": "Ada"}', {"input": '{"name": "Ada"}'}),
        (str, "42", "42"),
        (int, "42", 42),
        (list[int], "```json\n[1]\n```", [1]),
    ],
)
def test_with_a_schema_a_string_is_the_input(schema, text, value):
    runner = ExecRunner(["cp", "input.json", "output.json"], input_schema=schema, output_schema={})
    assert runner.run(text).output == value


@pytest.mark.parametrize(
    ("task", "error", "cause"),
    [(" \n", InputError, "is empty"), ({}, ConfigError, "Invocation"), ("Go", NoAnswerError, "no")],
)
def test_a_task_or_an_answer_that_is_not_there(task, error, cause):
    with pytest.raises(error, match=cause):
        ExecRunner(["true"]).run(task)


def test_a_calls_options_win_for_that_call_only():
    runner = ExecRunner(["cat"], prompt="Usual")
    assert runner.run("Go", with_prompt("Special")).final_message == "Special\n\nGo"
    assert runner.run("Go").final_message == "Usual\n\nGo"


def test_attached_files_are_named_in_the_prompt(work):
    (work / "notes.txt").write_text("Remember")
    runner = ExecRunner([fake("print(Path(prompt.splitlines()[-1]).read_text())")])
    assert runner.run("Go", files=["notes.txt"]).final_message == "Remember"
    with pytest.raises(ConfigError, match="cannot attach"):
        runner.run("Go", files=["~no-such-user/notes.txt"])


def test_a_crash_carries_its_cause_and_any_answer():
    body = r"greet(); print('x' * 9000, '\x1b[31mno credit\x1b[0m', file=sys.stderr); sys.exit(5)"
    with pytest.raises(
        CrashError, match=r"(?s)^fake-agent exited with code 5.*no credit$"
    ) as caught:
        ExecRunner([fake(body)]).run(ADA)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.kind, error.exit_code, error.result.output) == ("crash", 5, GREETING)
        assert "no credit" in error.stderr
        assert len(str(error)) < 2000


def test_the_sync_call_works_inside_a_running_loop():
    async def main():
        return ExecRunner([fake()]).run(ADA)

    assert asyncio.run(main()).output == GREETING


def test_a_loop_in_another_thread_needs_no_subprocess_support():
    class Plain(asyncio.SelectorEventLoop):
        async def _make_subprocess_transport(self, *args, **kwargs):
            raise NotImplementedError

    def main():
        with asyncio.Runner(loop_factory=Plain) as loop:
            return loop.run(ExecRunner([fake()]).arun(ADA))

    with ThreadPoolExecutor() as pool:
        assert pool.submit(main).result().output == GREETING


def test_a_stream_ends_with_the_result_or_raises():
    heard = []

    async def listen(event):
        heard.append(event)

    async def events(agent):
        return [event async for event in ExecRunner([agent], on_event=listen).stream(ADA)]

    assert asyncio.run(events(fake())) == heard
    assert (heard[-1].kind, heard[-1].result.output) == ("result", GREETING)
    with pytest.raises(CrashError):
        asyncio.run(events("false"))


# A command's one event before its result is the notice of a repair.
HANGS_IN_REPAIR = "if 'could not be used' in prompt: sleeper(); hang()"


def test_closing_a_stream_early_ends_the_run():
    async def main():
        runner = ExecRunner([fake(HANGS_IN_REPAIR)], max_repairs=1)
        async with contextlib.aclosing(runner.stream(ADA)) as events:
            assert (await anext(events)).kind == "notice"
            await asyncio.to_thread(eventually, lambda: notes("hanging"))
        assert survivors() == []

    asyncio.run(main())


def test_an_abandoned_stream_ends_with_its_loop():
    async def main():
        async for _ in ExecRunner([fake(HANGS_IN_REPAIR)], max_repairs=1).stream(ADA):
            await asyncio.to_thread(eventually, lambda: notes("hanging"))
            break

    asyncio.run(main())
    assert survivors() == []


def test_a_run_imports_nothing_heavy():
    program = f"""
import sys
from adk_exec import ExecRunner, Invocation
ExecRunner([{fake()!r}]).run(Invocation(input={{"input": "Ada"}}))
print(sorted({{"google.adk", "pydantic", "dbos"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"[]\n"
