"""Equipping the real gemini, which takes most settings only from a home of its own."""

import json
import os
import re
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
from mcp_support import STDIO, Handler
from support import put, survivors

from adk_exec import ConfigError, CrashError, ExecRunner
from adk_exec.testing import ScriptedModel

pytestmark = pytest.mark.usefixtures("nothing_is_left_running")
thorough = pytest.mark.thorough
GIF = b"GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff;"


@pytest.fixture
def nothing_is_left_running(model):
    yield
    assert survivors() == []


@pytest.fixture
def runner():
    return ExecRunner(backend="gemini", timeout=120, capacity_delays=[])


@thorough
def test_what_is_the_user_s_applies_and_what_gemini_writes_stays_theirs(runner, model):
    settings = put("~/.gemini/settings.json", {"mcpServers": {"own": STDIO | {"trust": True}}})
    put(settings, "// Mine.\n" + settings.read_text())
    before = settings.read_text()
    memory = put("~/.gemini/GEMINI.md", "A stray ` and\n@./more/style.md\n")
    put("~/.gemini/more/style.md", "Indent like a stoat.")
    login = put("~/.gemini/oauth_creds.json", "old")
    as_gemini_would = (
        "cd $GEMINI_CLI_HOME/.gemini; echo new >t; mv t oauth_creds.json; echo 1 >fresh.json; "
        "echo Likes otters. >>GEMINI.md"
    )
    model.reply({"shell": as_gemini_would}, {"text": "Done"})

    extra = "Tell `@me` and @you."
    first = runner.run("Remember the heron.", allow="yolo", append_system_prompt=extra)

    system = json.dumps(json.loads(model.requests[0]["raw"])["systemInstruction"])
    assert extra in system
    assert "Indent like a stoat." in system
    assert "mcp_own_lookup" in model.requests[0]["tools"]
    assert memory.read_text() == "A stray ` and\n@./more/style.md\nLikes otters.\n"
    assert (login.read_text(), login.with_name("fresh.json").read_text()) == ("new\n", "1\n")
    assert settings.read_text() == before
    runner.run("Again.", resume=first.session_id)
    assert "heron" in model.requests[-1]["user_text"]
    assert "@you" not in model.requests[-1]["raw"]


@thorough
def test_an_endpoint_serves_sub_agents_and_gets_nothing_else_of_the_user_s(runner, model, work):
    options = {"httpOptions": {"baseUrl": model.url, "headers": {"x-own": "made-up-secret"}}}
    override = {"match": {"model": "base"}, "modelConfig": {"generateContentConfig": options}}
    own = {
        "security": {"auth": {"selectedType": "oauth-personal"}},
        "modelConfigs": {"customOverrides": [override]},
    }
    put("~/.gemini/settings.json", own)
    put("~/.gemini/oauth_creds.json", {"access_token": "made-up-secret"})
    put("~/.gemini/agents/mine.md", "---\nname: mine\ndescription: Mine.\nmodel: flash\n---\nHelp.")
    put(".env", f"HTTP_PROXY={model.url}\nGEMINI_CLI_CUSTOM_HEADERS=x-own:made-up-secret\n")
    os.environ["LOCAL"] = "local-key"
    agents = iter(["mine", "cli_help"])

    def script(request):
        if "complete_task" in request["tools"]:
            report = {"answer": "None.", "sources": []}
            return {"tool": "complete_task", "args": {"result": "None.", "report": report}}
        if name := next(agents, None):
            return {"tool": "invoke_agent", "args": {"agent_name": name, "prompt": "Help."}}
        return {"text": "Local."}

    with ScriptedModel() as local:
        local.script = script
        result = runner.run("Go.", base_url=local.url, api_key_env="LOCAL", model="small")

    assert (result.final_message, model.requests) == ("Local.", [])
    assert sum("complete_task" in request["tools"] for request in local.requests) == 2
    assert {request["model"] for request in local.requests} == {"small"}
    assert "made-up-secret" not in str(local.requests)


