"""What a run can be given, with the user's config files untouched."""

import base64
import json
import os
from pathlib import Path

import psutil
import pytest
from mcp_support import STDIO, over_http, tool_name
from support import REAL_CLIS, thorough_on_slow_clis

from adk_exec import ExecError, Tool
from adk_exec.backends import get_backend
from adk_exec.testing import ScriptedModel
from adk_exec.testing.homes import KEY

pytestmark = [
    thorough_on_slow_clis,
    pytest.mark.thorough(run=["warm"]),
    pytest.mark.parametrize("release", REAL_CLIS),
]

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAIAAAD91JpzAAAAEElEQVR4nGP4z8AARAwQCgAf7gP9i18U1AAAAABJRU5ErkJggg=="
)
EXTRA = 'Sign as "Heron": $HOME, {env:HOME}, {file:notes.txt} and @notes.txt are only words.'


@pytest.fixture(autouse=True)
def config_is_untouched(cli):
    def contents():
        names = get_backend(cli).installation.config_files
        paths = [
            path for name in names if name != ".claude.json" for path in Path.home().glob(name)
        ]
        # opencode itself adds a "$schema" key.
        return [path.read_text().split('config.json",')[-1].lstrip("{") for path in paths]

    before = contents()
    yield
    assert contents() == before


def command_lines():
    return str([process.info for process in psutil.process_iter(["cmdline"])])


@pytest.mark.parametrize("allow", [None, pytest.param("read-only", marks=pytest.mark.thorough)])
def test_lent_tools_and_mcp_servers_work_and_show_no_secret_in_a_command_line(
    cli, run, model, allow
):
    seen = []

    async def double(arguments):
        seen.append(command_lines())
        return {"doubled": 2 * arguments["n"]}

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    model.reply(
        {"tool": tool_name(cli, "host", "double"), "args": {"n": 2121}},
        {"tool": tool_name(cli, "local", "lookup"), "args": {"word": "heron"}},
        {"tool": tool_name(cli, "remote", "lookup"), "args": {"word": "otter"}},
        {"text": "Done"},
    )
    os.environ["REMOTE_PASS"] = "made-up-remote-$HOME"
    with over_http() as url:
        servers = {
            "local": STDIO | {"env": {"DOCS_TOKEN": "made-up-local"}},
            "remote": {"url": url, "headers": {"Authorization": "Bearer ${REMOTE_PASS}"}},
        }
        tools = [Tool("double", "Double a number.", schema, double)]

        result = run("Go.", tools=tools, mcp_servers=servers, allow=allow)

    told = model.requests[-1]["raw"]
    assert (result.final_message, result.denials) == ("Done", ())
    assert "4242" in told
    assert "Found heron with made-up-local." in told
    assert "Found otter with Bearer made-up-remote-$HOME." in told
    assert "made-up-local" not in seen[0]
    assert "made-up-remote" not in seen[0]


@pytest.mark.thorough
def test_on_permission_is_asked_about_an_mcp_server_s_tool_and_not_a_lent_one(cli, run, model):
    async def roll(arguments):
        return "Rolled a six."

    asked = []
    model.reply(
        {"tool": tool_name(cli, "host", "roll")},
        {"tool": tool_name(cli, "local", "lookup"), "args": {"word": "heron"}},
        {"text": "Done"},
    )
    given = {"tools": [Tool("roll", "Roll a die.", {}, roll)], "mcp_servers": {"local": STDIO}}

    result = run("Go.", **given, on_permission=asked.append)

    assert "Rolled a six." in model.requests[-1]["raw"]
    assert "Found heron" not in model.requests[-1]["raw"]
    assert ["lookup" in request.tool for request in asked] == [True]
    assert len(result.denials) == 1


@pytest.mark.thorough
def test_an_mcp_server_that_does_not_start_is_an_error(run, model):
    with pytest.raises(ExecError, match="broken"):
        run("Go.", mcp_servers={"broken": {"command": "false"}})


def test_instructions_an_image_and_another_directory_reach_the_model(cli, run, model, work):
    for name in ("lib", "closed"):
        work.with_name(name).mkdir()
    lib, closed = work.with_name("lib"), work.with_name("closed")
    (lib / "old.txt").write_text("The otter's file.")
    (work / "notes.txt").write_text("A file that nobody attached.")
    (work / "screen shot").write_bytes(PNG)
    model.reply(
        {"read": str(lib / "old.txt")},
        *({"write": str(folder / "new.txt"), "content": "A"} for folder in (lib, closed)),
        {"text": "Done"},
    )
    given = {"append_system_prompt": EXTRA, "add_dirs": ["../lib"]}

    first = run("Go.", files=["screen shot"], **given)

    opening = model.requests[0]
    assert json.dumps(EXTRA)[1:-1] in opening["raw"]
    assert EXTRA not in opening["user_text"]
    assert len(opening["raw"]) > 2000, "the CLI's own system prompt stays"
    assert "nobody attached" not in opening["raw"]
    assert "iVBORw0KGgo" in opening["raw"]
    assert "iVBORw0KGgo" not in opening["user_text"]
    assert "The otter's file." in model.requests[-1]["raw"]
    assert ((lib / "new.txt").exists(), (closed / "new.txt").exists()) == (True, False)

    run("Again.", resume=first.session_id, **given)
    assert model.requests[-1]["raw"].count("Sign as") == 1


@pytest.mark.parametrize(
    ("path", "key"), [("", "local-key"), pytest.param("/v1", None, marks=pytest.mark.thorough)]
)
def test_an_endpoint_gets_only_its_own_key_and_its_model_has_no_price(
    cli, run, model, work, other_model, path, key
):
    installation = get_backend(cli).installation
    os.environ.update(dict.fromkeys(installation.credential_variables, KEY), LOCAL=key or "")
    name = "org/small:7b" if path else other_model.removeprefix("mock/")
    with ScriptedModel() as local:
        local.reply({"write": str(work / "a.txt"), "content": "A"}, {"text": "Local."})
        given = {"base_url": local.url + path, "api_key_env": key and "LOCAL", "model": name}

        first = run("Remember the heron.", **given)
        second = run("Again.", resume=first.session_id, **given)

    assert (second.final_message, (work / "a.txt").exists()) == ("Local.", True)
    assert "heron" in local.requests[-1]["user_text"]
    assert model.requests == []
    for request in local.requests:
        assert name in (request["model"], request["path"].split("models/")[-1].rpartition(":")[0])
        assert request["path"].count("/v1") == 1
        assert KEY not in str(request)
        assert not key or key in str(request["headers"])
    assert (first.usage.tokens.total, first.usage.cost, first.usage.known_cost) == (240, None, 0)
