"""Our equipment beside the user's own settings, and our MCP client."""

import base64
import json
import os
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pytest
from mcp_support import STDIO

from adk_exec import ConfigError, CrashError, ExecRunner, Tool
from adk_exec.testing import ScriptedModel

pytestmark = pytest.mark.thorough
newer_only = pytest.mark.parametrize("release", ["pi"])

GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
# It has sessions, and answers with event streams.
SDK_SERVER = """
import socket, uvicorn
from mcp.server.mcpserver import MCPServer
server = MCPServer("sdk", instructions="Count in herons.")
@server.tool(name="add.up")
def add(a: int, b: int | None = None) -> str:
    return f"{a + b} herons"
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
"""


def own(name):
    return Path.home() / ".pi/agent" / name


def test_instructions_that_name_a_file_stay_text_and_join_the_user_s(runner, model, work):
    own("APPEND_SYSTEM.md").write_text("The user's own words.")
    (notes := work / "notes.txt").write_text("A file that nobody attached.")
    (work / "a.gif").write_bytes(GIF)
    events = []

    runner.run("Go.", append_system_prompt=str(notes), files=["a.gif"], on_event=events.append)

    system = json.loads(model.requests[0]["raw"])["messages"][0]["content"]
    assert ("The user's own words." in system, system.count(str(notes))) == (True, 1)
    assert "nobody attached" not in system
    is_warned = any(e.kind == "notice" and "leaves out" in e.text for e in events)
    assert is_warned == ("image_url" not in model.requests[0]["raw"])


def test_an_endpoint_gets_no_login_or_header_and_its_key_and_model_are_verbatim(runner, work):
    own("auth.json").write_text(json.dumps({"openai": {"type": "api_key", "key": "made-up"}}))
    providers = {"openai": {"baseUrl": "http://127.0.0.1:1", "headers": {"x-own": "made-up"}}}
    own("models.json").write_text(json.dumps({"providers": providers}))
    (work / ".pi").mkdir()
    (work / ".pi/settings.json").write_text('{"defaultProvider": "openai"}')
    os.environ.update(dict.fromkeys(["OPENAI_ORG_ID", "OPENAI_PROJECT_ID"], "made-up"))
    os.environ.update(OPENAI_CUSTOM_HEADERS="x-own: made-up", OPENAI_ADMIN_KEY="made-up")
    os.environ.update(LOCAL="!echo $HOME", PI_CODING_AGENT_PROVIDER="openai")

    with ScriptedModel() as local:
        runner.run("Go.", base_url=local.url, api_key_env="LOCAL", model="openai/gpt-5:high")

    [request] = local.requests
    assert request["model"] == "openai/gpt-5:high"
    assert "Bearer !echo $HOME" in request["headers"].values()
    assert "made-up" not in str(request)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--provider", "openai"], {"base_url": "http://127.0.0.1:1", "model": "m"}),
        (["--continue"], {"resume": "0199", "fork": True}),
    ],
)
def test_a_flag_that_would_override_an_option_is_refused(flags, options):
    with pytest.raises(ConfigError, match=flags[0]):
        ExecRunner(backend="pi", extra_args=flags).preview("Go.", **options)


@newer_only
@pytest.mark.skipif(version("mcp").startswith("1."), reason="it needs version 2 of the SDK")
def test_servers_work_beside_the_user_s_and_one_that_has_ended_starts_again(runner, model):
    theirs = STDIO | {"env": {"DOCS_TOKEN": "theirs"}, "exposure": "direct"}
    own("mcp.json").write_text(json.dumps({"mcpServers": {"own": theirs, "local": theirs}}))
    script = 'echo $$ > pid; exec "$0" "$@"'
    local = {"command": "sh", "args": ["-c", script, STDIO["command"], *STDIO["args"]]}

    def lookup(server):
        return {"tool": f"mcp__{server}__lookup", "args": {"word": "it"}}

    def add(request):
        [name] = [tool for tool in request["tools"] if tool.startswith("mcp__sdk__add_up_")]
        return {"tool": name, "args": {"a": 40, "b": 2}}

    steps = iter([lookup("own"), {"shell": "kill $(cat pid); sleep 0.5"}, lookup("local"), add])

    def reply(request):
        step = next(steps, {"text": "Done."})
        return step(request) if callable(step) else step

    model.script = reply
    with subprocess.Popen([sys.executable, "-c", SDK_SERVER], stdout=subprocess.PIPE) as sdk:
        try:
            url = f"http://127.0.0.1:{int(sdk.stdout.readline())}/mcp/"
            servers = {"local": local | {"env": {"DOCS_TOKEN": "ours"}}, "sdk": {"url": url}}
            runner.run("Go.", mcp_servers=servers, allow="yolo")
        finally:
            sdk.kill()

    first, _, *rest = model.requests[-1]["tool_results"]
    assert [first, *rest] == ["Found it with theirs.", "Found it with ours.", "42 herons"]
    assert "Count in herons." in model.requests[0]["raw"]


@pytest.mark.parametrize("release", ["older-pi"])
def test_the_older_pi_has_lent_tools_and_says_where_it_cannot_have_servers(runner, model):
    async def roll(arguments):
        return "Rolled a six."

    model.reply({"tool": "mcp__host__roll"}, {"text": "Done."})
    runner.run("Go.", tools=[Tool("roll", "Roll a die.", {}, roll)], allow="read-only")
    with pytest.raises(CrashError, match=r"'local' cannot be used.* too old"):
        runner.run("Go.", mcp_servers={"local": STDIO})

    assert [request["tool_results"] for request in model.requests] == [[], ["Rolled a six."]]


@newer_only
def test_a_server_that_cannot_be_reached_is_named_and_its_address_is_not(runner, model):
    with pytest.raises(CrashError, match="'far' cannot be used") as raised:
        runner.run("Go.", mcp_servers={"far": {"url": f"{model.url}/mcp?key=made-up"}})

    assert "made-up" not in str(raised.value)


@newer_only
def test_a_fork_is_cut_in_the_user_s_session_folder_and_may_have_more_tools(runner, model, work):
    os.environ["PI_CODING_AGENT_SESSION_DIR"] = "~/kept"
    with runner.session(allow="read-only") as session:
        session.run("Remember the heron.")
        between = time.time()
        session.run("Remember the otter.")
        model.reply({"shell": "touch a.txt"}, {"text": "Done."})

        runner.run("Go.", resume=session.session_id, fork=True, fork_at=between, allow="yolo")

    text = model.requests[-1]["user_text"]
    assert ("heron" in text, "otter" in text, (work / "a.txt").exists()) == (True, False, True)
    with pytest.raises(ConfigError, match="no session 'unknown'"):
        runner.run("Go.", resume="unknown", fork=True, fork_at=between)
