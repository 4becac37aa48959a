"""Whatever dies: no item is lost, no finished item runs again, and no agent is orphaned."""

import json
import os
import signal
from collections import Counter
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa
from support import eventually, fake, is_alive, notes

from adk_exec.jobs import batches, workers
from adk_exec.jobs.batches.records import batches as batch_table
from adk_exec.jobs.database import database

# The first two items end at once. The others wait for the file `go`.
AGENT = """
note("ran", given())
if given() >= 2 and not os.path.exists("go"):
    sleeper(start_new_session=True)
    note("held", {"n": given(), "pid": os.getpid(), "guard": os.getppid()})
    while not os.path.exists("go"): time.sleep(0.05)
answer({"n": given(), "pid": os.getpid()})
"""
ITEMS = 6
SHORT_LEASE, LONG_LEASE = "6", "600"


@pytest.fixture
def begin(work, spawn):
    """Start the command, and wait until `held` items are waiting for `go`."""
    (work / "in.jsonl").write_text("".join(f"{n}\n" for n in range(ITEMS)))
    agent = ["--", "exec", "--tty=false", "--output-schema={}", fake(AGENT)]

    def begin(held=2, concurrency=2):
        batch = ["in.jsonl", "--out", "out.jsonl", "--name", "b", "--concurrency", concurrency]
        client = spawn("batch", "run", *batch, *agent)
        eventually(lambda: len(notes("held")) >= held)
        return client

    return begin


@pytest.fixture
def start_worker(spawn, postgres):
    def start_worker(slots=2, lease=LONG_LEASE, **options):
        env = os.environ | {"ADK_EXEC_LEASE_SECONDS": lease}
        return spawn("worker", "--concurrency", slots, env=env, **options)

    return start_worker


def is_listed(worker):
    return worker.pid in [listed.pid for listed in workers.list_all()]


def running():
    return [held for held in notes("held") if is_alive(held["pid"])]


def load():
    """How many agents each worker has."""
    return Counter(psutil.Process(held["guard"]).ppid() for held in running())


def await_second_copies():
    """Of items 2 and 3, with the first ones gone."""
    eventually(lambda: len(notes("held")) == 4 and running() == notes("held")[2:])


def run_to_end(client, twice=()):
    Path("go").touch()
    assert client.wait() == 0
    outputs = [json.loads(line)["output"] for line in Path("out.jsonl").read_text().splitlines()]
    assert [output["n"] for output in outputs] == list(range(ITEMS))
    assert sorted(notes("ran")) == sorted([*range(ITEMS), *twice])
    eventually(lambda: not any(map(is_alive, notes("pids"))))
    return outputs


def test_the_command_replaces_a_killed_on_demand_worker(begin):
    os.environ["ADK_EXEC_LEASE_SECONDS"] = LONG_LEASE
    client = begin()
    record = json.loads((Path.home() / ".adk-exec/jobs/worker.json").read_text())

    os.kill(record["pid"], signal.SIGKILL)

    await_second_copies()
    run_to_end(client, twice=[2, 3])
    assert not Path(record["socket"]).parent.exists()


@pytest.mark.thorough(either_database=["postgres"])
def test_a_batch_outlives_its_killed_command(either_database, spawn, begin):
    if not database().is_local:
        spawn("worker")
    client = begin()

    client.kill()
    Path("go").touch()

    eventually(lambda: batches.status("b").state == "finished")
    run_to_end(spawn(*client.args[1:]))


@pytest.mark.thorough
def test_a_killed_worker_s_jobs_are_taken_over_unaided(start_worker, begin):
    doomed = start_worker(lease=SHORT_LEASE)
    client = begin()
    heir = start_worker()
    eventually(lambda: is_listed(heir))

    doomed.kill()

    await_second_copies()
    assert load() == {heir.pid: 2}
    run_to_end(client, twice=[2, 3])
    assert not is_listed(doomed)


@pytest.mark.thorough
def test_a_stalled_worker_ends_its_copies_when_it_wakes_and_then_works_on(start_worker, begin):
    sleeper = start_worker(lease=SHORT_LEASE)
    client = begin()
    heir = start_worker()

    sleeper.send_signal(signal.SIGSTOP)
    eventually(lambda: load() == {sleeper.pid: 2, heir.pid: 2})
    sleeper.send_signal(signal.SIGCONT)

    await_second_copies()
    eventually(lambda: is_listed(sleeper))
    outputs = run_to_end(client, twice=[2, 3])
    assert {row["pid"] for row in outputs[2:4]} == {held["pid"] for held in notes("held")[2:]}


@pytest.mark.thorough
def test_a_process_that_stalls_in_a_transaction_holds_nobody_up(start_worker, begin):
    os.environ["ADK_EXEC_LEASE_SECONDS"] = "2"  # For this process alone.
    database()
    del os.environ["ADK_EXEC_LEASE_SECONDS"]
    start_worker()
    client = begin()
    attempts = []

    def stall(connection):
        connection.execute(batch_table.update().values(name="b"))
        attempts.append(connection)
        if len(attempts) == 1:
            run_to_end(client)
        return connection.scalar(sa.select(batch_table.c.state))

    assert (database().run(stall), len(attempts)) == ("finished", 2)


@pytest.mark.thorough
def test_sigterm_hands_the_jobs_back_without_the_lease_s_wait(start_worker, begin):
    leaver = start_worker()
    client = begin()
    start_worker()

    leaver.terminate()

    assert leaver.wait() == 0
    assert not any(is_alive(held["pid"]) for held in notes("held")[:2])
    await_second_copies()
    run_to_end(client, twice=[2, 3])


@pytest.mark.thorough
def test_two_workers_keep_their_own_limits_and_ride_out_a_restart(postgres, start_worker, begin):
    small, large = start_worker(1), start_worker(2)
    client = begin(held=3, concurrency=4)
    assert load() == {small.pid: 1, large.pid: 2}

    postgres.stop()
    Path("go").touch()  # So that they finish with nowhere to record it.
    eventually(lambda: not running())
    postgres.start()

    run_to_end(client)
    assert len(notes("held")) == 3


@pytest.mark.thorough
def test_a_worker_outlasts_an_outage_that_is_longer_than_its_lease(
    work, postgres, start_worker, begin
):
    with (work / "log").open("w") as log:
        start_worker(lease=SHORT_LEASE, stderr=log)
    client = begin()

    postgres.stop()
    eventually(lambda: "lease lost" in (work / "log").read_text())
    eventually(lambda: not running())
    eventually(lambda: "waiting: cannot use" in (work / "log").read_text().partition("lost")[2])
    postgres.start()

    await_second_copies()
    run_to_end(client, twice=[2, 3])
    assert "hunter2" not in (work / "log").read_text()
