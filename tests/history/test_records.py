"""What a run leaves in the history, however it ends."""

import asyncio
import json
import logging
import os
import resource
import shutil
import signal
import stat
import subprocess
import threading
from pathlib import Path

import pytest
from adk_support import Chat
from support import ADK_EXEC, REAL_CLIS, cli, eventually, fake, fake_codex, git, notes

from adk_exec import (
    BudgetError,
    CapacityError,
    ConfigError,
    CrashError,
    ExecAgent,
    ExecRunner,
    InputError,
    Invocation,
    VerificationError,
    history,
)
from adk_exec.events import Text, ToolCall, ToolResult
from adk_exec.settings import home
from adk_exec.testing import FakeBackend

SAMPLE = Path(__file__).parents[1] / "stored/1/history.jsonl"
SAMPLE_ID = "20260301-120000-000a1b2c3d"


def kinds(run):
    return [entry.type for entry in run.timeline if entry.type != "usage"]


def configure(text):
    home().mkdir(exist_ok=True)
    (home() / "config.toml").write_text(f"[general]\n{text}")


def wait_for_pruning():
    for thread in threading.enumerate():
        if thread.name == "adk-exec-history":
            thread.join()


def test_a_record_has_the_request_the_timeline_and_the_outcome(work):
    fake_codex("begin(); tool('ls -l'); finish('Done')")
    events = []

    result = ExecRunner(backend="codex", model="gpt-5.4", on_event=events.append).run("Look")

    run = history.find_run(result.run_id)
    assert {event.run_id for event in events} == {run.id}
    assert (run.status, run.task, run.final_message) == ("ok", "Look", "Done")
    assert (run.directory, run.pid, run.origin.via) == (work, os.getpid(), "python")
    assert run.options == {"backend": "codex", "model": "gpt-5.4"}
    assert kinds(run) == [
        *("attempt_started", "started", "tool_call", "tool_result", "text", "attempt_ended")
    ]
    assert sorted(times := [entry.seconds for entry in run.timeline]) == times
    assert (run.usage.tokens, run.cost) == (result.usage.tokens, result.usage.cost)
    assert run.cost == 0.0031


@pytest.mark.thorough(name=REAL_CLIS[1:])
@pytest.mark.parametrize("name", REAL_CLIS)
def test_a_real_cli_s_run_is_recorded(model, name):
    model.reply({"shell": "echo from-the-shell"}, {"text": "All done"})

    result = ExecRunner(backend=name, allow="yolo", timeout=120).run("Go")

    run = history.find_run(result.run_id)
    outputs = [entry.data["output"] for entry in run.timeline if entry.type == "tool_result"]
    assert "from-the-shell" in outputs[0]
    assert (run.final_message, run.usage.tokens) == ("All done", result.usage.tokens)
    assert run.usage.known_cost == result.usage.known_cost


def test_a_failed_run_has_each_attempt_its_checks_and_its_changes():
    git("init", "-q")
    git("commit", "-qm", "Start", "--allow-empty")
    fake_codex("begin(); open('a.txt', 'a').write('try\\n'); finish()")
    runner = ExecRunner(backend="codex", verify=["true", "ls missing"], max_fixes=1)

    with pytest.raises(VerificationError) as raised:
        runner.run("Fix it")

    run = history.find_run(raised.value.result.run_id)
    assert (run.status, run.error_kind, run.error) == ("failed", "verification", str(raised.value))
    reasons = [entry.data["reason"] for entry in run.timeline if entry.type == "attempt_started"]
    assert (reasons, kinds(run).count("check_finished")) == (["start", "fix"], 4)
    assert run.checks == raised.value.checks
    assert run.changes["diff"] == raised.value.changes.diff
    assert run.usage.tokens.total == 2200


def test_an_input_that_does_not_fit_is_a_failed_run():
    with pytest.raises(InputError) as raised:
        ExecRunner([fake()], input_schema={"type": "integer"}).run(Invocation(input="x"))

    run = history.find_run(raised.value.run_id)
    assert (run.status, run.error_kind, run.cost) == ("failed", "input", 0)


