"""The options that equip an agent, as far as they are the same for every CLI."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adk_exec import ConfigError, ExecRunner, tmux
from adk_exec.backends.approvals import is_allowed_command
from adk_exec.jobs import stored
from adk_exec.testing import FakeBackend

LOCAL = {"base_url": "http://localhost:8080", "model": "gpt-5.5"}


def turn_of(**options):
    with FakeBackend("OK") as cli:
        ExecRunner(backend="fake").run("Go", **options)
    return cli.turns[0]


def config(text):
    (Path.home() / ".adk-exec").mkdir(exist_ok=True)
    (Path.home() / ".adk-exec/config.toml").write_text(text)


@pytest.mark.parametrize(
    "option",
    [
        {"fork": True},
        {"add_dirs": ["."]},
        {"append_system_prompt": "Be brief."},
        {"base_url": "http://localhost:8080"},
        {"mcp_servers": {"a": {"command": "true"}}},
        {"on_permission": "ask"},
        {"allowed_commands": ["ls"]},
    ],
    ids=lambda option: next(iter(option)),
)
@pytest.mark.parametrize("backend", ["cursor", "antigravity"])
def test_what_a_backend_cannot_do_is_refused(backend, option):
    with pytest.raises(ConfigError, match=f"{backend} has no {next(iter(option))}"):
        ExecRunner(backend=backend, **option)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"base_url": "localhost:8080"}, "must start with http"),
        ({"base_url": "http://me:made-up-key@localhost"}, "no password"),
        ({"base_url": "http://localhost"}, "needs model"),
        ({"api_key_env": "LOCAL_KEY"}, "no effect without base_url"),
        (LOCAL | {"api_key_env": "LOCAL_KEY"}, "LOCAL_KEY, which is not set"),
        (LOCAL | {"api_key_env": "made-up-key"}, "not the key"),
        (LOCAL | {"max_cost": 1}, "no price"),
        (LOCAL | {"billing": "subscription"}, "cannot pay"),
        ({"add_dirs": ["missing"]}, "not a directory"),
        ({"add_dirs": ["."], "docker": True}, "under docker"),
        ({"fork_at": 5}, "no effect without fork"),
        ({"mcp_servers": "missing.json"}, "missing.json"),
        ({"mcp_servers": {"a": {"command": "no-such-server"}}}, "no-such-server was not found"),
        ({"mcp_servers": {"a": {"command": "true", "arg": []}}}, "did you mean 'args'"),
        ({"mcp_servers": {"a": {"type": "sse", "url": "http://localhost"}}}, "'sse'"),
        ({"mcp_servers": {"a": {"url": "http://localhost/${UNSET}"}}}, "variable UNSET"),
        ({"mcp_servers": {"host": {"command": "true"}}}, "lent tools"),
    ],
)
def test_a_mistake_is_named_before_the_start_and_shows_no_key(options, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        turn_of(**options)
    assert "made-up-key" not in str(raised.value)


def test_a_model_at_an_endpoint_has_no_price_whatever_its_name():
    events = []
    with FakeBackend("OK"):
        usage = ExecRunner(backend="fake", **LOCAL).run("Go", on_event=events.append).usage
    assert (usage.tokens.total, usage.to_json()["cost"]) == (120, None)
    assert [event.usage.known_cost for event in events if event.kind == "usage"] == [0]


def test_a_stored_key_never_goes_to_another_address():
    os.environ["PROXY_KEY"] = "made-up-key"
    proxy = LOCAL | {"base_url": "http://proxy.test", "api_key_env": "PROXY_KEY"}
    turn_of(session="work", **proxy)
    assert turn_of(session="work").endpoint.key == "made-up-key"
    assert turn_of(session="work", **LOCAL).endpoint.key != "made-up-key"

    lines = "".join(f'{name} = "{value}"\n' for name, value in proxy.items())
    config(f'[agents.fake]\n{lines}[roles.local]\nbase_url = "http://localhost:1"')
    assert turn_of().endpoint.key == "made-up-key"
    for other in (LOCAL, {"role": "local"}, {"session": "work"}):
        assert turn_of(**other).endpoint.key != "made-up-key"


def test_tmux_does_not_leave_out_a_configured_endpoint():
    config('[agents.pi]\nbase_url = "http://localhost:1"\nmodel = "small"')
    with pytest.raises(ConfigError, match="base_url"):
        tmux.Launch(backend="pi")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_server_from_a_file_gets_its_variables_as_they_are(work, encoding):
    os.environ["DOCS_PASS"] = "it's $HOME"
    env = {"A": "${DOCS_PASS}", "B": "${UNSET:-b}"}
    servers = {"docs": {"command": "printenv", "args": [*env], "env": env}}
    servers["off"] = {"command": "no-such-server", "disabled": True}
    text = json.dumps({"mcpServers": servers}, indent=2)
    (work / "mcp.json").write_text(text, encoding, newline="\r\n")

    def start(turn):
        (server,) = turn.mcp_servers
        return subprocess.check_output(server.command, text=True)

    with FakeBackend(start):
        result = ExecRunner(backend="fake", mcp_servers="mcp.json").run("Go")

    assert result.final_message == "it's $HOME\nb\n"


def test_a_job_stores_no_secret_of_a_server():
    def store(value):
        servers = {"docs": {"command": "true", "env": {"TOKEN": value}}}
        return stored.store(ExecRunner(backend="acp", mcp_servers=servers).options)

    with pytest.raises(ConfigError, match="stores no value"):
        store("made-up-key")
    assert stored.variable_names(store("${DOCS_PASS}")) == {"DOCS_PASS"}


def test_an_image_is_known_by_its_content_and_sent_only_with_the_task(work):
    (work / "shot").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(20))
    (work / "text.png").write_text("GIF89a is a format.")
    with FakeBackend("Not JSON", {"output": "OK"}) as cli:
        schema = {"type": "object"}
        ExecRunner(backend="fake").run("Go", files=["shot", "text.png"], output_schema=schema)

    (image,), repaired = (turn.images for turn in cli.turns)
    assert (image.path.name, image.media_type, repaired) == ("shot.png", "image/png", ())


PIECES = ["ok", "ok", "bad", " ", " ", ";", "&&", "&", "|", "\n", "'", '"', "\\", "$(", ")", "`"]
PIECES += ["#", ">f", "<(", "2>&1", "{", "}", "A=1", "$X", "!", "\t", "\r"]


@pytest.mark.thorough
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), min_size=40))
def test_a_shell_runs_nothing_else_for_a_line_that_is_allowed(endings):
    lines = [line for end in endings if is_allowed_command(line := f"ok {end}", ["ok"])]
    stubs = "ok() { :; }; command_not_found_handle() { touch other; }\n"
    for line in lines:
        subprocess.run(["bash", "-c", stubs + line], capture_output=True, env={"X": "; bad"})
        assert list(Path().iterdir()) == [], line
