"""Batches on SQLite, with the worker that starts on demand."""

import asyncio
import json
import os
import signal
import subprocess
from pathlib import Path

import pexpect
import pytest
from pydantic import BaseModel
from support import ADK_EXEC, cli, eventually, fake, fake_codex, is_alive, notes, survivors

from adk_exec import ConfigError, ExecRunner
from adk_exec.jobs import batches, workers

DOUBLE = """
n = given()["n"]
note("ran", n)
if os.path.exists(f"fail{n}"): sys.exit(f"cannot double {n}")
if os.path.exists(f"hang{n}"): hang()
answer({"n": n * 2})
"""


class Number(BaseModel):
    n: int


@pytest.fixture
def command(work):
    (work / "in.jsonl").write_text("".join(f'{{"n": {n}}}\n' for n in range(4)))
    batch = ["batch", "run", "in.jsonl", "--out", "out.jsonl", "--name", "b", "--concurrency", "2"]
    return [*batch, "--", "exec", "--tty=false", "--output-schema={}", fake(DOUBLE)]


def results():
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def test_a_failure_stops_nothing_and_only_retry_runs_it_again(work, command):
    (work / "fail1").touch()

    assert cli(*command).returncode == 1

    rows = results()
    assert [(row["index"], row["status"]) for row in rows] == list(
        enumerate(["ok", "failed", "ok", "ok"])
    )
    assert (rows[3]["output"], rows[3]["usage"]["agent"]) == ({"n": 6}, "exec")
    assert "cannot double 1" in rows[1]["error"]
    assert len(list(work.glob(".adk-exec/*/"))) == 1  # The failed item's files.
    assert "3 ok, 1 failed" in cli("batch", "status", "b").stdout

    (work / "fail1").unlink()
    (work / "out.jsonl").unlink()
    assert (cli(*command).returncode, results()) == (1, rows)
    assert cli("batch", "retry", "b").returncode == 0
    assert [row["output"]["n"] for row in results()] == [0, 2, 4, 6]
    assert sorted(notes("ran")) == [0, 1, 1, 2, 3]
    assert json.loads(cli("batch", "list", "--json").stdout)[0]["state"] == "finished"


def test_changed_inputs_or_options_are_noticed(work):
    runner = ExecRunner([fake(DOUBLE)], output_schema=Number)
    batches.run(runner, [{"n": 1}], name="b")

    with pytest.raises(ConfigError, match="begun with other inputs"):
        batches.run(runner, [{"n": 2}], name="b")
    with pytest.raises(ConfigError, match="begun with other prompt"):
        batches.run(ExecRunner(**runner.options.given(), prompt="Hurry"), [{"n": 1}], name="b")
    [item] = batches.run(runner, [Number(n=2)], name="b", restart=True).items()

    assert item.output == Number(n=4)


@pytest.mark.parametrize("how", ["interrupt", "cancel"])
def test_a_stopped_batch_leaves_no_agent_and_resumes(work, command, how):
    for n in (2, 3):
        (work / f"hang{n}").touch()
    with subprocess.Popen([ADK_EXEC, *command]) as client:
        eventually(lambda: len(notes("hanging")) == 2)
        client.send_signal(signal.SIGINT) if how == "interrupt" else batches.cancel("b")

    assert client.returncode == (130 if how == "interrupt" else 1)
    assert [row.get("error_kind") for row in results()] == [None, None, "not_run", "not_run"]
    eventually(lambda: not any(map(is_alive, notes("hanging"))))
    for n in (2, 3):
        (work / f"hang{n}").unlink()
    assert cli(*command).returncode == 0
    assert sorted(notes("ran")) == [0, 1, 2, 2, 3, 3]


