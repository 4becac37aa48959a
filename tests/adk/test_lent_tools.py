"""The host's tools, called by a CLI through the run's own MCP server."""

import asyncio
import os
from pathlib import Path

import pytest
from adk_support import Chat, llm_agent
from google.adk.agents import LoopAgent
from google.adk.apps import App
from google.adk.plugins import BasePlugin
from google.adk.skills.models import Frontmatter, Skill
from google.adk.tools import FunctionTool, ToolContext, exit_loop, google_search
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.skill_toolset import SkillToolset
from support import fake, notes, survivors

from adk_exec import ConfigError, ExecAgent
from adk_exec.testing import FakeBackend

# A claude that lists the tools, makes the calls in CALLS and notes what it is told.
MCP_CLIENT = """
config = next(word for word in sys.argv if word.startswith("--mcp-config=")).partition("=")[2]
host = json.loads(config)["mcpServers"]["host"]
server = subprocess.Popen([host["command"], *host["args"]], stdin=-1, stdout=-1, text=True)

def tell(method, **more):
    print(json.dumps({"jsonrpc": "2.0", "method": method, **more}), file=server.stdin, flush=True)

def ask(method, **params):
    tell(method, id=method, params=params)
    return json.loads(server.stdout.readline())["result"]

client = {"name": "fake", "version": "1"}
ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
tell("notifications/initialized")
note("tools", {tool["name"]: tool for tool in ask("tools/list")["tools"]})
for name, arguments in CALLS:
    outcome = ask("tools/call", name=name, arguments=arguments)
    note("outcomes", "error: " * outcome["isError"] + outcome["content"][0]["text"])
say({"type": "result", "result": "Done.", "session_id": "s"})
"""


def add(a: int, b: int, tool_context: ToolContext) -> int:
    """Adds two numbers."""
    tool_context.state["sum"] = a + b
    return a + b


async def shout(text: str) -> str:
    """Makes a text louder."""
    return text.upper()


def jam(why: str) -> str:
    """Never works."""
    raise OSError(why)


class Shelf(BaseToolset):
    async def get_tools(self, readonly_context=None):
        return [FunctionTool(shout)] * readonly_context.state["is_open"]


def lender(*tools, **fields):
    return ExecAgent("Coder", "Codes", backend="claude", tools=list(tools), timeout=120, **fields)


@pytest.fixture
def real_claude(model):
    """Has claude make these calls. Gives a function for what came of them."""

    def script(*calls):
        replies = [{"tool": f"mcp__host__{name}", "args": args} for name, args in calls]
        model.reply(*replies, {"text": "Done."})
        return lambda: model.requests[-1]["tool_results"]

    return script


@pytest.fixture
def fake_claude():
    def script(*calls):
        fake(f"CALLS = {calls!r}{MCP_CLIENT}", name="claude")
        return lambda: notes("outcomes")

    return script


@pytest.fixture(params=[pytest.param("real", marks=pytest.mark.real_cli), "fake"])
def claude(request):
    return request.getfixturevalue(f"{request.param}_claude")


def test_every_kind_of_tool_can_be_lent(claude):
    outcomes = claude(
        ("shout", {"text": "héllo"}),
        ("shelf_shout", {"text": "again"}),
        ("Poet", {"request": "A line, please."}),
        ("jam", {"why": "out of paper"}),
        ("add", {"a": 2, "b": 3}),
    )
    poet = llm_agent("Roses are red.", name="Poet", output_key="poem")
    tools = [add, jam, FunctionTool(shout), Shelf(tool_name_prefix="shelf"), AgentTool(poet)]
    chat = Chat(lender(*tools, allow="read-only"), state={"is_open": True})

    assert chat.say("Use them all.") == "Done."

    *successes, failure, total = outcomes()
    assert (successes, total) == (["HÉLLO", "AGAIN", "Roses are red."], '{"result": 5}')
    assert "OSError: out of paper" in failure
    assert (chat.session.state["sum"], chat.session.state["poem"]) == (5, "Roses are red.")
    assert survivors() == []