def test_an_adk_run_names_its_agent_user_and_session():
    with FakeBackend("Hi"):
        (chat := Chat(ExecAgent("Helper", "Helps", backend="fake"))).say("Go")

    answer = chat.events[-1]
    run = history.find_run(answer.custom_metadata["adk_exec"]["run_id"])
    asker = {"app": "app", "user_id": "ada", "session_id": "one"}
    assert run.origin == history.Origin(
        "adk", agent="Helper", invocation_id=answer.invocation_id, **asker
    )
    assert json.loads(run.input_json) == {"input": "Go"}
    assert [found.id for found in history.list_runs(agent="helper")] == [run.id]


def test_a_cancelled_run_keeps_the_usage_that_was_reported():
    fake_codex("begin(); finish(); hang()")

    async def cancel():
        async for event in (events := ExecRunner(backend="codex", model="gpt-5.4").stream("Go")):
            if event.kind == "usage":
                await events.aclose()

    asyncio.run(cancel())

    run = history.find_run()
    assert (run.status, run.usage.tokens.total, run.cost) == ("cancelled", 1100, None)
    assert "at least 1,100 tokens, at least $0.0031" in history.to_text(run)


def test_a_run_that_was_stopped_has_no_full_price():
    fake_codex("begin(); finish(); hang()")
    with pytest.raises(BudgetError):
        ExecRunner(backend="codex", model="gpt-5.4", max_tokens=100).run("Go")

    assert history.find_run().cost is None
    assert [(t.cost, t.unpriced_runs) for t in history.total_costs()] == [(0.0031, 1)]


def test_a_run_that_is_still_going_has_no_full_price():
    fake_codex()
    costs = []

    def check(result):
        costs.append(history.find_run(result.run_id).cost)
        return True

    ExecRunner(backend="codex", model="gpt-5.4", verify=[check]).run("Go")

    assert [*costs, history.find_run().cost] == [None, 0.0031]


def test_a_killed_run_shows_as_such_and_ends_whoever_follows_it():
    fake_codex("begin(); tool('make'); hang()")
    with subprocess.Popen([ADK_EXEC, "codex", "-p", "Go"], stdin=subprocess.DEVNULL) as command:
        eventually(lambda: notes("hanging"))
        [running] = history.list_runs(status="running")
        with subprocess.Popen([ADK_EXEC, "history", "show"], stdout=subprocess.PIPE) as follower:
            assert any(b"command: make" in line for line in follower.stdout)
            command.kill()
            assert b"It was killed" in follower.stdout.read()

    assert running.origin.via == "command"
    assert [(run.id, run.ended) for run in history.list_runs(status="killed")] == [
        (running.id, None)
    ]
    assert history.list_runs(status="running") == []


def test_following_gives_each_entry_once_up_to_the_end():
    wait = "while not Path('go').exists(): time.sleep(0.02)"
    fake_codex(f"begin(); tool()\n{wait}\nfinish()")

    async def follow():
        events = ExecRunner(backend="codex").stream("Go")
        id = (await anext(events)).run_id
        rest, seen = asyncio.ensure_future(drain(events)), []
        async for entry in history.afollow_run(id):
            seen.append(entry)
            if entry.type == "tool_result":
                Path("go").touch()
        await rest
        return seen

    async def drain(events):
        return [event async for event in events]

    *entries, end = asyncio.run(follow())

    assert (tuple(entries), end.data["status"]) == (history.find_run().timeline, "ok")


