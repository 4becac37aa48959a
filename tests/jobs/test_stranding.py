"""A job makes progress or shows why not, whatever has broken, and Ctrl-C ends every wait."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from servers import NOT_ROOT, TOOLS, Namespaces
from support import ADK_EXEC, cli, eventually, fake, fake_codex, notes

from adk_exec import ExecRunner
from adk_exec.jobs import batches, cron, workers
from adk_exec.jobs.database import database

LEASE = 4
# Two leases, and the time that a busy machine takes to start the processes that say so.
PATIENCE = 2 * LEASE + 20
WORK = 'note("ran", {}); time.sleep(0.3); '


class Scene:
    """A batch, a cron job and a team, each with a command that waits for it."""

    def __init__(self, stack, inside=()):
        self._stack, self._inside = stack, inside
        os.environ["ADK_EXEC_LEASE_SECONDS"] = str(LEASE)
        self.waiting, self.logs = {}, {}
        hold = 'while os.path.exists("hold"): time.sleep(0.05)\n'
        self._item = fake(WORK.format("given()") + "\n" + hold + "answer(given())")
        fake_codex(
            'begin()\nif "Lead" not in prompt:\n    note("ran", "turn")\n    ' + hold + "finish()"
        )

    def command(self, *arguments):
        return cli(*arguments, program=(*self._inside, ADK_EXEC))

    def begin(self):
        Path("hold").touch()
        agent, item = ["exec", "--tty=false", "--output-schema={}"], self._item
        Path("in.jsonl").write_text("".join(f"{n}\n" for n in range(6)))
        self.command("cron", "add", *agent, "--name=j", "--every=1h", "--input=9", item)
        self.command("codex", "--run=r", "--node=n", "-p", "Lead")
        self._wait("batch", "run", "in.jsonl", "--out=out", "--name=b", "--", *agent, item)
        self._wait("cron", "run", "j")
        self._wait("run", "message", "r", "n", "-p", "Work")
        eventually(lambda: all(each in notes("ran") for each in (0, {"input": "9"}, "turn")))

    def _wait(self, kind, *arguments):
        self.logs[kind] = Path.home() / f"{kind}.log"
        with self.logs[kind].open("w") as log:
            command = [*self._inside, ADK_EXEC, kind, *arguments]
            self.waiting[kind] = self._stack.enter_context(subprocess.Popen(command, stderr=log))
        self._stack.callback(self.waiting[kind].kill)

    def shows(self, cause):
        """Both each waiting command and each kind's status."""
        eventually(lambda: all(cause in log.read_text() for log in self.logs.values()), PATIENCE)
        for words in (["batch", "status", "b"], ["cron", "view", "j"], ["run", "view", "r"]):
            done = self.command(*words)
            assert cause in done.stdout + done.stderr

    def goes_on(self):
        """The items that were interrupted start again."""
        before = len(notes("ran"))
        eventually(lambda: len(notes("ran")) >= before + 3, PATIENCE)

    def finish(self):
        Path("hold").unlink()
        codes = {kind: command.wait(90) for kind, command in self.waiting.items()}
        assert codes == dict.fromkeys(codes, 0), [log.read_text() for log in self.logs.values()]
        rows = map(json.loads, Path("out").read_text().splitlines())
        assert [row["output"] for row in rows] == list(range(6))


def worker_process():
    def find():
        for process in psutil.process_iter(["environ", "cmdline"]):
            is_ours = (process.info["environ"] or {}).get("HOME") == os.environ["HOME"]
            if is_ours and "adk_exec.jobs.worker_main" in (process.info["cmdline"] or ()):
                with contextlib.suppress(psutil.Error):
                    if process.children():
                        return process
        return None

    return eventually(find)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def small_disk(stack, work):
    """A state directory of 12 MB: the command that enters its namespace, and its path for us."""
    (disk := work.parent / "disk").mkdir()
    inside = Namespaces(stack, ["unshare", "--map-root-user", "--mount"])
    inside.run(f"mount -t tmpfs -o size=12m none {disk}", "-m")
    os.environ["ADK_EXEC_HOME"] = str(disk)
    entry = [*inside.entry("-m"), f"--wdns={work}", *NOT_ROOT]
    return entry, Path(f"/proc/{inside.pid}/root{disk}")


def kill(scene, _):
    worker_process().kill()
    scene.goes_on()


