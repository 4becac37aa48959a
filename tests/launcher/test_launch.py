"""`launch(agent)` and `adk-exec launch`."""

import json
import sys

import pytest
from support import cli, fake, notes

from adk_exec import ConfigError
from adk_exec.adk import load_agent

GREETER = """
from adk_exec import ExecAgent
from adk_exec.launcher import launch

greeter = ExecAgent("Greeter", "Greets a person", ["fake-agent"])

if __name__ == "__main__":
    launch(greeter)
"""
TLS_CLIENT = """
import asyncio, socket

async def connect():
    ours, theirs = socket.socketpair()
    theirs.shutdown(socket.SHUT_WR)
    try:
        await asyncio.open_connection(sock=ours, ssl=True, server_hostname="localhost")
    except ConnectionError:
        return "TLS handshake" if theirs.recv(1) == b"\\x16" else "something else"
"""
TLS_AGENT = """
from google.adk.workflow import Workflow

root_agent = Workflow(name="Secure", edges=[("START", connect)])
"""
STANDALONE = (sys.executable, "greeter.py")
HELLO = {"output": "Hello, Ada!"}


@pytest.fixture(autouse=True)
def greeter(work):
    (work / "greeter.py").write_text(GREETER)


def test_it_runs_the_agent_in_the_work_directory(work):
    fake("print('thinking'); greet()")
    (work / "there").mkdir()

    done = cli("--input", "Ada", "--work-dir", "there", "--debug", program=STANDALONE)

    assert json.loads(done.stdout) == HELLO
    assert "thinking" in done.stderr
    assert notes("calls")[0]["cwd"] == str(work / "there")


def test_a_pause_is_a_failure_that_gives_the_question(work):
    (work / "flow.py").write_text(
        "from google.adk.events import RequestInput\n"
        "from google.adk.workflow import Workflow\n"
        "def which(): yield RequestInput(message='Which branch?')\n"
        "root_agent = Workflow(name='Flow', edges=[('START', which)])\n"
    )

    done = cli("launch", "flow.py", "--input", "go")

    assert (done.returncode, done.stdout) == (1, "")
    assert (
        "Flow paused before it finished, and waits for an answer to: Which branch?" in done.stderr
    )


def test_a_timeout_ends_it():
    fake("hang()")

    done = cli("--input", "Ada", "--timeout", "1", program=STANDALONE)

    assert (done.returncode, done.stdout) == (124, "")


@pytest.mark.thorough
def test_it_describes_itself_and_serves_the_other_commands():
    schemas = json.loads(cli("--print-schema", program=STANDALONE).stdout)
    help_text = cli("--help", program=STANDALONE).stdout

    assert (schemas["input"]["required"], schemas["output"]["required"]) == (["input"], ["output"])
    assert "Greets a person" in help_text
    assert "quickstart" in help_text
    assert json.loads(cli("exec", fake(), "--input=Ada", program=STANDALONE).stdout) == HELLO


def test_a_launcher_is_itself_an_agent_under_the_contract():
    fake()

    assert json.loads(cli("exec", "--input=Ada", "--", *STANDALONE).stdout) == HELLO


def test_a_file_is_launched_by_name(work):
    fake()
    (work / "two.py").write_text(GREETER + "other = ExecAgent('Other', 'Is absent', ['absent'])")

    assert json.loads(cli("launch", "two.py:greeter", "--input", "Ada").stdout) == HELLO
    unnamed = cli("launch", "two.py", "--input", "Ada")
    assert (unnamed.returncode, "choose one, as two.py:NAME" in unnamed.stderr) == (2, True)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "there is no file"),
        ("x = 1", "defines no agent"),
        ("x = 1\n1 / 0", "bad.py:2 cannot be loaded: ZeroDivisionError"),
    ],
)
def test_a_file_that_cannot_be_launched_is_explained(work, monkeypatch, source, cause):
    monkeypatch.syspath_prepend(work)  # So that what loading adds is undone.
    if source:
        (work / "bad.py").write_text(source)

    with pytest.raises(ConfigError, match=cause):
        load_agent("bad.py")


def test_a_launched_agent_can_use_asyncios_tls(work):
    (work / "secure.py").write_text(TLS_CLIENT + TLS_AGENT)

    done = cli("launch", "secure.py", "--input", "go")

    assert json.loads(done.stdout) == {"output": "TLS handshake"}


def test_a_one_shot_command_leaves_asyncio_its_tls(work):
    """A backend from a plugin runs in that process."""
    (work / "client.py").write_text(TLS_CLIENT)
    (work / "command.py").write_text(
        "from adk_exec.launcher import main\n"
        "try: main()\n"
        "finally: import asyncio, client; print(asyncio.run(client.connect()))\n"
    )

    done = cli("exec", "--input=Ada", fake(), program=(sys.executable, "command.py"))

    assert done.stdout.endswith("TLS handshake\n")