def test_no_secret_is_stored_and_only_the_user_can_read_the_rest():
    secret, os.environ["MY_TOKEN"] = 'pass"word-1', "inherited-secret"
    long = "x" * 7995 + secret + "y" * 20_000  # The cut falls inside the secret.
    pieces = [Text('It is pass"'), Text("word-1"), ToolCall("1", "sh", {secret: [secret]})]
    servers = {"docs": {"command": "true", "env": {"KEY": "server-secret"}}}
    previous = os.umask(0)
    try:
        with FakeBackend(*pieces, ToolResult("1", long), f"{secret} inherited-secret"):
            runner = ExecRunner(backend="fake", env={"MINE": secret}, mcp_servers=servers)
            runner.run(f"Use {secret} and server-secret")
        run = history.list_runs()[0]
    finally:
        os.umask(previous)

    stored = run.path.read_text()
    assert [word for word in ("pass", "word-1", "-secret") if word in stored] == []
    assert (run.task, run.options["env"]) == ("Use *** and ***", ["MINE"])
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (home() / "history").rglob("[!.]*")}
    assert modes == {0o600, 0o700}


def test_a_key_is_masked_line_by_line_and_in_arguments():
    git("init", "-q")
    git("commit", "-qm", "Start", "--allow-empty")
    fake_codex("begin(); open('key.pem', 'w').write(os.environ['PEM']); finish()")
    arguments = ["--api-key", "hidden-one", "-c", 'a.token="hidden-two"', "--max-tokens=12345678"]
    pem = "-----BEGIN-----\nhidden-three\nhidden-four\n"

    ExecRunner(backend="codex", env={"PEM": pem}, extra_args=arguments, track_changes=True).run(
        "Go"
    )

    run = history.find_run()
    assert "hidden" not in run.path.read_text()
    assert run.changes["diff"].endswith("+***\n+***\n+***\n")
    assert run.options["extra_args"] == ["--api-key", "***", "-c", 'a.token="***"', arguments[-1]]


def test_a_plain_word_in_env_spoils_neither_a_record_nor_its_price():
    words = ["reasoning", "gpt-5.4-mini", "verification", "final_message", "exit_code", "upgrades"]
    env = {f"WORD_{n}": word for n, word in enumerate(words)}
    fake_codex()
    runner = ExecRunner(backend="codex", model="gpt-5.4-mini", env=env, verify="false", max_fixes=0)

    with history.asked_by(job="upgrades"), pytest.raises(VerificationError) as raised:
        runner.run("Do the upgrades")

    run = history.find_run(history.list_runs(job="upgrades")[0].id)
    assert (run.task, run.error_kind, run.final_message) == ("Do the ***", "verification", "Hi")
    assert run.checks == raised.value.checks
    assert run.cost == raised.value.result.usage.cost == 0.00093


def test_a_record_is_bounded_and_says_what_it_left_out():
    flood = [ToolResult(str(n), "x" * 100_000) for n in range(400)]
    odd = ToolCall("0", "sh", {"nan": float("nan"), "lone": "\ud800", "many": ["y" * 9000] * 5})
    with FakeBackend(odd, *flood, "z" * 1_000_000):
        ExecRunner(backend="fake", verify=[lambda result: True]).run("Go")

    run = history.find_run()
    assert run.path.stat().st_size < 4.2 * 2**20
    [left_out] = [entry.data["events"] for entry in run.timeline if entry.type == "left_out"]
    assert kinds(run).count("tool_result") + left_out == len(flood) + 1
    assert (run.status, len(run.checks), run.usage.tokens.total) == ("ok", 1, 120)
    assert json.dumps(run.to_json(), allow_nan=False)


@pytest.mark.parametrize(
    "turn_off",
    [lambda: os.environ.update(ADK_EXEC_HISTORY="Off"), lambda: configure("history = false")],
)
def test_one_setting_turns_it_off(turn_off):
    turn_off()
    with FakeBackend("Hi"):
        result = ExecRunner(backend="fake").run("Go")

    assert not (home() / "history").exists()
    with pytest.raises(ConfigError, match="ran with the history off"):
        history.find_run(result.run_id)


def block_the_folder():
    home().mkdir()
    (home() / "history").touch()