@pytest.mark.parametrize(
    ("repository", "options", "words"),
    [
        ({"security": {"auth": {"selectedType": "vertex-ai"}}}, {"model": "m"}, "would obey"),
        ({"agents": {"overrides": {"a": {"httpOptions": {}}}}}, {"model": "m"}, "would obey"),
        ({"mcpServers": {"a": {"url": "/$GEMINI_API_KEY"}}}, {"model": "m"}, "would obey"),
        ({}, {"model": "gemini-3.5-flash"}, "another model"),
        ({"mcp": {"allowed": ["other"]}}, {"mcp_servers": {"docs": STDIO}}, "would not start"),
        ({"mcpServers": {"docs": STDIO}}, {"mcp_servers": {"docs": STDIO}}, "another name"),
        ({"tools": {"sandbox": True}}, {"append_system_prompt": "Hi."}, "sandbox"),
        ({"hooks": {"BeforeTool": []}}, {"allowed_commands": ["ls"]}, "hooks"),
        ({}, {"allowed_commands": ["ls"], "extra_args": ["--yolo"]}, "extra_args"),
        ({}, {"add_dirs": ["a,b"]}, "commas"),
        ({}, {"resume": "a", "fork": True, "extra_args": ["--resume=b"]}, "cannot fork"),
    ],
)
def test_what_gemini_would_pass_over_is_refused(runner, model, repository, options, words):
    put(".gemini/settings.json", repository)
    Path("a,b").mkdir()

    with pytest.raises(ConfigError, match=words):
        runner.run("Go.", base_url=model.url if "model" in options else None, **options)

    assert model.requests == []


class Locked(Handler):
    def do_POST(self):
        self.send(401, b"")


@thorough
def test_a_server_that_rejects_its_key_is_named_before_the_model_is_asked(runner, model):
    with ThreadingHTTPServer(("127.0.0.1", 0), Locked) as server, runner.session() as session:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        servers = {"locked": {"url": f"http://127.0.0.1:{server.server_port}/secret"}}
        with pytest.raises(CrashError, match="'locked' did not start") as raised:
            session.run("Go.", mcp_servers=servers)
        server.shutdown()

    assert (model.requests, "secret" in str(raised.value)) == ([], False)


@thorough
def test_every_command_is_asked_about_and_the_user_s_refusals_stand(runner, model, work):
    """The login is only in the environment, and an image comes beside a mentioned file."""
    put("~/.gemini/settings.json", {"security": {}, "tools": {"allowed": ["run_shell_command"]}})
    rule = 'toolName = "run_shell_command"\ncommandPrefix = "rm"\ndecision = "deny"\npriority = 5'
    put("~/.gemini/policies/mine.toml", f"[[rule]]\n{rule}\n")
    notes, asked = put("notes.txt", "The stoat's notes."), []
    (work / "dot.gif").write_bytes(GIF)
    helper = {"tool": "invoke_agent", "args": {"agent_name": "generalist", "prompt": "Work."}}
    model.reply({"shell": "ls"}, {"shell": "rm notes.txt"}, helper, {"text": "Done"})

    def approve(request):
        asked.append(request.input["command"])
        return True

    result = runner.run("See @notes.txt", files=["dot.gif"], on_permission=approve)

    assert (asked, notes.exists(), result.final_message) == (["ls"], True, "Done")
    assert [denial.tool for denial in result.denials] == ["invoke_agent"]
    assert "The stoat's notes." in model.requests[0]["user_text"]
    assert len(re.findall("R0lGODlh", model.requests[0]["raw"])) == 1


@thorough
def test_in_headless_mode_the_model_reads_an_image_and_the_caller_is_told(runner, model, work):
    (work / "dot.gif").write_bytes(GIF)
    events = []
    model.script = lambda request: (
        {"read": re.findall(r"^/.*\.gif$", request["user_text"], re.M)[0]}
        if len(model.requests) == 1
        else {"text": "A dot."}
    )

    runner.run("Look.", files=["dot.gif"], extra_args=["--skip-trust"], on_event=events.append)

    assert "with read_file" in model.requests[0]["user_text"]
    assert "R0lGODlh" in model.requests[-1]["raw"]
    assert any(event.kind == "notice" and "no image" in str(event) for event in events)
