"""Several runs in one directory."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import eventually, fake, notes, survivors

from adk_exec import ExecRunner, Invocation, RunDirError, RunTimeoutError

ADA = Invocation(input={"input": "Ada"})
GREETING = {"output": "Hello, Ada!"}
HARD_CODED = ["sh", "-c", "sleep 0.02; cp input.json output.json"]


@contextlib.asynccontextmanager
async def occupied():
    holder = asyncio.create_task(ExecRunner([fake("hang()", name="holder")]).arun(ADA))
    await asyncio.to_thread(eventually, lambda: notes("hanging"))
    try:
        yield
    finally:
        holder.cancel()
        await asyncio.wait([holder])


@pytest.mark.parametrize("way", ["tasks", "threads"])
def test_eight_commands_take_turns_and_each_gets_its_own_answer(way):
    runner = ExecRunner(HARD_CODED, input_schema=int, output_schema=int)
    tasks = [Invocation(input=number) for number in range(8)]

    async def gathered():
        return await asyncio.gather(*map(runner.arun, tasks))

    with ThreadPoolExecutor(8) as pool:
        results = asyncio.run(gathered()) if way == "tasks" else list(pool.map(runner.run, tasks))
    assert [result.output for result in results] == list(range(8))


def test_waiting_counts_towards_the_timeout_under_any_name_of_the_directory(work):
    (work / "alias").symlink_to(".")

    async def main():
        async with occupied():
            with pytest.raises(RunTimeoutError, match=r"waiting for another run.*private_io"):
                await ExecRunner(["true"], run_dir="alias", timeout=0.1).arun(ADA)

    asyncio.run(main())


def test_private_io_runs_at_once_in_a_folder_of_its_own(work):
    async def main():
        async with occupied():
            runner = ExecRunner([fake()], private_io=True)
            return await runner.arun(Invocation(input={"input": "Bo"}))

    assert asyncio.run(main()).output == {"output": "Hello, Bo!"}
    [folder] = (work / ".adk-exec").glob("*/")
    assert sorted(path.name for path in folder.iterdir()) == ["input.json", "output.json"]
    assert notes("calls")[-1]["cwd"] == str(work)
    assert "Ada" in (work / "input.json").read_text()


def test_a_sync_call_does_not_wait_for_the_loop_that_it_blocks():
    async def main():
        async with occupied():
            with pytest.raises(RunDirError, match="arun"):
                ExecRunner([fake()], timeout=5).run(ADA)

    asyncio.run(main())


def test_a_killed_callers_directory_is_free_once_its_agent_is_gone():
    body = """
        signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.3), note("order", 1), sys.exit()))
        hang()
    """
    program = f"import adk_exec; adk_exec.ExecRunner([{fake(body)!r}], input_schema={{}}).run('1')"
    with subprocess.Popen([sys.executable, "-c", program]) as host:
        eventually(lambda: notes("hanging"))
        host.kill()
    assert ExecRunner([fake("note('order', 2); greet()", name="next")]).run(ADA).output == GREETING
    assert notes("order") == [1, 2]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_of_the_caller_does_not_keep_the_directory():
    async def main():
        async with occupied():
            if (pid := os.fork()) == 0:
                time.sleep(120)
                os._exit(0)
        return pid

    fork = asyncio.run(main())
    try:
        assert ExecRunner([fake()], timeout=10).run(ADA).output == GREETING
    finally:
        os.kill(fork, signal.SIGKILL)
        os.waitpid(fork, 0)


def built_on_us(statement):
    prelude = "from adk_exec import ExecRunner, Invocation; import os, pathlib"
    return [sys.executable, "-c", f"{prelude}; {statement}"]


def delegating(cmd, run_dir):
    """An agent that makes a run of its own, and passes that answer on."""
    return built_on_us(
        f"result = ExecRunner({cmd!r}, run_dir={run_dir!r}).run(Invocation(input={ADA.input})); "
        "pathlib.Path(os.environ['ADK_EXEC_OUTPUT']).write_text(result.output_json)"
    )


@pytest.mark.parametrize("private_io", [False, True])
def test_a_nested_run_with_no_input_answers_the_outer_one(private_io):
    cmd = built_on_us(f"ExecRunner([{fake()!r}]).run(Invocation())")
    assert ExecRunner(cmd, private_io=private_io, timeout=20).run(ADA).output == GREETING


@pytest.mark.parametrize("route", [["."], ["sub", ".."]], ids=["directly", "through another"])
def test_a_nested_run_does_not_wait_for_its_own_ancestor(work, route):
    (work / "sub").mkdir()
    cmd = [fake()]
    for run_dir in reversed(route):
        cmd = delegating(cmd, run_dir)
    assert ExecRunner(cmd, timeout=20).run(Invocation(input={"input": "Bo"})).output == GREETING
    assert "Bo" in (work / "input.json").read_text()


def test_ending_a_run_ends_the_runs_nested_in_it():
    async def main():
        cmd = delegating([fake("sleeper(start_new_session=True); hang()")], ".")
        outer = asyncio.create_task(ExecRunner(cmd).arun(ADA))
        await asyncio.to_thread(eventually, lambda: notes("hanging"))
        outer.cancel()
        await asyncio.wait([outer])
        assert survivors() == []

    asyncio.run(main())
