"""A run that waits for ADK's client: for a person's approval, or for a tool's result."""

import asyncio
import os
import subprocess
import uuid
from pathlib import Path

import pytest
from adk_support import Chat, llm_agent
from google.adk.agents import LoopAgent, ParallelAgent, SequentialAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import FunctionTool, LongRunningFunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import Workflow
from google.genai import types
from support import REAL_CLIS, git, survivors

from adk_exec import (
    ConfigError,
    ExecAgent,
    InputError,
    NoAnswerError,
    PermissionRequest,
    RaceAgent,
    RunError,
)
from adk_exec.adk import ask
from adk_exec.backends import Backend, Capabilities, Command, Installation
from adk_exec.backends.registry import registered
from adk_exec.options import SPECS
from adk_exec.usage import Charge, Tokens

pytestmark = pytest.mark.filterwarnings("ignore:.*(EXPERIMENTAL|is deprecated)")


class Asking(Backend):
    """It makes the calls in `plan`: shell commands, which it asks about, or lent tools."""

    name, installation = "asking", Installation("sleep", "")
    capabilities = Capabilities(options=frozenset(SPECS))

    def command(self):
        return Command(["sleep", "120"])

    async def run_turn(self, connection):
        self.prompts.append(self.turn.prompt)
        await connection.emit(self.started(self.turn.session_id or str(uuid.uuid4())))
        await connection.emit(self.record_usage(Charge(Tokens(input=100))))
        tools = {tool.name: tool for tool in self.options.tools or ()}
        for call in list(self.plan):
            if not isinstance(call, str):
                self.results.append(await tools[call[0]].call(call[1]))
            elif await self.turn.is_approved(PermissionRequest("sh", {"command": call}, "execute")):
                subprocess.run(call, shell=True, check=True, cwd=self.turn.run_dir)
        self.report.answer("Done.")


@pytest.fixture
def cli():
    backend = type("Asking", (Asking,), {"plan": ["echo a >> log"], "prompts": [], "results": []})
    with registered(backend):
        yield backend
    assert survivors() == []


def coder(name="Coder", **options):
    return ExecAgent(name, "Codes", **{"backend": "asking", "on_permission": "ask"} | options)


def resumable(agent):
    config = ResumabilityConfig(is_resumable=True)
    return App(name="app", root_agent=agent, resumability_config=config)


def questions(chat):
    return [c for e in chat.events if e.long_running_tool_ids for c in e.get_function_calls()]


def reply(call, will_continue=None, **response):
    fields = {"id": call.id, "name": call.name, "response": response}
    answer = types.FunctionResponse(**fields, will_continue=will_continue)
    return types.Part(function_response=answer)


def yes(chat):
    return reply(*questions(chat), confirmed=True)


def log():
    return Path("log").read_text().split() if Path("log").exists() else []


def tokens(chat):
    return [e.usage_metadata.total_token_count for e in chat.events if e.usage_metadata]


def in_pipeline(agent, after):
    steps = [llm_agent("The plan.", name="Planner"), agent, after]
    return resumable(SequentialAgent(name="Pipeline", sub_agents=steps))


def in_workflow(agent, after):
    return Workflow(name="Flow", edges=[("START", llm_agent("The plan.", name="P"), agent, after)])


SHAPES = {
    "root": lambda agent, after: agent,
    "resumable root": lambda agent, after: resumable(agent),
    "transfer": lambda agent, after: llm_agent(
        ("transfer_to_agent", {"agent_name": "Coder"}), sub_agents=[agent]
    ),
    "sequence": in_pipeline,
    "workflow": in_workflow,
    "resumable workflow": lambda agent, after: resumable(in_workflow(agent, after)),
}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_question_pauses_and_the_rest_follows_its_answer(cli, shape, restarts):
    cli.plan[:] = ["echo a >> log", "echo b >> log"]
    agent, after = coder(), llm_agent("Reviewed.", name="Reviewer")
    has_next = "sequence" in shape or "workflow" in shape

    async def scenario():
        chat = Chat(SHAPES[shape](agent, after))
        await chat.asay("The wish.")
        (first,) = questions(chat)
        assert first.name == "adk_request_confirmation"
        assert first.args["originalFunctionCall"]["args"] == {"command": "echo a >> log"}
        if restarts:
            await agent.aclose()
            assert survivors() == []
        await chat.asay(yes(chat))
        assert (log(), after.model.requests) == (["a"], [])
        answer = await chat.asay(reply(*questions(chat), confirmed=False))
        assert answer == ("Reviewed." if has_next else "Done.")
        assert tokens(chat) == [200 if restarts else 100]

    asyncio.run(scenario())

    assert (log(), len(cli.prompts), len(after.model.requests)) == (["a"], 1 + restarts, has_next)
    assert all(("The plan." if has_next else "The wish.") in prompt for prompt in cli.prompts)


