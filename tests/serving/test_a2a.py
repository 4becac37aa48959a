"""`a2a`, through the A2A SDK's client."""

import asyncio
import uuid

import httpx
import pytest
from a2a.client import ClientConfig, ClientFactory
from a2a.types import (
    CancelTaskRequest,
    Message,
    Part,
    Role,
    SendMessageConfiguration,
    SendMessageRequest,
    TaskState,
)
from support import eventually, notes, survivors

TOKEN = "made-up-token-0123456789"


async def send(client, text, context=None, wait=True):
    parts, id = [Part(text=text)], str(uuid.uuid4())
    request = SendMessageRequest(
        message=Message(message_id=id, role=Role.ROLE_USER, parts=parts, context_id=context),
        configuration=SendMessageConfiguration(return_immediately=not wait),
    )
    return [response async for response in client.send_message(request)][-1].task


def talk(server, conversation, **http_options):
    async def main():
        async with httpx.AsyncClient(timeout=60, **http_options) as http:
            factory = ClientFactory(ClientConfig(httpx_client=http, streaming=False))
            await conversation(await factory.create_from_url(server.url))

    asyncio.run(main())


def test_tasks_answer_fail_with_a_cause_and_stop(start, agents, hanging):
    server = start("coder", "a2a")

    async def conversation(client):
        done = await send(client, "Go")
        assert done.status.state == TaskState.TASK_STATE_COMPLETED
        assert done.artifacts[-1].parts[0].text == "All done"

        failed = await send(client, "FAIL", done.context_id)
        assert failed.status.state == TaskState.TASK_STATE_FAILED
        assert "the disk is full, says ***" in failed.status.message.parts[0].text
        assert "resume" in notes("calls")[1]["argv"]
        assert agents not in f"{done}{failed}"

        running = await send(client, "HANG", wait=False)
        all_gone = hanging(1)
        cancelled = await client.cancel_task(CancelTaskRequest(id=running.id))
        assert cancelled.status.state == TaskState.TASK_STATE_CANCELED
        eventually(all_gone)

        await send(client, "HANG", wait=False)
        hanging(2)

    card = httpx.get(f"{server.url}/.well-known/agent-card.json").text
    assert ("Writes code" in card, agents in card) == (True, False)
    talk(server, conversation)
    server.process.terminate()

    assert server.process.wait() == 143
    assert survivors() == []
    assert server.log().startswith("Serving Coder at")
    assert "Traceback" not in server.log()


@pytest.mark.thorough
def test_a_workflow_answers_with_its_last_node(start, work):
    (work / "token").write_text(f"{TOKEN}\n")
    server = start("shop", "a2a", "--token-file=token")

    async def conversation(client):
        assert (await send(client, "Go")).artifacts[-1].parts[0].text == "ALL DONE"
        assert "no such word" in (await send(client, "RAVE")).status.message.parts[0].text

    assert httpx.post(server.url, json={}).status_code == 401
    talk(server, conversation, headers={"Authorization": f"Bearer {TOKEN}"})
