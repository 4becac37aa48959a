"""Reaching the database, setting it up, and jobs that a worker cannot do."""

import asyncio
import os
import socket
import subprocess

import pytest
import sqlalchemy as sa
from support import cli, eventually, fake, fake_codex, notes

from adk_exec import CrashError, ExecRunner
from adk_exec.jobs import batches, leases, workers
from adk_exec.jobs.batches import records
from adk_exec.jobs.batches import work as item_work
from adk_exec.jobs.context import JobContext
from adk_exec.jobs.database import database, facts

ECHO = 'note("ran", given()); answer(given())'


def execute(statement):
    database().run(lambda connection: connection.execute(statement))


def refuse_updates(condition):
    """A fault that comes every time, in recording what became of an item."""
    batches.list_all()
    trigger = f"""CREATE TRIGGER fault BEFORE UPDATE ON adk_exec_items WHEN {condition}
        BEGIN SELECT RAISE(ABORT, 'out of order'); END"""
    execute(sa.text(trigger))


@pytest.mark.thorough
def test_first_commands_may_race_on_an_empty_database(either_database, work, spawn):
    (work / "in.jsonl").write_text("0\n1\n")
    agent = ["--", "exec", "--tty=false", "--output-schema={}", fake(ECHO)]
    if "ADK_EXEC_DATABASE_URL" in os.environ:
        spawn("worker")

    clients = [
        spawn("batch", "run", "in.jsonl", "--out", out, *agent, stderr=subprocess.PIPE, text=True)
        for out in ("same", "same", "other")
    ]

    said = [client.communicate()[1] for client in clients]
    assert [client.returncode for client in clients] == [0, 0, 0], said
    assert sorted(notes("ran")) == [0, 0, 1, 1]
    assert len(workers.list_all()) == 1


@pytest.mark.parametrize(
    ("command", "address", "cause"),
    [
        ("batch list", "postgresql://us:hunter2@127.0.0.1:{port}/db", "onnection refused"),
        ("worker", "postgres://us@127.0.0.1:{port}/db?password=hunter2", "onnection refused"),
        ("batch list", "postgresql://us:hunter2@127.0.0.1:{port}/db?a=b", 'option "a"'),
        ("batch list", "postgresql://us:a@hunter2@127.0.0.1:{port}/db", "%40"),
        ("batch list", "postgresql://us:hunter2/db", "must have the form"),
        ("worker", "mysql://us:hunter2@127.0.0.1:{port}/db", "must have the form"),
    ],
)
def test_a_bad_address_is_named_without_its_password(command, address, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        os.environ["ADK_EXEC_DATABASE_URL"] = address.format(port=closed.getsockname()[1])
        done = cli(*command.split())

    assert done.returncode
    assert cause in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_newer_format_is_refused(either_database):
    execute(facts.update().values(value="3"))

    for done in (cli("batch", "list"), cli("worker")):
        assert done.returncode
        assert "has format 3, from a newer adk-exec" in done.stderr
        assert "hunter2" not in done.stderr


def test_an_item_that_cannot_be_recorded_fails_alone():
    refuse_updates("NEW.position = 1 AND NEW.status = 'ok'")
    runner = ExecRunner([fake(ECHO)], output_schema={})
    seen = set()

    batch = batches.run(
        runner, range(3), name="b", on_progress=lambda _: seen.update(leases_held())
    )

    assert [item.status for item in batch.items()] == ["ok", "failed", "ok"]
    assert "out of order" in list(batch.items())[1].error
    assert (sorted(notes("ran")), len(seen)) == ([0, 1, 2], 1)


def leases_held():
    return database().run(leases.live_workers)


@pytest.mark.thorough
def test_a_job_that_is_given_up_stops_its_batch_with_the_cause():
    refuse_updates("NEW.status IN ('ok', 'failed')")
    runner = ExecRunner([fake(ECHO)], output_schema={})

    with pytest.raises(CrashError, match=r"the batch b was stopped, as .*out of order"):
        batches.run(runner, [0], name="b")

    assert "out of order" in cli("worker", "--list").stderr
    execute(sa.text("DROP TRIGGER fault"))
    assert batches.run(runner, [0], name="b").ok == 1


def test_a_job_of_an_unknown_kind_is_given_up_by_name(postgres, spawn):
    db = database()
    db.run(lambda connection: db.enqueue(connection, "odd", "novelty"))

    worker = spawn("worker")

    assert "no job of the kind novelty" in eventually(workers.list_broken)["odd"]
    assert worker.poll() is None


def test_a_worker_given_up_for_dead_cannot_take_an_item_back():
    row = {"batch": "b", "position": 0, "input": "0", "status": "active", "job_id": "j"}
    execute(records.items.insert().values(**row, worker="heir"))

    with pytest.raises(leases.LeaseLost):
        asyncio.run(item_work.run_item(JobContext(database(), "sleeper"), "b", 0, "j"))

    assert database().rows(sa.select(records.items.c.worker)) == [("heir",)]


def test_items_that_wait_for_a_slot_do_not_start_past_the_cost_cap(postgres, spawn):
    fake_codex("""begin(); finish('{"output": "Hi"}')""")  # Each costs $0.0031.
    runner = ExecRunner(backend="codex", model="gpt-5.4")
    spawn("worker", "--concurrency", 1)

    capped = batches.run(runner, range(3), name="b", concurrency=3, max_cost=0.0031)
    resumed = batches.run(runner, range(3), name="b", max_cost=1)

    assert (capped.state, capped.ok, capped.failed) == ("over budget", 1, 0)
    assert (resumed.ok, len(notes("calls"))) == (3, 3)