@pytest.mark.parametrize(
    "fault", [block_the_folder, lambda: os.environ.update(ADK_EXEC_HISTORY="of")]
)
def test_a_history_that_cannot_be_written_costs_one_warning(fault, caplog):
    fault()
    with FakeBackend("Hi"), caplog.at_level(logging.WARNING):
        answers = [ExecRunner(backend="fake").run("Go").final_message for _ in range(3)]

    [warning] = caplog.messages
    assert (answers, "cannot be written" in warning) == (["Hi"] * 3, True)
    assert history.list_runs() == []


def test_a_disk_that_fills_during_a_run_leaves_an_unknown_outcome_and_not_a_kill():
    unlimited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))"
    fake_codex(f"{unlimited}; begin()\nfor _ in range(200): tool()\nfinish('Done ' * 100)")

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, -1))

    command = [ADK_EXEC, "codex", "-p", "Go"]
    done = subprocess.run(command, input="", capture_output=True, text=True, preexec_fn=limit)

    assert (done.returncode, done.stdout[:4]) == (0, "Done")
    [warning] = done.stderr.splitlines()
    assert warning.endswith("cannot be written: File too large")
    assert history.find_run().status == "unknown"


def test_runs_prune_the_oldest_records_at_the_size_limit_but_never_a_running_one():
    configure("history_mb = 0.1")
    fake_codex("begin(); hang()")
    with subprocess.Popen([ADK_EXEC, "codex", "-p", "Go"], stdin=subprocess.DEVNULL) as command:
        eventually(lambda: notes("hanging"))
        with FakeBackend("x" * 10_000):
            ids = []
            for _ in range(8):
                ids.append(ExecRunner(backend="fake").run("Go").run_id)
                wait_for_pruning()
        first, *kept = sorted((home() / "history").glob("*/*.jsonl"))
        command.terminate()

    assert [path.stem for path in kept] == ids[-3:]
    assert history.find_run(first.stem).status == "cancelled"


def add_sample():
    (folder := home() / "history" / SAMPLE_ID[:8]).mkdir(parents=True)
    (home() / "history/unindexed").mkdir()
    (home() / "history/unindexed" / SAMPLE_ID).touch()
    return Path(shutil.copy(SAMPLE, folder / f"{SAMPLE_ID}.jsonl"))


def test_a_run_prunes_the_records_that_are_past_their_days():
    old = add_sample()
    with FakeBackend("Hi"):
        ExecRunner(backend="fake").run("Go")
    wait_for_pruning()

    assert not old.parent.exists()
    assert len(history.list_runs()) == 1


def test_a_record_of_format_1_opens_whole():
    configure("history_days = 100000")
    add_sample()

    run = history.find_run()

    assert (run.status, run.task, run.final_message) == ("ok", "Fix it", "Fixed")
    assert (run.usage.tokens.total, run.changes["files"]) == (1100, ["a.txt"])
    assert ([check.passed for check in run.checks], len(run.timeline)) == ([True], 9)
    assert "+two" in history.to_html(run)


def test_a_damaged_or_newer_record_is_named_and_hides_no_other():
    with FakeBackend(CapacityError("busy"), CrashError("broke"), "Hi"):
        runs = ExecRunner(backend="fake", capacity_delays=[]).map(["a", "b", "c"], concurrency=1)
    damaged, newer = (history.find_run(run.run_id).path for run in runs[:2])
    damaged.write_bytes(b"\0\0\0\n")
    newer.write_text(newer.read_text().replace('"format": 1', '"format": 2'))

    listed = cli("history", "list", "--json")

    assert [run["id"] for run in json.loads(listed.stdout)] == [runs[2].run_id]
    assert f"the record {damaged} cannot be read" in listed.stderr
    assert "from a newer adk-exec" in cli("history", "show", runs[1].run_id).stderr
    assert history.total_costs(None)[0].unpriced_runs == 3


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("no database" * 99)])
def test_a_lost_index_is_rebuilt(spoil):
    with FakeBackend("Hi"):
        ExecRunner(backend="fake").map(["a", "b"])
    before = history.list_runs()

    spoil(home() / "history/index.sqlite")

    assert history.list_runs() == history.list_runs() == before
    assert len(before) == 2
