"""One file of agents, and servers for them. A start takes seconds, so each serves many checks."""

import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import ADK_EXEC, eventually, fake_codex, is_alive, notes

SECRET = "made-up-secret-value"

AGENTS = f"""
from google.adk.apps import App
from google.adk.workflow import Workflow
from adk_exec import ExecAgent
from adk_exec.launcher import launch

coder = ExecAgent("Coder", "Writes code", backend="codex", env={{"API_KEY": "{SECRET}"}})

def shout(node_input):
    if node_input == "Nonsense":
        raise KeyError("no such word")
    return node_input.upper()

flow = Workflow(name="Flow", description="Codes loudly", edges=[("START", coder.clone(), shout)])
shop = App(name="the-shop", root_agent=flow)

if __name__ == "__main__":
    launch(coder)
"""

# The message chooses what it does.
CODEX = """
begin()
tool("echo " + os.environ["API_KEY"])
if "HANG" in prompt:
    sleeper(start_new_session=True)
    hang()
if "FAIL" in prompt:
    fail("the disk is full, says " + os.environ["API_KEY"])
finish("Nonsense" if "RAVE" in prompt else "All done")
"""


@pytest.fixture
def agents(work):
    """Writes agents.py, which holds `coder`, `flow` and `shop`, and returns their secret."""
    fake_codex(CODEX)
    (work / "agents.py").write_text(AGENTS)
    return SECRET


@pytest.fixture
def hanging():
    """Waits until the nth run hangs. Returns a check that none of the runs' processes is left."""

    def wait(nth):
        eventually(lambda: len(notes("hanging")) == nth)
        return lambda: not any(map(is_alive, notes("pids")))

    return wait


@pytest.fixture
def start(agents):
    """Starts `adk-exec launch agents.py:NAME ...` on a free port, and waits for its address."""
    started = []

    def start(name, *arguments, **env):
        log = Path(os.environ["HOME"], f"server-{len(started)}.log")
        with log.open("w") as output:
            command = [ADK_EXEC, "launch", f"agents.py:{name}", *arguments, "--port=0"]
            process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | env)
        started.append(process)

        def port():
            assert process.poll() is None, log.read_text()
            return re.search(r"Serving \S+ at http://\S+:(\d+)\n", log.read_text())

        url = f"http://127.0.0.1:{eventually(port)[1]}"
        return SimpleNamespace(url=url, process=process, log=log.read_text)

    yield start
    for process in started:
        process.kill()
        process.wait()