def test_after_a_restart_an_approval_is_for_that_call_and_for_once(cli, work):
    def chat():
        return Chat(coder(), sessions=SqliteSessionService(str(work.with_name("sessions.db"))))

    (first := chat()).say("Go")
    cli.plan[:] = ["echo a >> log; echo x >> log"]
    (second := chat()).say(yes(first))
    assert (log(), len(questions(second))) == ([], 1)

    cli.plan *= 2
    (third := chat()).say(yes(second))
    assert (log(), len(questions(third))) == (["a", "x"], 1)

    chat().say(yes(second))
    assert log() == ["a", "x"]


@pytest.mark.parametrize("answer", [{"confirmed": "false"}, {"confirmed": 1}, {}, {"response": 3}])
def test_only_a_plain_yes_approves(cli, answer):
    async def scenario():
        await (chat := Chat(coder())).asay("Go")
        return await chat.asay(reply(*questions(chat), **answer))

    assert (asyncio.run(scenario()), log()) == ("Done.", [])


def test_an_answer_counts_once_and_a_new_message_ends_the_wait(cli):
    async def scenario():
        await (chat := Chat(coder())).asay("Go")
        void = yes(chat)
        await chat.asay("Do it differently")
        assert len(survivors()) == 2  # One agent and its guard.
        await chat.asay(approval := yes(chat))
        for stale in (approval, void):
            with pytest.raises(InputError, match="no longer waits"):
                await chat.asay(stale)

    asyncio.run(scenario())
    assert (log(), len(cli.prompts)) == (["a"], 2)


def test_the_wait_is_outside_the_timeout(cli):
    async def scenario():
        await (chat := Chat(coder(timeout=1))).asay("Go")
        await asyncio.sleep(1.2)
        return await chat.asay(yes(chat))

    assert (asyncio.run(scenario()), len(cli.prompts)) == ("Done.", 1)


def test_waiting_processes_are_limited_in_number_and_time(cli):
    def sleepers():
        return sum(argv[-1:] == ["120"] for argv in survivors())

    async def scenario():
        agent = coder(max_paused=2)
        chats = [Chat(agent, session=str(n)) for n in range(3)]
        for chat in chats:
            await chat.asay("Go")
        assert sleepers() == 2
        assert [await chat.asay(yes(chat)) for chat in chats] == ["Done."] * 3
        await (brief := Chat(coder(keep_paused="50ms"))).asay("Go")
        async with asyncio.timeout(30):
            while sleepers():
                await asyncio.sleep(0.02)
        await brief.asay(yes(brief))

    asyncio.run(scenario())
    assert (log(), len(cli.prompts)) == (["a"] * 4, 6)


def test_the_changes_after_a_restart_hold_the_earlier_work_and_none_of_the_user_s(cli):
    git("init", "-q")
    cli.plan[:] = ["touch first", "touch second"]
    chat = Chat(coder(changes_key="changes"))
    chat.say("Go")
    chat.say(yes(chat))
    Path("mine").touch()
    del cli.plan[0]

    chat.say(yes(chat))

    assert sorted(chat.session.state["changes"]["files"]) == ["first", "second"]


def test_a_worktree_s_run_cannot_go_on_after_a_restart(cli):
    git("init", "-q")
    git("commit", "-qm", "Start", "--allow-empty")
    (chat := Chat(coder(worktree=True))).say("Go")
    with pytest.raises(RunError, match="cannot be resumed"):
        chat.say(yes(chat))


def test_parallel_agents_are_answered_one_by_one(cli):
    after = llm_agent("Reviewed.", name="Reviewer")
    both = ParallelAgent(name="Both", sub_agents=[coder("A"), coder("B")])

    async def scenario():
        await (chat := Chat(in_pipeline(both, after))).asay("Go")
        first, second = questions(chat)
        await chat.asay(reply(first, confirmed=True))
        assert (log(), after.model.requests) == (["a"], [])
        return await chat.asay(reply(second, confirmed=True))

    assert (asyncio.run(scenario()), log(), len(cli.prompts)) == ("Reviewed.", ["a", "a"], 2)


def test_each_round_of_a_loop_asks_anew(cli):
    async def scenario():
        chat = Chat(resumable(LoopAgent(name="Loop", sub_agents=[coder()], max_iterations=2)))
        await chat.asay("Go")
        await chat.asay(yes(chat))
        assert log() == ["a"]
        await chat.asay(yes(chat))
        assert questions(chat) == []

    asyncio.run(scenario())
    assert (log(), len(cli.prompts)) == (["a", "a"], 2)


