"""The caller's own code takes the same course on a replay, or the test fails."""

import asyncio
import contextlib
import json
import os
import sys
from pathlib import Path

import pytest
from changes_support import sh
from support import cli, fake, fake_codex, notes

from adk_exec import (
    ExecError,
    ExecRunner,
    Invocation,
    QuotaError,
    RunInterruptedError,
    Tool,
    history,
    race,
    tmux,
)
from adk_exec.errors import CapacityError
from adk_exec.events import Text
from adk_exec.testing import FakeBackend, Recording, RecordingError

ECHO = "begin(); tool(); finish(prompt.upper())"


def record(file, *tasks, **options):
    with FakeBackend("Hi", name="codex"), Recording(file, record=True):
        for task in tasks:
            ExecRunner(backend="codex", **options).run(task)


def test_events_answer_and_usage_come_back(both):
    fake_codex(ECHO)

    def program():
        events = []
        result = ExecRunner(backend="codex", model="gpt-5.5").run("Hi", on_event=events.append)
        return [e.kind for e in events], result.final_message, result.usage.to_json()

    recorded, replayed = both(program)

    assert replayed == recorded
    assert "tool_result" in replayed[0] and replayed[1] == "HI"
    assert replayed[2]["totalTokens"] == 1100 and replayed[2]["cost"]


def test_recording_again_gives_the_same_file(file):
    fake_codex(ECHO)
    texts = []
    for _ in range(2):
        with Recording(file, record=True):
            first = ExecRunner(backend="codex").run("Hi")
            ExecRunner(backend="codex").run("Again", resume=first.session_id)
        texts.append(file.read_text())

    assert texts[0] == texts[1]


def test_repairs_and_fixes_are_further_attempts_and_the_checks_really_run(both):
    fake_codex("""
        begin()
        if "not accepted" in prompt:
            Path("done").touch()
        finish('{"value": 4}' if "resume" in sys.argv else "four")
    """)

    def program():
        check = "sh -c 'echo >> checked; date +%N; test -e done'"
        result = ExecRunner(backend="codex", output_schema=int, verify=[check]).run("Add")
        return result.output, [a.reason for a in result.attempts], Path("checked").read_text()

    assert both(program) == ((4, ["start", "repair", "fix"], "\n\n"),) * 2


def test_a_check_that_now_fails_or_passes_is_a_difference(file):
    with FakeBackend("No", "Yes", name="codex"), Recording(file, record=True):
        ExecRunner(backend="codex", verify=[lambda r: r.final_message == "Yes"]).run("Go")

    with pytest.raises(RecordingError, match="needs a fix attempt"), Recording(file):
        ExecRunner(backend="codex", verify=[lambda r: False]).run("Go")
    with pytest.raises(RecordingError, match="before its recorded fix attempt"), Recording(file):
        ExecRunner(backend="codex").run("Go")


def test_failures_retries_and_fallbacks_come_back(file, move):
    def program(delay):
        runner = ExecRunner(backend="codex", fallback=["gemini"], capacity_delays=[delay])
        with pytest.raises(ExecError) as caught:
            runner.run("Go")
        attempts = caught.value.result.attempts
        return caught.type, str(caught.value), [(a.backend, a.failure) for a in attempts]

    script = FakeBackend(CapacityError("busy"), QuotaError("no credit"), name="codex")
    with script, Recording(file, record=True):
        recorded = program(0)
    move()
    with Recording(file):
        assert program(3600) == recorded

    assert recorded[2] == [("codex", "capacity"), ("codex", "quota"), ("gemini", "not_found")]


def test_a_replay_needs_no_key_and_no_mcp_server(file, move):
    os.environ["LOCAL"] = "made-up-key"
    options = {"base_url": "http://127.0.0.1:1", "api_key_env": "LOCAL", "model": "small"}
    options["mcp_servers"] = {"docs": {"command": Path(fake(name="docs-mcp")).name}}
    record(file, "Go", **options)
    move()

    with Recording(file):
        assert ExecRunner(backend="codex", **options).run("Go").final_message == "Hi"


def test_a_literal_command_and_its_output_file(both):
    fake("greet(); print('printed')")

    def program():
        result = ExecRunner(["fake-agent"]).run(Invocation(input={"input": "Ada"}))
        return result.output, result.stdout

    assert both(program) == (({"output": "Hello, Ada!"}, "printed\n"),) * 2


@pytest.mark.parametrize(
    ("task", "options", "shown"),
    [
        ("One\nThree", {}, ['-task: "Two"', '+task: "Three"', ' task: "One\\n"']),
        ("One\nTwo", {"model": "big"}, ['+model: "big"']),
        ("One\nTwo", {"output_schema": int}, ['+output_schema.type: "integer"']),
        ("One\nTwo", {"prompt": "Be brief"}, ['+prompt: "Be brief"']),
        ("One\nTwo", {"files": [__file__]}, ["+files:"]),
    ],
)
def test_a_changed_run_fails_with_the_difference(file, task, options, shown):
    record(file, "Something else", "One\nTwo")

    with pytest.raises(RecordingError) as caught, Recording(file):
        ExecRunner(backend="codex").run("Something else")
        ExecRunner(backend="codex", **options).run(task)

    assert all(line in str(caught.value) for line in shown), caught.value


def test_no_handler_or_fallback_hides_a_difference(file):
    record(file, "Go")
    fake_codex()

    with pytest.raises(RecordingError, match="Stop"), Recording(file):
        with contextlib.suppress(Exception):
            ExecRunner(backend="claude", fallback=["codex"]).map(["Stop"])
        ExecRunner(backend="codex").run("Go")

    assert not Path.home().joinpath("calls.jsonl").exists()


