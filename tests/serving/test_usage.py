"""Help, and what stops a server from starting."""

import socket
import sys

import pytest
from support import cli

from adk_exec import ExecAgent
from adk_exec.launcher import launch

COMMANDS = ["console", "web", "api", "a2a", "mcp"]


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `launch` in this process, and returns the exit code and what it printed."""
    monkeypatch.setattr("adk_exec.launcher.serving.quiet_adk", lambda debug: None)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            launch(ExecAgent("Coder", "Writes code", ["absent"]), arguments)
        return ended.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_is_listed_and_has_an_example(command, name):
    assert f"\n  {name} " in command("--help")[1]
    assert f"launch reviewer.py {name}" in command(name, "-h")[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a2a", "--host=0.0.0.0"], "needs a token: set ADK_EXEC_SERVER_TOKEN"),
        (["a2a", "--token-file=absent"], "--token-file absent"),
        (["a2a", "--port=70000"], "from 0 to 65535"),
        (["a2a", "--port=0", "--session-db=sqlite:///absent/chat.db"], "cannot be opened"),
        (["console", "--session-db=chat.db"], "must be a URI"),
        (["console", "--session-db=absent://ada:hunter2@/chat"], "cannot be opened"),
        (["mcp", "--work-dir=absent"], "absent"),
    ],
)
def test_a_mistake_is_explained(command, arguments, cause):
    code, said = command(*arguments)

    assert code == 2
    assert cause in said
    assert "hunter2" not in said


def test_a_port_in_use_is_explained(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, said = command("a2a", f"--port={taken.getsockname()[1]}")

    assert (code, "is in use" in said) == (2, True)


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "a2a", None)

    assert "pip install 'adk-exec[a2a]'" in command("a2a")[1]


def test_with_no_agent_it_says_how_to_give_one():
    done = cli("web")

    assert (done.returncode, "adk-exec launch FILE web" in done.stderr) == (2, True)