def test_where_a_pause_would_be_lost_it_is_refused_before_the_start(cli):
    with pytest.raises(ConfigError, match="is_resumable=True"):
        Chat(SequentialAgent(name="S", sub_agents=[coder(), llm_agent("Next")])).say("Go")
    for tool in (AgentTool(coder()), coder().as_tool()):
        boss = llm_agent(("Coder", {"request": "Go", "input": "Go"}), "Sorry", tools=[tool])
        Chat(boss).say("Go")
        assert "cannot pause" in str(boss.model.tool_result)
    with pytest.raises(ConfigError, match="race"):
        RaceAgent("Race", "Races", [coder()])
    assert cli.prompts == []


def test_a_single_call_names_the_pause_and_leaves_nothing_running(cli):
    async def scenario():
        with pytest.raises(NoAnswerError, match="confirmation of the call sh"):
            await ask(SequentialAgent(name="S", sub_agents=[coder(), llm_agent("Next")]), "Go")
        assert survivors() == []

    asyncio.run(scenario())


def test_a_question_shows_no_secret_and_can_still_be_approved_after_a_restart(cli):
    os.environ["DEPLOY_TOKEN"] = "made-up-secret"
    cli.plan[:] = ["echo made-up-secret >> log"]
    (chat := Chat(coder())).say("Go")
    chat.say(yes(chat))
    assert log() == ["made-up-secret"]
    assert "made-up-secret" not in chat.session.model_dump_json()


async def maybe_restarted(agent, restarts):
    if restarts:
        await agent.aclose()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("confirmed", [False, True])
def test_a_lent_tool_that_needs_confirmation_waits_for_it(cli, confirmed, restarts):
    paid = []

    def pay(amount: int, tool_context) -> str:
        """Pays."""
        paid.append(amount)
        tool_context.state["paid"] = amount
        return "Paid."

    cli.plan[:] = [("pay", {"amount": 5})]
    agent = coder(on_permission=None, tools=[FunctionTool(pay, require_confirmation=True)])

    async def scenario():
        await (chat := Chat(in_workflow(agent, llm_agent("Reviewed.")))).asay("Go")
        assert (paid, cli.results) == ([], [])
        await maybe_restarted(agent, restarts)
        assert await chat.asay(reply(*questions(chat), confirmed=confirmed)) == "Reviewed."
        assert chat.session.state.get("paid") == (5 if confirmed else None)

    asyncio.run(scenario())
    assert paid == [5] * confirmed
    assert cli.results == ["Paid." if confirmed else {"error": "This tool call is rejected."}]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("shape", ["root", "sequence", "workflow"])
def test_a_long_running_tool_s_result_comes_from_the_client(cli, shape, restarts):
    tickets = []

    def deploy(tool_context) -> dict:
        """Deploys."""
        tickets.append(tool_context.function_call_id)
        return {"status": "pending"}

    cli.plan[:] = [("deploy", {})]
    agent = coder(on_permission=None, tools=[LongRunningFunctionTool(deploy)])
    after = llm_agent("Reviewed.", name="Reviewer")

    async def scenario():
        await (chat := Chat(SHAPES[shape](agent, after))).asay("Go")
        (call,) = questions(chat)
        begun = [r.response for event in chat.events for r in event.get_function_responses()]
        assert (call.name, [call.id], begun) == ("deploy", tickets, [{"status": "pending"}])
        await maybe_restarted(agent, restarts)
        await chat.asay(reply(call, will_continue=True, status="half"))
        assert (cli.results, after.model.requests) == ([], [])
        return await chat.asay(reply(call, status="live"))

    assert asyncio.run(scenario()) == ("Done." if shape == "root" else "Reviewed.")
    assert (cli.results, len(tickets)) == ([{"status": "live"}], 1)


@pytest.mark.thorough(backend=["codex", "gemini", "opencode", "pi"])
@pytest.mark.parametrize("backend", REAL_CLIS)
def test_a_real_cli_waits_for_the_answer_and_takes_it_after_a_restart(model, backend):
    first, second = ({"shell": f"python3 -c \"open('log', 'a').write('{n} ')\""} for n in "ab")
    model.reply(first, second, second, {"text": "Done."})
    chat = Chat(coder(backend=backend, timeout=120))

    async def until_the_second_question():
        await chat.asay("Remember the heron.")
        await chat.asay(yes(chat))

    asyncio.run(until_the_second_question())
    assert (log(), len(model.requests), survivors()) == (["a"], 2, [])

    assert chat.say(yes(chat)) == "Done."
    assert log() == ["a", "b"]
    assert model.requests[-1]["raw"].count("heron") >= 2