def test_sys_exit_hides_no_difference_and_loses_no_recording(file):
    def main(*tasks):
        with contextlib.suppress(Exception):
            ExecRunner(backend="codex").map(tasks)
        sys.exit(0)

    with pytest.raises(SystemExit), FakeBackend("Hi", name="codex"), Recording(file, record=True):
        main("Go")
    with pytest.raises(RecordingError, match='\\+task: "Stop"'), Recording(file):
        main("Stop")
    with pytest.raises(RecordingError, match="never asked for"), Recording(file):
        main()


def test_a_replay_starts_no_agent_in_tmux_or_in_a_child_process(file):
    record(file)
    fake_codex()

    with pytest.raises(RecordingError, match="tmux cannot be replayed"), Recording(file):
        child = cli("codex", "-p", "Go")
        tmux.start(backend="codex")

    assert (child.returncode, f"while {file} is replayed" in child.stderr) == (2, True)
    assert notes("calls") == []
    assert cli("codex", "-p", "Go").returncode == 0


def test_only_what_was_really_spent_counts_in_the_history(file):
    fake_codex()
    runner = ExecRunner(backend="codex", model="gpt-5.4")
    with Recording(file, record=True):
        runner.run("Go")
    with Recording(file):
        replayed = runner.run("Go")
    with FakeBackend("Hi", name="codex"):
        runner.run("Go")
    with FakeBackend(QuotaError("no credit")):
        ExecRunner(backend="fake", fallback=["codex"]).run("Go")

    [total] = history.total_costs(None)
    assert replayed.usage.tokens.total == 1100
    assert history.find_run(replayed.run_id).cost == 0
    assert (total.tokens, total.cost) == (2 * 1100, 0.0031)  # The fallback's model has no price.


def test_a_run_too_many_or_too_few_fails(file):
    record(file, "Go")

    with pytest.raises(RecordingError, match="never asked for:\n- 'Go'"), Recording(file):
        pass
    with pytest.raises(RecordingError, match="one more"), Recording(file):
        ExecRunner(backend="codex").map(["Go", "Go"])


def test_map_goes_by_task_and_each_item_has_its_own_edits(file, move):
    fake_codex("begin(); open('log', 'a').write(prompt); finish(prompt.upper())")
    with Recording(file, record=True):
        ExecRunner(backend="codex").map(["a", "b", "c"])
    log = Path("log").read_text()
    move()

    with Recording(file):
        results = ExecRunner(backend="codex").map(["c", "b", "a"])

    assert [result.final_message for result in results] == ["C", "B", "A"]
    assert Path("log").read_text() == log and sorted(log) == ["a", "b", "c"]


def test_a_session_must_go_on_in_the_same_conversation(file):
    async def program(**options):
        async with Recording(file, **options), ExecRunner(backend="codex").session() as session:
            return [(await session.arun("Next")).final_message for _ in range(2)]

    with FakeBackend("One", "Two", name="codex"):
        asyncio.run(program(record=True))

    assert asyncio.run(program()) == ["One", "Two"]
    with pytest.raises(RecordingError, match='-resume: "session-1"'), Recording(file):
        ExecRunner(backend="codex").map(["Next", "Next"])


def test_a_race_has_the_same_winner(both):
    fake_codex("""
        begin()
        if "slow" in sys.argv:
            hang()
        Path("by").write_text(sys.argv[sys.argv.index("--model") + 1])
        finish()
    """)

    def program():
        sh("git init -q; touch a; git add a; git commit -qm Start")
        runners = [ExecRunner(backend="codex", model=name) for name in ("slow", "fast")]
        race(runners, "Go").changes.apply()
        return Path("by").read_text()

    assert both(program) == ("fast", "fast")


def test_a_steer_and_an_interrupt_must_come_again(file, move):
    fake_codex("begin(); tool(); hang()")

    async def program(steer, **options):
        async with Recording(file, **options), ExecRunner(backend="codex").session() as session:
            working = asyncio.Event()
            turn = await session.start(
                "Go", on_event=lambda event: working.set(), extra_args=["-x"]
            )
            await working.wait()
            await turn.steer(steer)
            await turn.interrupt()
            with pytest.raises(RunInterruptedError):
                await turn.result()

    asyncio.run(program("Use tabs", record=True))
    move()

    asyncio.run(program("Use tabs"))
    with pytest.raises(RecordingError, match='\\+steer: "Use spaces"'):
        asyncio.run(program("Use spaces"))


def test_lent_tools_are_called_again_and_must_reply_the_same(model, file, move):
    model.reply({"tool": "mcp__host__add", "args": {"a": 2}}, {"text": "Done"})

    def program(step):
        async def add(arguments):
            with Path("calls").open("a") as calls:
                calls.write(json.dumps(arguments))
            return arguments["a"] + step

        ExecRunner(backend="claude", tools=[Tool("add", "Adds", {}, add)]).run("Go")
        return Path("calls").read_text()

    with Recording(file, record=True):
        assert program(1) == '{"a": 2}'
    move()

    with Recording(file):
        assert program(1) == '{"a": 2}'
    with pytest.raises(RecordingError, match="-returned: 3\n\\+returned: 4"), Recording(file):
        program(2)


def test_a_failed_recording_leaves_the_earlier_file(file):
    record(file, "Go")
    earlier = file.read_bytes()

    with pytest.raises(QuotaError), Recording(file, record=True):  # noqa: SIM117
        with FakeBackend(Text("Well"), QuotaError("no credit"), name="codex"):
            ExecRunner(backend="codex").run("Go")

    assert file.read_bytes() == earlier


def test_a_sandboxed_run_is_refused(file):
    with pytest.raises(RecordingError, match="docker or modal"), Recording(file, record=True):
        ExecRunner(backend="codex", docker=True).run("Go")
