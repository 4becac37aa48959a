import contextlib
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from servers import find_programs, running_postgres, three_hosts
from support import ADK_EXEC, eventually, git, survivors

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


@pytest.fixture(scope="session")
def postgres_programs():
    refuse = pytest.fail if IN_CI else pytest.skip
    if not (programs := find_programs()):
        refuse("PostgreSQL is not installed: there is no initdb")
    if os.geteuid() == 0:
        refuse("PostgreSQL does not run as root: use tests/sealed")
    return programs


@pytest.fixture(scope="session")
def postgres_server(postgres_programs):
    with running_postgres(postgres_programs) as server:
        yield server


@pytest.fixture
def cluster(postgres_programs, work):
    """Three hosts, which share with each other and with this process only a database."""
    if subprocess.run(["unshare", "-rn", "true"], check=False).returncode:
        (pytest.fail if IN_CI else pytest.skip)("there are no network namespaces here")
    with three_hosts(postgres_programs, work.parent) as hosts:
        yield hosts


@pytest.fixture
def repository():
    """The current directory, as a git repository with one commit."""
    Path("a.txt").write_text("one\n")
    Path(".gitignore").write_text("ignored*\n")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")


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
