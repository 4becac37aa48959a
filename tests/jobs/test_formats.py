"""Databases that a release has written open whole, and their queued jobs run.

To write a new format's sample:
    tests/sealed env NEW_SAMPLE=tests/stored/3/queued.json .venv/bin/pytest -k write_a_sample
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
from dbos import DBOS
from sqlalchemy.dialects import sqlite
from support import ADK_EXEC, cli, eventually, fake_codex

from adk_exec import settings
from adk_exec.jobs import batches, cron, teams
from adk_exec.jobs.migration import FORMAT

ROOT = Path(__file__).parents[2]
RELEASED = "1ea4997"
NEW_SAMPLE = os.environ.get("NEW_SAMPLE")
AGENT = ["exec", "--tty=false", "--output-schema={}"]
ECHO = ["sh", "-c", "while [ -e hold ]; do sleep 0.05; done; cp $ADK_EXEC_INPUT $ADK_EXEC_OUTPUT"]


@pytest.fixture(autouse=True)
def codex():
    fake_codex('begin(); finish("Done")')


def engine():
    """Of its own, as the library's would migrate the database."""
    local = f"sqlite:///{settings.state_directory('jobs')}/jobs.sqlite"
    address = os.environ.get("ADK_EXEC_DATABASE_URL", local)
    return sa.create_engine(address.replace("ql:", "ql+psycopg:"), poolclass=sa.NullPool)


def tables(connection):
    found = sa.MetaData()
    found.reflect(connection)
    if connection.dialect.name != "sqlite":
        found.reflect(connection, schema="dbos")
    return {table.name: table for table in found.sorted_tables}


def queue_jobs(program):
    """Leave a batch, a cron job and a message waiting, on a database that has no worker."""
    Path("in.jsonl").write_text("0\n1\n2\n")
    for words in (
        ["cron", "add", *AGENT, "--name=j", "--every=1s", "--input=9", "--", *ECHO],
        ["codex", "--run=r", "--team=worker", "-p", "Lead"],
        ["run", "message", "r", "worker", "-p", "Work", "--async"],
    ):
        assert (done := cli(*words, program=program)).returncode == 0, done.stderr
    batch = ["batch", "run", "in.jsonl", "--out=out", "--name=b", "--concurrency=2"]
    with subprocess.Popen([*program, *batch, "--", *AGENT, "--", *ECHO]) as client:
        eventually(lambda: "is running" in cli("batch", "status", "b", program=program).stdout)
        client.kill()


def assert_jobs_run():
    eventually(lambda: batches.status("b").state == "finished")
    assert [item.output for item in batches.status("b").items()] == [0, 1, 2]
    assert teams.wait("r")
    assert [message.reply for message in teams.messages("r", "worker")] == ["Done"]
    done = eventually(lambda: [one for one in cron.executions("j") if one.ended])
    assert json.loads(done[0].output_json) == {"input": "9"}


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
@pytest.mark.thorough(format=[FORMAT])
def test_a_sample_s_queued_jobs_run(format, either_database, spawn, work):
    text = (ROOT / f"tests/stored/{format}/queued.json").read_text()
    sample = json.loads(text.replace("<root>", str(work.parent)))
    DBOS.migrate(engine().url.render_as_string(hide_password=False))
    with engine().begin() as connection:
        for statement in sample["schema"]:
            connection.exec_driver_sql(statement)
        found = tables(connection)
        for name, rows in sample["rows"].items():
            connection.execute(found[name].insert(), rows)

    spawn("worker")  # It and this process race to migrate.

    assert_jobs_run()


@pytest.fixture
def released(tmp_path):
    """The released command, from git's history."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASED], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy of the project lacks commit {RELEASED}")
    (source := tmp_path / "released").mkdir()
    subprocess.run(["tar", "-xC", source], input=archive.stdout, check=True)
    (source / "launcher").rename(source / "adk_exec/launcher")
    return ["env", f"PYTHONPATH={source}", sys.executable, "-m", "adk_exec"]


@pytest.mark.thorough
def test_a_released_worker_says_so_and_stops_and_its_jobs_go_on(either_database, released, spawn):
    Path("hold").touch()
    with subprocess.Popen([*released, "worker"], stderr=subprocess.PIPE, text=True) as old:
        try:
            assert "is ready" in old.stderr.readline()
            queue_jobs(released)

            assert batches.status("b").total == 3

            assert "has format 2, from a newer adk-exec; upgrade" in old.communicate(timeout=60)[1]
        finally:
            old.kill()
    assert old.returncode == 1
    Path("hold").unlink()
    spawn("worker")
    assert_jobs_run()


if NEW_SAMPLE:

    def test_write_a_sample(postgres, work, request):
        queue_jobs(request.getfixturevalue("released") if "/1/" in NEW_SAMPLE else [ADK_EXEC])
        with engine().connect() as connection:
            found = tables(connection)
            ours = [table for name, table in found.items() if name.startswith("adk_exec_")]
            ours = [table for table in ours if table.name != "adk_exec_objects"]  # Has no rows.
            created = [*map(sa.schema.CreateTable, ours)]
            created += [sa.schema.CreateIndex(index) for table in ours for index in table.indexes]
            # PostgreSQL takes SQLite's spelling too.
            schema = [
                " ".join(str(each.compile(dialect=sqlite.dialect())).split()) for each in created
            ]
            rows = {
                name: [dict(row) for row in connection.execute(table.select()).mappings()]
                for name, table in found.items()
                if name.startswith(("adk_exec_", "workflow_"))
            }
        text = json.dumps(
            {"schema": schema, "rows": {k: v for k, v in rows.items() if v}}, indent=1
        )
        text = text.replace(str(work.parent), "<root>").replace(socket.gethostname(), "host")
        (ROOT / NEW_SAMPLE).write_text(text + "\n")
        assert "ENQUEUED" in text
