import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg
import pytest
from support import ADK_EXEC, eventually, survivors

IN_CI = bool(os.environ.get("CI"))


@pytest.fixture(autouse=True)
def no_worker_is_left():
    """End this test's workers, and see that they take their agents with them."""
    yield
    for process in psutil.process_iter(["environ", "cmdline"]):
        is_ours = (process.info["environ"] or {}).get("HOME") == os.environ["HOME"]
        if is_ours and "adk_exec.jobs.worker_main" in (process.info["cmdline"] or ()):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGCONT)
                process.terminate()
    eventually(lambda: not survivors())


class Postgres:
    """A server of our own, which listens only on a socket in its folder."""

    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self._environment = {"LC_ALL": "C"}
        self._server = None
        self._names = (f"db{n}" for n in itertools.count())
        options = ["-D", folder, "-U", "us", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([programs / "initdb", *options], check=True, env=self._environment)

    def start(self):
        options = ["-D", self._folder, "-k", self._folder, "-h", "", "-F"]
        self._server = subprocess.Popen(
            [self._programs / "postgres", *options], env=self._environment, cwd="/"
        )
        eventually(self._answers)

    def stop(self):
        """As a crash would: with no checkpoint, and no goodbye to its clients."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    @property
    def is_running(self):
        return self._server is not None and self._server.poll() is None

    def new_database(self):
        with self._connect() as connection:
            connection.execute(f"CREATE DATABASE {(name := next(self._names))}")
        return f"postgresql://us:hunter2@/{name}?host={self._folder}"

    def _connect(self):
        return psycopg.connect(host=self._folder, user="us", dbname="postgres", autocommit=True)

    def _answers(self):
        assert self.is_running
        with contextlib.suppress(psycopg.OperationalError), self._connect():
            return True


@pytest.fixture(scope="session")
def postgres_server():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    refuse = pytest.fail if IN_CI else pytest.skip
    if not found[0]:
        refuse("PostgreSQL is not installed: there is no initdb")
    if os.geteuid() == 0:
        refuse("PostgreSQL does not run as root: use tests/sealed")
    # A socket's path may have only about 100 bytes.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        server = Postgres(Path(found[0]).resolve().parent, folder)
        yield server
        if server.is_running:
            server.stop()


@pytest.fixture
def postgres(postgres_server, isolated):
    """The server, with ADK_EXEC_DATABASE_URL naming an empty database on it."""
    if not postgres_server.is_running:
        postgres_server.start()
    os.environ["ADK_EXEC_DATABASE_URL"] = postgres_server.new_database()
    return postgres_server


@pytest.fixture(params=["sqlite", "postgres"])
def either_database(request):
    if request.param == "postgres":
        request.getfixturevalue("postgres")


@pytest.fixture
def spawn(no_worker_is_left):
    """Start `adk-exec` with these arguments. What still runs at the end is killed."""
    started = []

    def spawn(*arguments, **options):
        started.append(subprocess.Popen([ADK_EXEC, *map(str, arguments)], **options))
        return started[-1]

    yield spawn
    for process in started:
        with process:
            process.kill()
