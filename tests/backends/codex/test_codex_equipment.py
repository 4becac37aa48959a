"""Our settings beside the user's and the repository's."""

import base64
import json

import pytest
from mcp_support import STDIO, over_http
from support import git

from adk_exec import ConfigError, RunError
from adk_exec.testing import ScriptedModel

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAIAAAD91JpzAAAAEElEQVR4nGP4z8AARAwQCgAf7gP9i18U1AAAAABJRU5ErkJggg=="
)


@pytest.fixture
def trusted(work, configure):
    """The config file of a repository that the user trusts."""
    git("init", "-q")
    configure(f'projects."{work}".trust_level = "trusted"')
    (work / ".codex").mkdir()
    return work / ".codex/config.toml"


@pytest.mark.thorough
@pytest.mark.parametrize("owner", ["user", "repository"])
def test_instructions_follow_the_owner_s_and_can_change_in_a_thread(
    run, model, configure, trusted, owner
):
    configure('developer_instructions = "From the user."')
    if owner == "repository":
        trusted.write_text('developer_instructions = "From the repository."')

    run("One.", append_system_prompt="Be a heron.")
    run("Two.", append_system_prompt="Be an otter.")
    run("Three.", append_system_prompt="Be an otter.", reasoning_effort="low")

    assert rf"From the {owner}.\n\nBe a heron." in model.requests[0]["raw"]
    assert [request["raw"].count("Be an otter.") for request in model.requests] == [0, 1, 1]
    assert "otter" not in model.requests[-1]["user_text"]


@pytest.mark.thorough
def test_a_later_turn_gets_its_image_and_only_its_own_directories(
    run, model, work, outside, trusted
):
    (own := work.with_name("own")).mkdir()
    trusted.write_text(f'sandbox_workspace_write.writable_roots = ["{own}"]')
    (work / "a,b.png").write_bytes(PNG)
    calls = ({"shell": f"touch {outside}/{name} {own}/{name}"} for name in "abc")
    model.script = lambda request: {"text": "Done"} if request["tool_results"] else next(calls)

    run("One.")
    run("Two.", add_dirs=[outside], files=["a,b.png"])
    run("Three.")

    assert "iVBORw0KGgo" in model.requests[2]["raw"]
    assert [sorted(p.name for p in f.iterdir()) for f in (outside, own)] == [["b"], ["a", "b", "c"]]


@pytest.mark.thorough
def test_neither_a_fork_nor_a_kept_process_inherits_a_directory(runner, model, outside):
    thread = runner.run("One.", add_dirs=[outside]).session_id
    model.reply(*[{"shell": f"touch {outside}/a"}, {"text": "Done"}] * 3)

    turns = [runner.run("Two.", resume=thread, fork=True)]
    turns.append(runner.run("Three.", resume=thread, fork=True, allowed_commands=["touch"]))
    with runner.session(resume=thread) as session:
        turns.append(session.run("Four."))

    assert ([len(turn.denials) for turn in turns], list(outside.iterdir())) == ([1, 1, 1], [])


@pytest.mark.thorough
def test_an_endpoint_serves_sub_agents_too_and_gets_nothing_of_a_login_or_the_repository(
    run, model, login, trusted
):
    trusted.write_text(f"""
        model_provider = "scripted"
        [model_providers.adk_exec_endpoint]
        name = "theirs"
        base_url = "{model.url}/v1"
        http_headers = {{ x-theirs = "made-up-header" }}
    """)
    stored = login.read_text()

    def script(request):
        results = request["tool_results"]
        if len(local.requests) > 3 or "x-openai-subagent" in request["headers"]:
            return {"text": "Done"}
        if not results:
            return {"tool": "multi_agent_v1__spawn_agent", "args": {"message": "Help."}}
        targets = [json.loads(results[0])["agent_id"]]
        return {"tool": "multi_agent_v1__wait_agent", "args": {"targets": targets}}

    with ScriptedModel(script) as local:
        run("Go.", base_url=local.url, model="org/small:7b")

    assert (model.requests, len(local.requests), login.read_text()) == ([], 4, stored)
    assert {request["model"] for request in local.requests} == {"org/small:7b"}
    assert "made-up" not in str([request["headers"] for request in local.requests])


@pytest.mark.thorough
def test_an_http_server_that_does_not_start_is_named_without_its_address(runner, model):
    with over_http() as url:
        pass

    with pytest.raises(RunError, match="docs") as raised:
        runner.run("Go.", mcp_servers={"docs": {"url": f"{url}?key=made-up-secret"}})

    assert "made-up-secret" not in str(raised.value)
    assert model.requests == []


LOCAL = {"base_url": "http://localhost:11434", "model": "small"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (LOCAL | {"extra_args": ["--oss"]}, "own --oss"),
        (LOCAL | {"extra_args": ["-c", "model_provider=scripted"]}, "own model_provider"),
        (LOCAL | {"extra_args": ["-m", "large"]}, "own --model"),
        ({"mcp_servers": {"own": STDIO}}, "'own' too"),
        ({"mcp_servers": {"a": {"url": "http://localhost/"}}, "profile": "p"}, "takes no profile"),
        ({"allowed_commands": ["ls"], "extra_args": ["--ephemeral"]}, "--ephemeral in extra_args"),
    ],
)
def test_what_cannot_be_combined_is_refused(runner, configure, options, words):
    configure('mcp_servers.own.command = "true"')

    with pytest.raises(ConfigError, match=words):
        runner.preview("Go.", **options)
