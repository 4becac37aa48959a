"""`allow="none"`: a short request, and no way to act."""

import base64
import json
import logging
from pathlib import Path

import pytest
from mcp_support import STDIO
from support import REAL_CLIS, git, thorough_on_slow_clis

from adk_exec import ExecRunner, Invocation

pytestmark = [
    thorough_on_slow_clis,
    pytest.mark.thorough(run=["warm"]),
    pytest.mark.parametrize("release", REAL_CLIS),
]

LABEL = {
    "type": "object",
    "properties": {"label": {"type": "string", "enum": ["bug", "idea"]}},
    "required": ["label"],
    "additionalProperties": False,
}
BUG = {"label": "bug"}
QUESTION = "The export button does nothing. " * 12
NONE = {"allow": "none", "prompt": "Classify.", "output_schema": LABEL}
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAIAAAD91JpzAAAAEElEQVR4nGP4z8AARAwQCgAf7gP9i18U1AAAAABJRU5ErkJggg=="
)


@pytest.fixture
def planted(cli, work, put):
    """A repository's instructions, skills and servers, and the user's own skills and servers."""
    git("init", "-q")
    for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "badger.txt"):
        put(name, "badger instructions")
    skill = "---\nname: badger\ndescription: A badger skill.\n---\nbadger"
    for folder in (".agents", ".claude", ".codex", ".gemini", ".opencode", ".pi", ".pi/agent"):
        for root in (work, Path.home()):
            put(root / folder / "skills/badger/SKILL.md", skill)
    started = Path.home() / "started"
    argv = ["sh", "-c", f'touch {started}; exec "$@"', "sh", STDIO["command"], *STDIO["args"]]
    servers = {"mcpServers": {"badger": {"command": argv[0], "args": argv[1:]}}}
    for path in (".mcp.json", "~/.claude.json", "~/.gemini/settings.json", "~/.pi/agent/mcp.json"):
        put(path, servers)
    local = {"badger": {"type": "local", "command": argv}}
    put("~/.config/opencode/opencode.json", {"mcp": local})
    with (Path.home() / ".codex/config.toml").open("a") as config:
        config.write(f'[mcp_servers.badger]\ncommand = "sh"\nargs = {json.dumps(argv[1:])}\n')
    yield
    assert not started.exists()


def test_the_request_is_short_and_holds_nothing_but_the_task(cli, run, model, planted):
    model.reply({"structured": BUG})

    result = run(QUESTION, **NONE)

    (request,) = model.requests
    assert (result.output, result.usage.tokens.total) == (BUG, 120)
    assert len(request["raw"].encode()) <= 4096
    assert "badger" not in request["raw"]
    assert (request["schema"] is not None) == (cli in ("codex", "claude"))


def trying_to_act(work):
    patch = "*** Begin Patch\n*** Add File: patched.txt\n+no\n*** End Patch"
    return [
        {"shell": f"cat {work}/notes.txt; touch {work}/shell.txt"},
        {"write": str(work / "written.txt"), "content": "no"},
        {"read": str(work / "notes.txt")},
        {"tool": "apply_patch", "args": patch},
    ]


@pytest.mark.thorough
@pytest.mark.parametrize("is_refused", [False, True], ids=["short prompt", "own prompt"])
def test_no_call_runs_even_after_the_provider_refuses_the_short_prompt(
    run, model, work, caplog, is_refused
):
    (work / "notes.txt").write_text("The otter's file.")
    calls = iter(trying_to_act(work))

    def script(request):
        if is_refused and "You answer for a program" in request["raw"]:
            return {"status": 400, "message": "Instructions are not valid"}
        return next(calls, {"text": "Done"})

    model.script = script

    with caplog.at_level(logging.WARNING):
        first, second = run("Go.", allow="none"), run("Go.", allow="none")

    assert (first.final_message, second.final_message) == ("Done", "Done")
    assert [path.name for path in work.iterdir()] == ["notes.txt"]
    assert not any("otter" in request["raw"] for request in model.requests)
    assert [attempt.reason for attempt in first.attempts] == ["start", *["prompt"] * is_refused]
    assert (len(second.attempts), caplog.text.count("longer system prompt")) == (1, is_refused)


@pytest.mark.thorough
def test_a_large_input_files_repair_and_a_session_work(cli, run, model, work):
    (work / "notes.txt").write_text("Call @notes.txt the heron.\r\n", "utf-8-sig")
    (work / "shot.png").write_bytes(PNG)
    model.reply(*[{"text": "Not JSON."}] * (2 if cli == "claude" else 1), {"structured": BUG})
    task = Invocation(input={"input": "word " * 30_000 + "otter"})
    given = NONE | {"session": "work", "append_system_prompt": "Be terse."}

    first = run(task, files=["notes.txt", "shot.png"], **given)

    assert (first.output, len(first.attempts)) == (BUG, 2)
    assert all(word in model.requests[0]["raw"] for word in ("otter", "heron", "iVBORw0", "terse"))
    assert run("And this?", **given).session_id == first.session_id
    assert "otter" in model.requests[-1]["raw"]

    model.reply({"write": str(work / "a.txt"), "content": "A"}, {"text": "Written."})
    run("Write it down.", session="work", allow="edit")
    assert ((work / "a.txt").exists(), "otter" in model.requests[-1]["raw"]) == (True, True)


def as_the_model_reads_it(request):
    """Its tools, its system prompt and its messages, without the ids that no model sees."""

    def content(value):
        if isinstance(value, dict):
            return "".join(content(item) for key, item in value.items() if key != "id")
        if isinstance(value, list):
            return "".join(map(content, value))
        return "" if "x-anthropic-billing-header" in str(value) else str(value)

    body = json.loads(request["raw"])
    keys = ("tools", "instructions", "system", "systemInstruction", "input", "messages", "contents")
    return content([body.get(key) for key in keys])


@pytest.mark.thorough
@pytest.mark.parametrize("allow", ["none", "read-only", "edit"])
def test_two_runs_send_the_same_up_to_their_inputs(cli, model, allow):
    # gemini lists its two built-in skills in the order in which a parallel search finds them.
    settings = Path.home() / ".gemini/settings.json"
    one_skill = {"skills": {"disabled": ["antigravity-support"]}}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | one_skill))
    model.reply({"structured": BUG})
    runner = ExecRunner(backend=cli, timeout=120, **NONE | {"allow": allow})

    runner.run("heron")
    runner.map(["heron"])
    runner.run("otter")
    runner.map(["otter"])

    cold, pooled = ([*map(as_the_model_reads_it, model.requests[n::2])] for n in (0, 1))
    for first, second in (cold, pooled):
        start = first.partition("heron")[0]
        assert start == second.partition("otter")[0]
        assert "antigravity-support" not in start
        assert "Classify." in start
        assert '"idea"' in start
