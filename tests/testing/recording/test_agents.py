"""An ExecAgent is recorded on a real CLI, and gives ADK the same turns in a replay."""

import asyncio
from pathlib import Path

import pytest
from adk_support import Chat
from changes_support import sh, start_repository
from google.genai import types

from adk_exec import ExecAgent
from adk_exec.testing import Recording, RecordingError

pytestmark = pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")


def test_two_turns_with_an_approval_and_their_changes(model, file, move):
    model.reply({"shell": "echo two >> log"}, {"text": "Added"}, {"text": "Yes"})

    async def program(*, confirmed):
        sh("echo one > log")
        start_repository()
        agent = ExecAgent("A", "Edits", backend="claude", on_permission="ask", changes_key="edits")
        await (chat := Chat(agent)).asay("Add a line")
        call = chat.events[-1].get_function_calls()[0]
        reply = types.FunctionResponse(
            id=call.id, name=call.name, response={"confirmed": confirmed}
        )
        first = await chat.asay(types.Part(function_response=reply))
        edited = chat.session.state["edits"]["files"]
        return first, edited, await chat.asay("Is it there?"), Path("log").read_text()

    with Recording(file, record=True):
        recorded = asyncio.run(program(confirmed=True))
    move()
    with Recording(file):
        replayed = asyncio.run(program(confirmed=True))
    assert replayed == recorded == ("Added", ["log"], "Yes", "one\ntwo\n")
    move()
    with pytest.raises(RecordingError, match="on_permission gave another reply"), Recording(file):
        asyncio.run(program(confirmed=False))