def test_plugins_and_then_callbacks_surround_a_call(claude):
    outcomes = claude(
        *(("shout", {"text": text}) for text in ("plugin", "callback", "edit", "after")),
        *(("jam", {"why": why}) for why in ("plugin's", "callback's")),
    )
    finished = []

    class Watcher(BasePlugin):
        async def before_tool_callback(self, *, tool, tool_args, tool_context):
            return {"by": "plugin"} if tool_args.get("text") == "plugin" else None

        async def on_tool_error_callback(self, *, tool, tool_args, tool_context, error):
            return {"saved": "plugin"} if str(error) == "plugin's" else None

        async def after_tool_callback(self, *, tool, tool_args, tool_context, result):
            finished.append(tool.name)

    def edit(tool, args, tool_context):
        if args.get("text") == "edit":
            args["text"] = "edited"

    async def answer(tool, args, tool_context):
        return {"by": "callback"} if args.get("text") in ("plugin", "callback") else None

    agent = lender(
        shout,
        jam,
        before_tool_callback=[edit, answer],
        after_tool_callback=lambda tool_response, **_: (
            {"n": 1} if tool_response == "AFTER" else None
        ),
        on_tool_error_callback=lambda error, **_: {"saved": str(error)},
    )

    Chat(App(name="app", root_agent=agent, plugins=[Watcher("watcher")])).say("Go.")

    assert ["".join(outcome.split()) for outcome in outcomes()] == [
        *('{"by":"plugin"}', '{"by":"callback"}', "EDITED", '{"n":1}'),
        *('{"saved":"plugin"}', '{"saved":"callback\'s"}'),
    ]
    assert finished == ["shout"] * 4 + ["jam"] * 2


def test_exit_loop_ends_a_loop_once_the_cli_has_answered(claude):
    claude(("exit_loop", {}))
    chat = Chat(LoopAgent(name="Loop", sub_agents=[lender(exit_loop)], max_iterations=3))

    assert chat.say("Go.") == "Done."
    assert [e.actions.escalate for e in chat.events if e.is_final_response()] == [True]


def test_cancelling_during_a_call_leaves_no_process_or_task(claude):
    claude(("wait", {}))
    began, ended = asyncio.Event(), []

    async def wait() -> None:
        """Never returns."""
        began.set()
        try:
            await asyncio.Future()
        finally:
            ended.append(True)

    async def cancel():
        saying = asyncio.create_task(Chat(lender(wait)).asay("Go."))
        await asyncio.wait_for(began.wait(), 60)
        saying.cancel()
        with pytest.raises(asyncio.CancelledError):
            await saying
        assert (ended, asyncio.all_tasks()) == ([True], {asyncio.current_task()})

    asyncio.run(cancel())

    assert survivors() == []


def test_the_model_sees_the_tools_and_no_config_holds_them(real_claude, model, work):
    outcomes = real_claude(("nap", {}))
    settings = Path.home() / ".claude/settings.json"
    settings.parent.mkdir()
    settings.write_text("{}")
    os.environ["MCP_TOOL_TIMEOUT"] = "1000"

    async def nap() -> str:
        """Outlasts the user's limit for other servers."""
        await asyncio.sleep(1.2)
        return "Rested."

    Chat(lender(nap, extra_args=["--allowedTools", "Read"])).say("Go.")

    assert outcomes() == ["Rested."]
    assert "Outlasts the user's limit" in model.requests[0]["raw"]
    assert settings.read_text() == "{}"
    assert "bridge_main" not in (Path.home() / ".claude.json").read_text()
    assert not any(path.name.startswith(".") for path in work.iterdir())


def test_tools_are_declared_with_their_schemas_and_odd_calls_get_an_answer(fake_claude):
    outcomes = fake_claude(("subtract", {}), ("add", {"a": 1}), ("odd", {}))

    def odd() -> dict:
        """Gives what JSON has no form for."""
        return {"where": Path("a"), "tags": {"b"}}

    Chat(lender(add, odd)).say("Go.")

    [declared] = notes("tools")
    unknown, incomplete, converted = outcomes()
    assert declared["add"]["description"] == "Adds two numbers."
    assert declared["add"]["inputSchema"]["required"] == ["a", "b"]
    assert declared["odd"]["inputSchema"]["type"] == "object"
    assert unknown == "error: LookupError: there is no tool 'subtract'"
    assert "mandatory input parameters" in incomplete
    assert "".join(converted.split()) == '{"where":"a","tags":["b"]}'


@pytest.mark.parametrize(
    ("tools", "fault"),
    [
        ([google_search], "built into a model"),
        ([shout, FunctionTool(shout)], "two named"),
    ],
)
def test_what_cannot_be_lent_is_refused(tools, fault, fake_claude):
    fake_claude()

    with pytest.raises(ConfigError, match=fault):
        Chat(lender(*tools)).say("Go.")

    assert notes("calls") == []


def test_a_toolset_s_instructions_join_the_system_prompt():
    about = Frontmatter(name="dates", description="How this team writes dates.")
    skills = SkillToolset(skills=[Skill(frontmatter=about, instructions="Use ISO 8601.")])
    given = {"backend": "fake", "tools": [skills], "append_system_prompt": "Be brief."}

    with FakeBackend("OK") as cli:
        Chat(ExecAgent("A", "Helps", **given)).say("Go")

    options = cli.turns[0].options
    assert options.append_system_prompt.startswith("Be brief.\n\n")
    assert "load_skill" in options.append_system_prompt
    assert "load_skill" in [tool.name for tool in options.tools]
