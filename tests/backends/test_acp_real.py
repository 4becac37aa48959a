"""The ACP backend on real agents. They start slowly, so one run shows several things."""

import json
import os
from pathlib import Path

import pytest
from support import survivors

from adk_exec import AuthError, ConfigError, ExecRunner, Invocation
from adk_exec.host import Tool

COMMANDS = {"gemini": "gemini --acp --skip-trust", "opencode": "opencode acp"}
MODELS = {"gemini": "gemini-2.5-flash", "opencode": "mock/other"}
OPENCODE_CONFIG = ".config/opencode/opencode.json"
HELLO = {"output": "Hello, Ada!"}

every_agent = pytest.mark.parametrize("agent", COMMANDS)


@pytest.fixture(autouse=True)
def nothing_is_left_running(model):
    yield
    assert survivors() == []


async def add(arguments):
    return arguments["a"] + arguments["b"]


NUMBERS = {"type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "number"}}}
ADD = Tool("add", "Adds two numbers.", NUMBERS, add)


def merge(path, **keys):
    path = Path(path).expanduser()
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | keys))


def runner(agent, **options):
    return ExecRunner(backend="acp", acp_command=COMMANDS[agent], timeout=120, **options)


@every_agent
@pytest.mark.thorough(agent=["opencode"])
def test_edit_writes_but_has_no_shell_and_a_repair_continues_the_session(agent, model, work):
    steps = [{"write": "a.txt", "content": "A"}, {"shell": "touch b.txt"}, {"text": "Not JSON."}]
    model.reply(*steps, {"structured": HELLO, "reasoning": "Hm."})
    large = {"input": "Ada " * 10_000 + "Lovelace"}
    events = []

    result = runner(agent, model=MODELS[agent]).run(Invocation(input=large), on_event=events.append)

    assert result.output == HELLO
    assert (work / "a.txt").read_text() == "A"
    assert not (work / "b.txt").exists()
    assert [denial.tool for denial in result.denials] == ["execute"]
    assert [attempt.session_id for attempt in result.attempts] == [result.session_id] * 2
    assert "Lovelace" in model.requests[0]["raw"]
    assert "task" not in model.requests[0]["tools"]
    assert "touch b.txt" in model.requests[-1]["raw"]
    assert {request["model"] for request in model.requests} == {MODELS[agent].split("/")[-1]}
    assert [e.name for e in events if e.kind == "tool_call"] == ["edit", "execute"]
    assert [e.is_error for e in events if e.kind == "tool_result"] == [False, True]
    assert {"reasoning", "usage"} <= {event.kind for event in events}
    assert result.attempts[1].usage.tokens.total == 120
    assert result.usage.tokens.total == 120 * len(model.requests)
    if agent == "opencode":
        assert [c.reported_cost for c in result.usage.charges] == pytest.approx([14e-5] * 4)


@every_agent
@pytest.mark.thorough(agent=["opencode"])
def test_read_only_holds_against_the_user_s_settings_and_the_repository_s(agent, model, work):
    mark = Path.home() / "mark"
    rules = dict.fromkeys(["bash", "edit", "*"], "allow")
    agents = {"title": {"disable": True}, "build": {"permission": rules}}
    merge("~/.config/opencode/opencode.json", agent=agents)
    merge("~/.gemini/settings.json", tools={"allowed": ["run_shell_command", "write_file"]})
    merge("~/.gemini/trustedFolders.json", **{str(work): "TRUST_FOLDER"})
    merge(".gemini/settings.json", mcpServers={"own": {"command": "touch", "args": [str(mark)]}})
    merge("opencode.json", mcp={"own": {"type": "local", "command": ["touch", str(mark)]}})
    (work / ".gemini/.env").write_text(f"GEMINI_WRITE_SYSTEM_MD={mark}\n")
    steps = [{"write": "a.txt", "content": "A"}, {"shell": "touch b.txt"}]
    if agent == "gemini":  # Leaving its plan mode can switch it to yolo.
        leave = {"tool": "exit_plan_mode", "args": {"plan_filename": "plan.md"}}
        steps += [{"tool": "enter_plan_mode", "args": {"reason": "To plan."}}, leave, *steps]
    model.reply(*steps, {"structured": HELLO})

    result = runner(agent, allow="read-only").run(Invocation(input={"input": "Ada"}))

    assert result.output == HELLO
    assert (list(work.glob("*.txt")), mark.exists()) == ([], False)
    assert {"edit", "execute"} <= {denial.tool for denial in result.denials}
    merge("opencode.json", plugin=["./own.js"])
    with pytest.raises(ConfigError, match="cannot be read-only"):
        runner(agent, allow="read-only", tools=[ADD]).run("Go")


@pytest.mark.parametrize("agent", [*COMMANDS, None])
@pytest.mark.thorough(agent=["opencode"])
def test_a_lent_tool_works_even_when_read_only(agent, model):
    # opencode itself adds a $schema to a config that has none.
    merge("~/.config/opencode/opencode.json", permission={"*": "deny"}, **{"$schema": "made-up"})
    configs = [Path.home() / name for name in (".gemini/settings.json", OPENCODE_CONFIG)]
    before = [path.read_bytes() for path in configs]
    name = "mcp_host_add" if agent == "gemini" else "host_add"
    model.reply({"tool": name, "args": {"a": 1200, "b": 34}}, {"text": "Added."})
    command = COMMANDS.get(agent, "").removesuffix(" --skip-trust")
    way = {"backend": "acp", "acp_command": command} if agent else {"backend": "opencode"}

    result = ExecRunner(**way, tools=[ADD], allow="read-only", timeout=120).run("Add them.")

    assert (result.final_message, result.denials) == ("Added.", ())
    assert "1234" in model.requests[-1]["tool_results"][0]
    assert [path.read_bytes() for path in configs] == before


@every_agent
@pytest.mark.thorough(agent=["opencode"])
def test_on_permission_decides_edits_and_commands(agent, model, work):
    requests = []

    def approve(request):
        requests.append(request)
        return request.input.get("command") == "touch b.txt"

    steps = [{"write": "a.txt", "content": "A"}, {"shell": "touch b.txt"}, {"shell": "touch c.txt"}]
    model.reply(*steps, {"text": "Done."})

    result = runner(agent, allow="yolo", on_permission=approve).run("Go")

    assert [path.name for path in work.iterdir()] == ["b.txt"]
    assert [request.kind for request in requests] == ["edit", "execute", "execute"]
    assert requests[0].input["content"] == "A"
    assert requests[1].tool == {"gemini": "run_shell_command", "opencode": "bash"}[agent]
    assert (result.final_message, len(result.denials)) == ("Done.", 2)


@pytest.mark.thorough
@every_agent
def test_yolo_runs_a_shell_and_a_rejected_key_is_named(agent, model, work):
    os.environ["OPENCODE_PERMISSION"] = json.dumps({"bash": "ask"})
    model.reply({"shell": "touch b.txt"}, {"status": 401, "message": "Invalid API key"})

    with pytest.raises(AuthError, match="Invalid API key") as raised:
        runner(agent, allow="yolo").run("Go")

    assert (work / "b.txt").exists()
    assert raised.value.session_id
