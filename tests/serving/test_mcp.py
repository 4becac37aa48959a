"""`mcp`, through the MCP SDK's client."""

import asyncio
import contextlib
import json
import os
import subprocess

import pytest
from google.adk.agents import ParallelAgent
from google.adk.events import RequestInput
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.adk.workflow import Workflow
from mcp import ClientSession, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.shared.memory import create_client_server_memory_streams
from pydantic import BaseModel
from support import ADK_EXEC, eventually, fake, notes, survivors

from adk_exec import ExecAgent
from adk_exec.serving import mcp_server


@contextlib.asynccontextmanager
async def connected(server):
    async with create_client_server_memory_streams() as (ours, theirs):
        serving = asyncio.create_task(server.run(*theirs, server.create_initialization_options()))
        async with ClientSession(*ours) as client:
            await client.initialize()
            yield client
        serving.cancel()


def field(message, name):
    """By its name on the wire, which both versions of the SDK know."""
    return message.model_dump(by_alias=True)[name]


def call(agent, arguments, **options):
    async def main():
        async with connected(mcp_server(agent, **options)) as client:
            (tool,) = (await client.list_tools()).tools
            return tool, await client.call_tool(tool.name, arguments)

    return asyncio.run(main())


def command(*flags):
    arguments = ["launch", "agents.py:coder", "mcp", *flags]
    return StdioServerParameters(command=ADK_EXEC, args=arguments, env=dict(os.environ))


def test_the_command_answers_fails_and_cancels(agents, hanging, work):
    noisy = "\ncoder.before_agent_callback = lambda **_: print('Starting', end='', flush=True)\n"
    (work / "agents.py").write_text("print('Loading')\n" + (work / "agents.py").read_text() + noisy)

    async def main():
        async with stdio_client(command("--debug")) as streams, ClientSession(*streams) as client:
            await client.initialize()
            (tool,) = (await client.list_tools()).tools
            assert (tool.name, tool.description) == ("Coder", "Writes code")
            assert agents not in repr(tool)

            failed = await client.call_tool("Coder", {"input": "FAIL"})
            assert field(failed, "isError")
            assert "the disk is full, says ***" in failed.content[0].text
            unknown = await client.call_tool("Codr", {})
            assert "did you mean 'Coder'" in unknown.content[0].text

            number = getattr(client, "_request_id", None)
            running = asyncio.create_task(client.call_tool("Coder", {"input": "HANG"}))
            all_gone = await asyncio.to_thread(hanging, 1)
            running.cancel()
            if number is not None:  # Version 1 of the client does not tell the server by itself.
                notice = types.CancelledNotification(params={"requestId": number})
                await client.send_notification(notice)
            await asyncio.to_thread(eventually, all_gone)

            with pytest.raises(Exception, match="larger than the limit of 64 MB"):
                await client.call_tool("Coder", {"input": "x" * 65 * 2**20})

            done = await client.call_tool("Coder", {"input": "Go"})
            assert field(done, "structuredContent") == {"output": "All done"}

    asyncio.run(main())


@pytest.mark.thorough
def test_adks_own_toolset_can_use_the_command(agents):
    toolset = McpToolset(
        connection_params=StdioConnectionParams(server_params=command(), timeout=90)
    )

    async def main():
        try:
            return [tool.name for tool in await toolset.get_tools()]
        finally:
            await toolset.close()

    assert asyncio.run(main()) == ["Coder"]


@pytest.mark.parametrize(("ending", "code"), [("close", 0), ("terminate", 143)])
@pytest.mark.thorough
def test_it_ends_with_its_client_or_on_a_signal(agents, hanging, ending, code):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    messages = [
        {"id": 1, "method": "initialize"}
        | {"params": hello | {"clientInfo": {"name": "test", "version": "1"}}},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call"}
        | {"params": {"name": "Coder", "arguments": {"input": "HANG"}}},
    ]
    with subprocess.Popen(
        [ADK_EXEC, *command().args], stdin=-1, stdout=-1, stderr=-1, text=True
    ) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        hanging(1)
        server.stdin.close() if ending == "close" else server.terminate()

        assert (server.wait(30), server.stderr.read()) == (code, "")
    assert survivors() == []


@pytest.mark.thorough
def test_an_oversized_request_is_refused_under_its_id_wherever_that_stands(agents):
    params = {"params": {"id": 9, "text": "x" * 66 * 2**20, "inner": {"id": 8}}}
    requests = [{"id": 1} | params, params | {"id": "two"}, params, {"id": 4}]
    lines = "".join(f"{json.dumps(r | {'jsonrpc': '2.0', 'method': 'ping'})}\n" for r in requests)
    command = [ADK_EXEC, "launch", "agents.py:coder", "mcp"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as server:
        print(lines, end="", file=server.stdin, flush=True)
        replies = [json.loads(server.stdout.readline()) for _ in requests]

    refused = [(reply.get("id"), "64 MB" in str(reply)) for reply in replies]
    assert refused == [(1, True), ("two", True), (None, True), (4, False)]


class Item(BaseModel):
    count: int


def test_the_tool_has_the_agents_schemas():
    counter = fake("answer({'count': given()['count'] + 1})")
    agent = ExecAgent("Counter", "Counts", [counter], input_schema=Item, output_schema=Item)

    tool, result = call(agent, {"count": 1})
    _, refused = call(agent, {"count": "one"})

    assert field(tool, "inputSchema") == field(tool, "outputSchema") == Item.model_json_schema()
    assert field(result, "structuredContent") == json.loads(result.content[0].text) == {"count": 2}
    assert field(refused, "isError")
    assert refused.content[0].text.startswith("input: the input does not fit the schema")
    assert len(notes("calls")) == 1


def test_a_value_that_is_no_object_is_wrapped():
    echo = fake("answer(given())")
    agent = ExecAgent("Echo", "Echoes", [echo], input_schema=list[Item], output_schema=list[Item])

    _, result = call(agent, {"value": [{"count": 1}]})  # The client follows the schema's $ref.

    assert field(result, "structuredContent") == {"value": [{"count": 1}]}
    assert "`value`" in call(agent, {})[1].content[0].text


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [("sys.exit(3)", {}, "crash: "), ("hang()", {"timeout": 1}, "timeout: ")],
)
def test_a_failure_inside_a_tree_is_a_tool_error(body, options, cause):
    tree = ParallelAgent(name="_Team", sub_agents=[ExecAgent("One", "Fails", [fake(body)])])

    _, result = call(tree, {"input": "Go"}, **options)

    assert (field(result, "isError"), result.content[0].text[: len(cause)]) == (True, cause)


def test_a_workflows_answer_must_fit_its_schema():
    def guess():
        return {"count": "many"}

    flow = Workflow(name="Flow", output_schema=Item.model_json_schema(), edges=[("START", guess)])

    _, result = call(flow, {"input": "Go"})

    assert result.content[0].text.startswith("invalid_output: the answer of Flow does not fit")


def test_a_pause_is_a_tool_error():
    def which():
        yield RequestInput(message="Which branch?")

    _, result = call(Workflow(name="Flow", edges=[("START", which)]), {"input": "Go"})

    assert field(result, "isError")
    assert "Which branch?" in result.content[0].text
