"""After ADK's rewind, the CLI no longer knows the rewound turns."""

import asyncio

import pytest
from adk_support import Chat
from google.adk.agents.run_config import RunConfig
from google.adk.sessions.base_session_service import GetSessionConfig
from support import REAL_CLIS, fake, notes

from adk_exec import ExecAgent
from adk_exec.testing import FakeBackend

WORDS = ("heron", "otter", "stoat", "newt")


async def say(chat, text):
    await chat.asay(text)
    return chat.events[-1].invocation_id


async def rewind(chat, invocation_id):
    await chat.runner.rewind_async(rewind_before_invocation_id=invocation_id, **chat.ids)


@pytest.mark.thorough(backend=["codex", "gemini", "opencode", "pi"])
@pytest.mark.parametrize(
    ("backend", "keep_warm"),
    [*((name, 60) for name in REAL_CLIS), pytest.param("claude", None, marks=pytest.mark.thorough)],
)
def test_the_model_does_not_get_a_rewound_turn(model, backend, keep_warm):
    def heard():
        return [word for word in WORDS if word in model.requests[-1]["raw"]]

    async def scenario():
        chat = Chat(ExecAgent("A", "Helps", backend=backend, keep_warm=keep_warm, timeout=120))
        await say(chat, "The heron.")
        await rewind(chat, await say(chat, "The otter."))
        await say(chat, "The stoat.")
        assert heard() == ["heron", "stoat"]
        await say(chat, "The newt.")
        assert heard() == ["heron", "stoat", "newt"]

    asyncio.run(scenario())


def test_rewinding_the_turn_after_a_rewind_goes_back_to_the_same_point():
    async def scenario():
        chat = Chat(ExecAgent("A", "Helps", backend="fake"))
        first = await say(chat, "One")
        for text in ("Two", "Three"):
            await rewind(chat, await say(chat, text))
        await say(chat, "Four")
        await say(chat, "Five")
        await rewind(chat, first)
        await say(chat, "Six")

    with FakeBackend("OK") as cli:
        asyncio.run(scenario())

    one, two, three, four, five, six = cli.turns
    assert three.fork == four.fork
    assert four.fork.session_id == two.session_id
    assert five.session_id not in (None, two.session_id)
    assert [turn.fork for turn in (one, two, five, six)] == [None] * 4
    assert six.session_id is None


def test_where_the_earlier_turn_cannot_be_had_a_new_conversation_begins(caplog):
    ending = {"type": "result", "subtype": "success", "result": "OK", "session_id": "s"}
    fake(f"say({ending})", name="agent")
    recent = RunConfig(get_session_config=GetSessionConfig(num_recent_events=1))

    async def scenario(backend, **options):
        chat = Chat(ExecAgent("A", "Helps", backend=backend))
        await say(chat, "One")
        await rewind(chat, await say(chat, "Two"))
        await chat.asay("Three", **options)

    asyncio.run(scenario("cursor"))
    with FakeBackend("OK") as cli:
        asyncio.run(scenario("fake", run_config=recent))

    assert ["--resume" in call["argv"] for call in notes("calls")] == [False, True, False]
    assert (cli.turns[-1].session_id, cli.turns[-1].fork) == (None, None)
    assert caplog.text.count("starts a new conversation") == 2
