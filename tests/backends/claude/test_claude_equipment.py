"""Endpoints, servers, instructions, images and forks, against claude's own settings and habits."""

import json
import os
import shlex
import struct
import time
import zlib
from pathlib import Path

import pytest
from mcp_support import STDIO

from adk_exec import ConfigError, CrashError
from adk_exec.testing import ScriptedModel

thorough = pytest.mark.thorough


def put(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def noise(side):
    """A PNG that takes three bytes for each pixel."""

    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + os.urandom(3 * side) for _ in range(side))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows, 0)) + chunk(b"IEND", b"")
    )


@thorough
def test_no_setting_or_login_changes_what_an_endpoint_gets(runner, model, work):
    variables = {
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL"), model.url),
        **dict.fromkeys(("HTTP_PROXY", "http_proxy"), model.url),
        **dict.fromkeys(("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "theirs-key"),
        **dict.fromkeys(
            ("ANTHROPIC_DEFAULT_HAIKU_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL"), "theirs-m"
        ),
        "ANTHROPIC_CUSTOM_HEADERS": "X-Token: theirs-header",
        "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "0",
    }
    settings, home = {"env": variables, "apiKeyHelper": "echo theirs-helper"}, Path.home()
    for folder in (home, work):
        put(folder / ".claude/settings.json", settings)
    put(home / ".claude.json", {"primaryApiKey": "theirs-console", "env": variables})
    login = {"accessToken": "theirs-login", "expiresAt": 9e12, "scopes": ["user:inference"]}
    put(home / ".claude/.credentials.json", {"claudeAiOauth": login})
    (work / ".claude/agents").mkdir()
    (work / ".claude/agents/aide.md").write_text(
        "---\nname: aide\ndescription: Helps.\nmodel: claude-sonnet-5-6\n---\nHelp."
    )
    chores = [{"subagent_type": "aide"}, {"subagent_type": "general-purpose", "model": "haiku"}]
    chore = {"description": "Chore", "prompt": "A chore."}
    own = iter({"tool": "Agent", "args": chore | each} for each in chores)
    done = {"text": "Done."}

    with ScriptedModel(lambda r: next(own, done) if "Go." in r["user_text"] else done) as local:
        runner.run(
            "Go.",
            base_url=local.url,
            model="org/small:7b",
            api_key_env="LOCAL",
            env={"LOCAL": "local-key", "CLAUDE_CODE_USE_VERTEX": "1"},
            extra_args=["--settings", json.dumps(settings)],
        )

    assert model.requests == []
    assert sum("Go." not in request["user_text"] for request in local.requests) == 2
    for request in local.requests:
        assert request["model"] == "org/small:7b"
        assert request["headers"]["authorization"] == "Bearer local-key"
        assert "theirs-" not in str(request)


@thorough
def test_a_slow_server_is_awaited_and_the_user_s_own_stay(run, model):
    put(Path.home() / ".claude.json", {"mcpServers": {"mine": STDIO}})
    start = shlex.join([STDIO["command"], *STDIO["args"]])
    slow = {"command": "sh", "args": ["-c", f"sleep 1; exec {start}"]}
    calls = [{"tool": f"mcp__{name}__lookup", "args": {"word": name}} for name in ("a__b", "mine")]
    model.reply(*calls, {"text": "Done."})

    result = run(
        "Go.",
        mcp_servers={"a__b": slow},
        env={"MCP_CONNECT_TIMEOUT_MS": "100"},
        extra_args=["--allowedTools", "mcp__mine"],
    )

    assert "mcp__a__b__lookup" in model.requests[0]["tools"]
    assert (result.denials, model.requests[-1]["raw"].count("Found ")) == ((), 2)


@thorough
def test_a_server_that_fails_is_named_without_its_url_before_the_model_is_asked(runner, model):
    with pytest.raises(CrashError, match="'gone' did not start") as raised:
        runner.run("Go.", mcp_servers={"gone": {"url": f"{model.url}/mcp?key=made-up-secret"}})

    assert "made-up-secret" not in str(raised.value)
    assert not any("Go." in request["raw"] for request in model.requests)


@thorough
def test_each_resumed_run_has_its_own_instructions_beside_the_user_s(runner, model):
    session, heard = runner.run("One.").session_id, []
    for text in ("Be a heron.", "Be an otter.", None):
        own = ["--append-system-prompt", "Be a newt."] if text else None
        runner.run("More.", resume=session, append_system_prompt=text, extra_args=own)
        heard.append([w for w in ("heron", "otter", "newt") if w in model.requests[-1]["raw"]])

    assert heard == [["heron", "newt"], ["otter", "newt"], []]


@thorough
def test_a_large_image_is_shrunk_and_a_damaged_one_is_an_error(run, model, work):
    (work / "large.png").write_bytes(noise(1500))
    (work / "cut.png").write_bytes(noise(10)[:40])

    run("Look.", files=["large.png"])

    blocks = json.loads(model.requests[0]["raw"])["messages"][0]["content"]
    [size] = [len(block["source"]["data"]) for block in blocks if block["type"] == "image"]
    assert size < 5_000_000
    with pytest.raises(CrashError, match=r"cannot use the image cut\.png"):
        run("Look.", files=["cut.png"])


@thorough
def test_a_fork_can_go_back_to_before_a_compaction(runner, model):
    with runner.session() as session:
        session.run("Remember the heron.")
        between = time.time()
        session.run("Remember the otter.")
        model.reply({"text": "<summary>An otter.</summary>"})
        with pytest.raises(CrashError, match="dealt with the prompt itself"):
            session.run("/compact")
        session.run("Go on.")
    assert "heron" not in model.requests[-1]["raw"]
    earlier = {"fork": True, "fork_at": between}

    plain = ["--output-format", "text"]
    copy = runner.run("Go.", resume=session.session_id, **earlier, extra_args=plain)

    assert [w in model.requests[-1]["raw"] for w in ("heron", "otter")] == [True, False]
    assert copy.session_id not in (None, session.session_id)
    summarised = runner.run("Go.", resume=session.session_id, fork=True).session_id
    with pytest.raises(ConfigError, match="only a summary"):
        runner.run("Go.", resume=summarised, **earlier)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mcp_servers": {"a": STDIO}, "extra_args": ["--output-format=json"]}, "stream-json"),
        (
            {
                "mcp_servers": {"a": {"url": "http://127.0.0.1:1", "headers": {"A": "${TOKEN}"}}},
                "env": {"TOKEN": "${HOME}"},
            },
            "would expand",
        ),
        ({"resume": "lost", "fork": True, "fork_at": 1.0}, "no conversation with the id lost"),
        ({"resume": "one", "fork": True, "extra_args": ["--continue"]}, "your own --resume"),
    ],
)
def test_what_it_could_not_honour_is_refused(runner, options, words):
    with pytest.raises(ConfigError, match=words):
        runner.run("Go.", **options)
