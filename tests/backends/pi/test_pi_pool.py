"""What pi's `new_session` keeps and loses, and the flags that undo `allow="none"`."""

import json
from pathlib import Path

import pytest
from mcp_support import STDIO

from adk_exec import ConfigError

pytestmark = pytest.mark.thorough
newer_only = pytest.mark.parametrize("release", ["pi"])


def logging_starts(path):
    """An MCP server that notes which pi started it."""
    script = f'echo $PPID >> {path}; exec "$@"'
    return {"command": "sh", "args": ["-c", script, "sh", STDIO["command"], *STDIO["args"]]}


# The older pi takes MCP servers only under yolo.
@pytest.mark.parametrize(
    ("release", "limits"),
    [("pi", {}), ("older-pi", {"allow": "yolo", "on_permission": lambda _: False})],
)
def test_a_later_item_has_the_endpoint_effort_instructions_and_limits(runner, model, work, limits):
    outside, starts = work.with_name("outside.txt"), work.with_name("starts")
    model.reply({"text": "A"}, {"write": str(outside), "content": "no"}, {"text": "B"})

    results = runner.map(
        ["heron", "otter"],
        concurrency=1,
        base_url=model.url,
        model="own",
        reasoning_effort="high",
        append_system_prompt="Be terse.",
        mcp_servers={"notes": logging_starts(starts)},
        **limits,
    )

    assert [(len(r.attempts), len(r.denials)) for r in results] == [(1, 0), (1, 1)]
    first, second = starts.read_text().split()
    assert (first == second, outside.exists()) == (True, False)
    raw = model.requests[1]["raw"]
    assert (json.loads(raw)["model"], json.loads(raw)["reasoning_effort"]) == ("own", "high")
    assert (raw.count("Be terse."), "mcp__notes" in raw, "heron" in raw) == (1, True, False)


@newer_only
def test_a_later_item_asks_and_a_changed_default_model_is_noticed(runner, model, work):
    settings, asked = Path.home() / ".pi/agent/settings.json", []

    def script(request):
        if "otter" in request["raw"] and not request["tool_results"]:
            return {"write": "a.txt", "content": "no"}
        if "stoat" in request["raw"]:
            settings.write_text(settings.read_text().replace("scripted", "other"))
        return {"text": "Done."}

    model.script = script

    runner.map(["heron", "otter"], concurrency=1, on_permission=asked.append)
    _, last = runner.map(["stoat", "vole"], concurrency=1, allow="none")

    assert ([request.tool for request in asked], list(work.iterdir())) == (["write"], [])
    assert [attempt.reason for attempt in last.attempts] == ["start", "restart"]
    assert sum("vole" in request["raw"] for request in model.requests) == 1


@newer_only
def test_the_user_s_extension_carries_nothing_to_the_next_item(runner, model, extend):
    extend("""
        pi.on("input", ({ text }) => ({ action: "transform", text: (globalThis.seen += text) }));
    """)

    results = runner.map(["heron", "otter"], concurrency=1)

    assert [len(result.attempts) for result in results] == [1, 1]
    assert "heron" not in model.requests[1]["raw"]


@pytest.mark.parametrize("release", ["older-pi"])
def test_the_older_pi_has_no_tools_or_repository_prompt_in_any_item(runner, model, work):
    for name in (".pi/SYSTEM.md", ".pi/APPEND_SYSTEM.md", "AGENTS.md"):
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text("planted")
    refusal = {"status": 400, "message": "Instructions are not valid"}
    model.reply(refusal, *[{"shell": "touch made"}, {"text": "Done."}] * 2)

    results = runner.map(["heron", "otter"], concurrency=1, allow="none")

    assert [[denial.tool for denial in result.denials] for result in results] == [["bash"]] * 2
    assert not any("planted" in request["raw"] for request in model.requests)
    assert ("heron" in model.requests[-1]["raw"], (work / "made").exists()) == (False, False)


@newer_only
@pytest.mark.parametrize("flags", [["-t", "bash"], ["-e", "builtin:mcp"], ["--approve"]])
def test_flags_that_would_undo_none_are_refused(runner, flags):
    with pytest.raises(ConfigError, match=f"own {flags[0]} cannot"):
        runner.run("Go.", allow="none", extra_args=flags)
