"""Choosing an ACP agent, by option, by variable and from a registry."""

import asyncio
import http.server
import json
import os
import threading
from pathlib import Path

import pytest
from acp_support import acp_agent
from support import fake, notes

from adk_exec import ConfigError, ExecRunner, Invocation, ProgramNotFoundError
from adk_exec.backends import Turn
from adk_exec.backends.acp import Acp, registry
from adk_exec.options import Options

TARGETS = [f"{system}-{cpu}" for system in ("linux", "darwin") for cpu in ("x86_64", "aarch64")]
ARCHIVE = "https://example.invalid/tool.tgz"
BINARY = {t: {"cmd": "./dist/tool", "args": ["acp"], "archive": ARCHIVE} for t in TARGETS}
NPX = {"package": "node-agent@1.2", "args": ["--acp"], "env": {"A": "theirs", "B": "theirs"}}


def listing(**distribution):
    agent = {"id": "tool", "name": "The Tool", "distribution": distribution}
    return json.dumps({"agents": [agent]}, indent=1)


@pytest.fixture(autouse=True)
def no_real_registry_or_runner(isolated, monkeypatch):
    monkeypatch.setattr(registry, "DEFAULT_URL", "the-default-address")
    os.environ["PATH"] = str(Path(fake(name="unused")).parent)


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.paths.append(self.path)
            served.may_answer.wait(30)
            self.send_response(200 if self.path == "/registry.json" else 404)
            self.end_headers()
            self.wfile.write(listing(binary=BINARY).encode())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.paths, served.may_answer = [], threading.Event()
        served.url = f"http://127.0.0.1:{served.server_port}"
        served.may_answer.set()
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        yield served
        served.may_answer.set()
        served.shutdown()


def run(**options):
    return ExecRunner(backend="acp", **options).run("Go").final_message


def speaker(name):
    return acp_agent(f"def turn(params): text({name!r})", name)


@pytest.mark.parametrize(
    ("installed", "argv"),
    [
        (["tool", "npx", "uvx"], ["acp"]),
        (["npx", "uvx"], ["--yes", "node-agent@1.2", "--acp"]),
        (["uvx"], ["py-agent==3"]),
    ],
)
def test_the_first_distribution_that_can_run_is_started(installed, argv, work):
    for name in installed:
        speaker(name)
    text = listing(uvx={"package": "py-agent==3"}, npx=NPX, binary=BINARY)
    (work / "r.json").write_text(text, "utf-8-sig", newline="\r\n")

    assert run(acp_agent="the tool", acp_registry_file="r.json", env={"A": "mine"}) == installed[0]

    [call] = notes("calls")
    assert call["argv"] == argv
    assert (call["env"]["A"], "B" in call["env"]) == ("mine", installed[0] == "npx")


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        (None, ConfigError, "r.json cannot be read"),
        ('{"agents": [', ConfigError, "r.json is not valid JSON"),
        ("[]", ConfigError, 'no list of "agents"'),
        ('{"agents": [7, {"id": "tools"}]}', ConfigError, "did you mean 'tools'"),
        (listing(binary={"plan9-mips": {}}), ConfigError, "no distribution for"),
        (listing(npx={"package": "--call"}), ConfigError, '"package" must be a name'),
        (listing(npx={**NPX, "args": "--acp"}), ConfigError, '"args" must be a list'),
        (listing(npx={**NPX, "env": ["A"]}), ConfigError, "r.json: env"),
        (listing(binary=BINARY, npx=NPX), ProgramNotFoundError, f"{ARCHIVE}, or install Node"),
    ],
    ids=range(9),
)
def test_an_unusable_registry_is_explained(text, error, words, work):
    if text:
        (work / "r.json").write_text(text)
    with pytest.raises(error, match=words):
        run(acp_agent="tool", acp_registry_file="r.json")


def test_a_run_fetches_the_registry_once(server):
    code = """
    def turn(params):
        text('{"output": "Hi"}' if Path("seen").exists() else "prose")
        Path("seen").touch()
    """
    acp_agent(code, "tool")
    runner = ExecRunner(backend="acp", acp_agent="tool", acp_registry=f"{server.url}/registry.json")

    assert len(runner.run(Invocation(input={"input": "Ada"})).attempts) == 2
    assert server.paths == ["/registry.json"]


def test_a_failed_fetch_is_explained_without_its_secrets(server):
    for url, words in [
        (f"{server.url}/lost?token=hush", "/lost cannot be fetched.*404"),
        (server.url.replace("//", "//me:hush@"), "no password"),
        ("file:///r.json", "http or https"),
    ]:
        with pytest.raises(ConfigError, match=words) as raised:
            run(acp_agent="tool", acp_registry=url)
        assert "hush" not in str(raised.value)


def test_preparing_leaves_the_loop_free(server, work):
    speaker("tool")
    options = Options(acp_agent="tool", acp_registry=f"{server.url}/registry.json")
    backend = Acp(Turn("Go", options, work, work, os.environ))
    server.may_answer.clear()

    async def prepare():
        preparing = asyncio.create_task(backend.prepare())
        while not server.paths:
            await asyncio.sleep(0.01)
        assert not preparing.done()
        server.may_answer.set()
        await preparing

    asyncio.run(prepare())
    assert (backend.command().argv, len(server.paths)) == (["tool", "acp"], 1)


@pytest.mark.parametrize(
    ("variables", "options", "speaks"),
    [
        ({"HEADLESS_ACP_COMMAND": "'direct' --x"}, {}, "direct"),
        ({"HEADLESS_ACP_AGENT": "tool"}, {}, "tool"),
        ({"ADK_EXEC_ACP_COMMAND": "direct"}, {"acp_agent": "tool"}, "tool"),
        ({"ADK_EXEC_ACP_AGENT": "tool"}, {"acp_command": "direct"}, "direct"),
        ({"ADK_EXEC_ACP_AGENT": "tool"}, {"cmd": ["direct"]}, "direct"),
        ({}, {"acp_agent": "tool", "acp_registry_file": "r.json"}, "npx"),
    ],
)
def test_an_option_wins_over_its_rivals_variable(variables, options, speaks, work):
    for name in ("direct", "tool", "npx"):
        speaker(name)
    (work / "r.json").write_text(listing(npx=NPX))
    os.environ.update(variables, HEADLESS_ACP_REGISTRY_JSON=listing(binary=BINARY))

    assert run(**options) == speaks


def test_the_registrys_variables(server, work):
    speaker("tool"), speaker("npx")
    (work / "r.json").write_text(listing(npx=NPX))
    url = os.environ["ADK_EXEC_ACP_REGISTRY_URL"] = f"{server.url}/registry.json"
    assert run(acp_agent="tool") == "tool"
    os.environ["ADK_EXEC_ACP_REGISTRY_FILE"] = "r.json"
    assert run(acp_agent="tool") == "npx"
    assert run(acp_agent="tool", acp_registry=url) == "tool"


def test_no_agent_two_agents_and_a_broken_variable_are_refused():
    with pytest.raises(ConfigError, match=r"--acp-command.*--acp-agent"):
        run()
    with pytest.raises(ConfigError, match="both set"):
        run(acp_agent="tool", acp_command="direct")
    with pytest.raises(ConfigError, match=r"HEADLESS_ACP_COMMAND.*cannot be split"):
        run(env={"HEADLESS_ACP_COMMAND": "'open"})