def stall(scene, place):
    (worker := worker_process()).suspend()
    scene.shows("does not answer" if isinstance(place, Path) else "no worker is running")
    worker.resume()
    scene.goes_on()


def fill_disk(scene, disk):
    subprocess.run(f"cat /dev/zero > {disk}/fill", shell=True, env=TOOLS, check=False)
    # SQLite goes on in the room that its log has, until a reader keeps it from starting over.
    with subprocess.Popen([sys.executable, "-c", FILL_LOG, disk], stdin=subprocess.PIPE):
        scene.shows("is full")
    (disk / "fill").unlink()
    scene.goes_on()


FILL_LOG = """
import contextlib, os, sqlite3, sys
os.chdir(sys.argv[1] + "/jobs")
reader, writer = (sqlite3.connect("jobs.sqlite", timeout=30, isolation_level=None) for _ in "ab")
reader.execute("BEGIN").execute("SELECT * FROM adk_exec_facts").fetchall()
with contextlib.suppress(sqlite3.OperationalError):
    while True:
        writer.execute("REPLACE INTO adk_exec_facts VALUES ('filler', hex(randomblob(8)))")
sys.stdin.read()
"""


def remove_files(scene, disk):
    record = json.loads((disk / "jobs/worker.json").read_text())
    shutil.rmtree(Path(record["socket"]).parent)
    for name in ("worker.json", "worker.log"):
        (disk / "jobs" / name).unlink()
    eventually((disk / "jobs/worker.json").exists, PATIENCE)


def freeze(scene, postgres):
    with postgres.frozen():
        scene.shows("cannot use the database")
    scene.goes_on()


@pytest.mark.thorough
@pytest.mark.timeout(400)
@pytest.mark.parametrize(("where", "seed"), [("sqlite", 1), ("postgres", 2)])
def test_under_mixed_faults_every_job_goes_on_or_shows_its_cause(
    where, seed, stack, spawn, request
):
    if where == "sqlite":
        entry, place = request.getfixturevalue("small_disk")
        scene, faults = Scene(stack, entry), [kill, stall, fill_disk, remove_files]
    else:
        place, scene = request.getfixturevalue("postgres"), Scene(stack)

        def kill_and_replace(scene, _):
            worker_process().kill()
            spawn("worker")
            scene.goes_on()

        faults = [kill_and_replace, stall, freeze]
        spawn("worker")
    scene.begin()

    for fault in random.Random(seed).sample(faults, len(faults)):
        fault(scene, place)

    scene.finish()


@pytest.mark.thorough
def test_ctrl_c_ends_every_wait_for_a_frozen_database(postgres, spawn, stack):
    scene = Scene(stack)
    os.environ["ADK_EXEC_LEASE_SECONDS"] = "600"
    spawn("worker")
    scene.begin()
    lead = spawn("codex", "--run=r", "--node=other", "-p", "Work")
    eventually(lambda: notes("ran").count("turn") == 2)
    commands = [*scene.waiting.values(), lead, spawn("run", "wait", "r")]
    eventually(lambda: len(psutil.Process(commands[-1].pid).net_connections("unix")) > 2)

    with postgres.frozen():
        time.sleep(0.5)  # So that each is waiting for an answer.
        for command in commands:
            command.send_signal(signal.SIGINT)
        assert [command.wait(30) for command in commands] == [130] * 5

    assert "`adk-exec batch cancel b` stops it" in scene.logs["batch"].read_text()


@pytest.mark.thorough
def test_a_removed_database_ends_its_worker_and_each_wait(stack):
    (scene := Scene(stack)).begin()
    worker = worker_process()

    shutil.rmtree(Path.home() / ".adk-exec")

    for kind, command in scene.waiting.items():
        assert command.wait(30)
        assert "has been removed" in scene.logs[kind].read_text()
    eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    Path("hold").unlink()
    assert batches.run(ExecRunner([fake()]), [{"input": "Ada"}], name="b").ok == 1


def test_a_job_that_its_live_worker_has_dropped_is_put_back():
    os.environ["ADK_EXEC_LEASE_SECONDS"] = "6"
    cron.add(ExecRunner([fake()]), "Ada", every="1h", name="j")
    eventually(workers.list_all)
    dropped = """UPDATE workflow_status SET status = 'PENDING',
        executor_id = (SELECT id FROM adk_exec_workers)"""

    database().run(lambda connection: connection.exec_driver_sql(dropped))

    assert eventually(lambda: cron.executions("j"))[0].number == 1
