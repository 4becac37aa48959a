"""Later turns resume the CLI's own session, and files reach it."""

import asyncio

import pytest
from adk_support import Chat, llm_agent
from google.adk.apps import App
from google.adk.artifacts import InMemoryArtifactService
from google.adk.plugins.save_files_as_artifacts_plugin import SaveFilesAsArtifactsPlugin
from google.adk.sessions import DatabaseSessionService
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import Workflow, node
from google.genai import types
from support import fake, fake_codex, notes

from adk_exec import (
    ContextLimitError,
    CrashError,
    ExecAgent,
    ExecRunner,
    RefusalError,
    TruncatedError,
)
from adk_exec.testing import FakeBackend


def threaded(**options):
    """An agent whose answer is the id of its session."""
    fake_codex("begin(); finish(thread)")
    return ExecAgent("A", "Chats", backend="codex", **options)


@pytest.mark.parametrize("backend", ["codex", "claude"])
def test_a_chat_is_prose_and_survives_a_restart(model, work, backend):
    model.reply({"text": "Noted."}, {"text": "It is *teal*."})

    async def turn(text):
        sessions = DatabaseSessionService(f"sqlite+aiosqlite:///{work}/sessions.db")
        try:
            return await Chat(ExecAgent("A", "Chats", backend=backend), sessions=sessions).asay(
                text
            )
        finally:
            await sessions.close()

    assert asyncio.run(turn("My colour is teal")) == "Noted."
    assert asyncio.run(turn("Which colour?")) == "It is *teal*."
    assert "My colour is teal" in model.requests[1]["user_text"]
    assert model.requests[1]["schema"] is None


def test_users_and_sessions_never_share_one_even_with_copied_state():
    agent = threaded()
    ada = Chat(agent)
    first = ada.say("Hi")

    others = [{"user": "bob"}, {"session": "two"}]
    answers = [Chat(agent, state=ada.session.state, **who).say("Hi") for who in others]

    assert ada.say("Hi") == first
    assert len({first, *answers}) == 3


def test_remember_false_starts_afresh():
    chat = Chat(threaded(remember=False))

    assert chat.say("Hi") != chat.say("Hi")


def test_calls_through_agent_tool_continue_one_session():
    call = ("A", {"request": "x"})
    Chat(llm_agent(call, call, "Done", tools=[AgentTool(threaded())])).say("Go")

    assert ["resume" in call["argv"] for call in notes("calls")] == [False, True]


def test_parallel_workers_share_none():
    def items():
        return ["a", "b"]

    chat = Chat(
        Workflow(name="Flow", edges=[("START", items, node(threaded(), parallel_worker=True))])
    )

    chat.say("Go")
    first = chat.outputs[-1]
    chat.say("Go")

    assert len({*first, *chat.outputs[-1]}) == 4


def test_a_failed_turn_is_continued_and_a_lost_session_is_replaced():
    chat = Chat(threaded())
    fake_codex("begin(); note('threads', thread); fail('broken')")
    with pytest.raises(CrashError):
        chat.say("Hi")
    threaded()
    assert [chat.say("Hi")] == notes("threads")

    fake_codex("sys.exit('no such thread')")
    with pytest.raises(CrashError, match="the next turn starts a new one"):
        chat.say("Hi")
    threaded()
    assert [chat.say("Hi")] != notes("threads")


def failure(kind, is_lost):
    error = kind("it went wrong")
    error.session_lost = is_lost
    return error


@pytest.mark.parametrize("is_lost", [True, False])
@pytest.mark.parametrize("earlier", [[], ["Hello"]])
@pytest.mark.parametrize("place", ["root", "warm", "node"])
def test_only_a_session_that_cannot_go_on_is_forgotten(place, earlier, is_lost):
    async def converse(agent):
        chat = Chat(Workflow(name="F", edges=[("START", agent)]) if place == "node" else agent)
        for _ in earlier:
            await chat.asay("Hi")
        with pytest.raises(ContextLimitError):
            await chat.asay("A long log")
        await chat.asay("Never mind")
        await agent.aclose()

    with FakeBackend(*earlier, failure(ContextLimitError, is_lost), "OK") as backend:
        keep_warm = 30 if place == "warm" else None
        asyncio.run(converse(ExecAgent("A", "Chats", backend="fake", keep_warm=keep_warm)))

    assert (backend.turns[-1].session_id is None) == is_lost


@pytest.mark.parametrize("kind", [RefusalError, TruncatedError, ContextLimitError])
def test_a_named_failure_before_the_session_opens_keeps_it(kind, monkeypatch):
    async def refuse(*_, **__):
        raise kind("it went wrong")

    chat = Chat(threaded())
    first = chat.say("Hi")
    with monkeypatch.context() as patch, pytest.raises(kind):
        patch.setattr(ExecRunner, "arun", refuse)
        chat.say("Hi")

    assert chat.say("Hi") == first


def upload(name):
    blob = types.Blob(data=b"the secret is 7", mime_type="text/plain", display_name=name)
    return types.Part(inline_data=blob)


@pytest.mark.parametrize("plugins", [[], [SaveFilesAsArtifactsPlugin()]])
def test_a_file_reaches_a_command_as_a_file(plugins):
    body = "path = Path(prompt.split('come with the input:')[1].split()[0])\n"
    reader = fake(body + "answer({'output': f'{path.name}: {path.read_text()}'})")
    app = App(name="app", root_agent=ExecAgent("A", "Reads", [reader]), plugins=plugins)

    answer = Chat(app, artifact_service=InMemoryArtifactService()).say(upload("a.txt"), "Read it")

    assert answer == "a.txt: the secret is 7"


def test_a_file_reaches_the_real_claude_whatever_its_name(model):
    def script(request):
        path = request["user_text"].split("come with the input:")[1].split()[0]
        return {"text": request["tool_results"][0]} if request["tool_results"] else {"read": path}

    model.script = script
    agent = ExecAgent("A", "Reads", backend="claude", allow="read-only")

    assert "the secret is 7" in Chat(agent).say(upload("../../a\n@b.txt"), "Read it")
