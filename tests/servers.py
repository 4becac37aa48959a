"""A PostgreSQL server of our own, and hosts that reach it over a link that can be cut."""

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
from support import ADK_EXEC, eventually

NOT_ROOT = ["unshare", "--map-user=1000", "--map-group=1000"]
TOOLS = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}


def find_programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return found[0] and Path(found[0]).resolve().parent


class Postgres:
    """A server of our own, on a socket in its folder and, given one, in a network namespace."""

    def __init__(self, programs, folder, network=()):
        self.programs, self._folder, self._network = programs, folder, network
        self._environment = TOOLS | {"LC_ALL": "C"}
        self._server = None
        self._names = (f"db{n}" for n in itertools.count())
        options = ["-D", folder, "-U", "us", "-A", "trust", "-E", "UTF8", "--no-sync"]
        quiet = {"env": self._environment, "stdout": subprocess.DEVNULL}
        subprocess.run([programs / "initdb", *options], check=True, **quiet)
        with Path(folder, "pg_hba.conf").open("a") as rules:
            rules.write("host all all 10.9.0.0/16 trust\n")

    def start(self):
        addresses = "0.0.0.0" if self._network else ""
        options = ["-D", self._folder, "-k", self._folder, "-h", addresses, "-F"]
        self._server = subprocess.Popen(
            [*self._network, self.programs / "postgres", *options], env=self._environment, cwd="/"
        )
        eventually(self._answers)

    def stop(self):
        """As a crash would: with no checkpoint, and no goodbye to its clients."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    @contextlib.contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers."""
        self._server.send_signal(signal.SIGSTOP)
        processes = [server := psutil.Process(self._server.pid), *server.children()]
        try:
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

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


@contextlib.contextmanager
def running_postgres(programs, *network):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        server = Postgres(programs, folder, *network)
        server.start()
        try:
            yield server
        finally:
            if server.is_running:
                server.stop()


class Namespaces:
    """They last as long as a process that does nothing."""

    def __init__(self, stack, command):
        self._holder = subprocess.Popen(
            [*command, "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=TOOLS,
            cwd="/",
        )
        stack.enter_context(self._holder)
        assert self._holder.stdout.readline()
        self.pid = self._holder.pid

    def entry(self, *kinds):
        return ["nsenter", "-t", str(self.pid), "--preserve-credentials", "-U", *kinds]

    def run(self, script, *kinds):
        subprocess.run([*self.entry(*kinds), "sh", "-ec", script], check=True, env=TOOLS)


class Host:
    """It has the paths of the test's home and current directory, with files of its own there."""

    def __init__(self, stack, hub, number, root, database):
        self.name, self._stack, self._hub = f"host{number}", stack, hub
        self.home, self.work = root / self.name / "home", root / self.name / "work"
        for folder in (self.home / "tmp", self.home / "bin", self.work):
            folder.mkdir(parents=True)
        self.log = root / self.name / "worker.log"
        self._inside = Namespaces(stack, [*hub.entry(), "unshare", "--net", "--mount", "--uts"])
        hub.run(
            f"""ip link add {self.name} type veth peer name eth0 netns {self._inside.pid}
            ip address add 10.9.{number}.1/24 dev {self.name}; ip link set {self.name} up""",
            "-n",
        )
        self._inside.run(
            f"""hostname {self.name}; ip link set lo up
            ip address add 10.9.{number}.2/24 dev eth0; ip link set eth0 up
            mount --bind {self.home} {root}/home; mount --bind {self.work} {root}/work""",
            *("-n", "-m", "-u"),
        )
        self._address = f"postgresql://us@10.9.{number}.1/{database}"
        self._programs = root / "home/bin"

    def start_worker(self, slots=1, program=(ADK_EXEC,), **variables):
        command = [*self._inside.entry("-n", "-m", "-u"), *NOT_ROOT, *program, "worker"]
        path = f"{self._programs}:{os.environ['PATH']}"
        with self.log.open("a") as log:
            worker = subprocess.Popen(
                [*command, "--concurrency", str(slots)],
                env=os.environ | {"ADK_EXEC_DATABASE_URL": self._address, "PATH": path} | variables,
                stderr=log,
            )
        self._stack.callback(worker.wait)
        self._stack.callback(worker.terminate)
        return worker

    def set_link(self, state):
        self._hub.run(f"ip link set {self.name} {state}", "-n")


@contextlib.contextmanager
def three_hosts(programs, root):
    """`root` holds home and work. This process reaches the database through its socket."""
    with contextlib.ExitStack() as stack:
        hub = Namespaces(stack, ["unshare", "--map-root-user", "--net"])
        server = stack.enter_context(running_postgres(programs, [*hub.entry("-n"), *NOT_ROOT]))
        os.environ["ADK_EXEC_DATABASE_URL"] = server.new_database()
        yield [Host(stack, hub, number, root, "db0") for number in (1, 2, 3)]