def test_items_run_side_by_side_up_to_the_concurrency():
    body = """
        note("steps", 1)
        while len(open(NOTES + "/steps.jsonl").readlines()) < 3: time.sleep(0.02)
        time.sleep(0.2); note("steps", -1); answer(given())
    """
    runner = ExecRunner([fake(body)], output_schema={})

    batch = asyncio.run(batches.arun(runner, range(7), name="b", concurrency=3))

    assert [item.output for item in batch.items()] == list(range(7))
    steps = notes("steps")
    assert max(sum(steps[:end]) for end in range(len(steps))) == 3


def test_a_job_has_its_command_s_variables_and_stores_no_value():
    body = (
        "print(os.environ['KEY'], file=sys.stderr); answer(os.environ['PLAIN']); sys.exit(given())"
    )
    os.environ["PLAIN"] = "first"
    batches.run(ExecRunner([fake("greet()")]), [{"input": "x"}], name="starts-the-worker")
    os.environ["PLAIN"] = "second"
    runner = ExecRunner([fake(body)], env={"KEY": "sk-very-secret"}, output_schema={})

    good, bad = batches.run(runner, [0, 1], name="b").items()

    assert (good.output, bad.error[-3:]) == ("second", "***")
    stored = [path for path in (Path.home() / ".adk-exec").rglob("*") if path.is_file()]
    assert not [path for path in stored if b"very-secret" in path.read_bytes()]
    assert (Path.home() / ".adk-exec/jobs/jobs.sqlite").stat().st_mode & 0o077 == 0


def test_the_cost_cap_stops_the_batch_and_a_higher_one_resumes_it():
    fake_codex("""begin(); finish('{"output": "Hi"}')""")  # Each costs $0.0031.
    runner = ExecRunner(backend="codex", model="gpt-5.4")

    capped = batches.run(runner, range(4), name="b", concurrency=1, max_cost=0.0062)
    resumed = batches.run(runner, range(4), name="b", max_cost=1)

    assert (capped.state, capped.ok, capped.cost) == ("over budget", 2, 0.0062)
    assert (resumed.state, resumed.ok, len(notes("calls"))) == ("finished", 4, 4)


def test_the_real_codex_classifies_a_spreadsheet_s_rows(model, work):
    (work / "in.csv").write_bytes("\ufeffid;text\r\n1;It crashes\r\n2;Add a thing\r\n".encode())
    (work / "s.json").write_text('{"type": "string", "enum": ["bug", "wish"]}')
    model.script = lambda r: {
        "structured": {"value": "bug" if "crashes" in r["user_text"] else "wish"}
    }
    task = ["codex", "--prompt", "Classify this ticket", "--output-schema-file", "s.json"]

    assert cli("batch", "run", "in.csv", "--out", "out.jsonl", "--", *task).returncode == 0
    assert [(row["output"], row["usage"]["totalTokens"]) for row in results()] == [
        ("bug", 120),
        ("wish", 120),
    ]


def test_a_terminal_shows_progress_and_the_idle_worker_leaves(work, command):
    (work / "fail0").touch()
    env = os.environ | {"TERM": "xterm", "ADK_EXEC_IDLE_SECONDS": "2"}

    with pexpect.spawn(ADK_EXEC, command, env=env, encoding="utf-8", timeout=120) as terminal:
        terminal.expect(r"4/4 done, 1 failed, \$0.00.*left")
        terminal.expect(pexpect.EOF)

    eventually(lambda: not survivors())
    assert workers.list_all() == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"out.jsonl": "in.jsonl"}, "would replace the inputs"),
        ({"out.jsonl": "absent/out.jsonl"}, "cannot write the results"),
        ({"in.jsonl": "absent.jsonl"}, "absent.jsonl cannot be read"),
        ({"2": "0"}, "concurrency must be"),
        ({"--tty=false": "--input=x"}, "--input cannot be used"),
        ({"--tty=false": '--input-schema={"required": ["m"]}'}, "line 4 does not fit"),
    ],
)
def test_a_mistake_runs_nothing(command, change, cause):
    done = cli(*(change.get(word, word) for word in command))

    assert done.returncode == 2
    assert cause in done.stderr
    assert not survivors()
