"""Who is let in, and with how much."""

import asyncio
import base64
import re

import httpx
import pytest
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.websockets import WebSocket
from support import eventually
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from adk_exec import ConfigError, ExecAgent
from adk_exec.serving import Gate, api_app, serve

TOKEN = "made-up-token-0123456789"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def get(headers, token=None, peer="127.0.0.1"):
    transport = httpx.ASGITransport(Gate(PlainTextResponse("in"), None, token), client=(peer, 1))
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost:8000")
    return asyncio.run(client.get("/", headers=headers))


def basic(pair):
    return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "page.invalid:8000", "Origin": "http://page.invalid:8000"}, 403),
        ({"Host": "localhost.page.invalid"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "http://page.invalid"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_with_no_token_a_web_page_is_refused(headers, status):
    assert get(headers).status_code == status


def test_with_no_token_another_machine_is_refused_wherever_the_app_is_bound():
    assert get({}, peer="192.0.2.1").status_code == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (BEARER, 200),
        (basic(f"anyone:{TOKEN}"), 200),
        ({}, 401),
        ({"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
        ({"Authorization": b"Bearer \xff"}, 401),
        ({"Authorization": b"Basic \xff!"}, 401),
        (basic(f"{TOKEN}:"), 401),
        (basic(f"anyone:{TOKEN}") | {"Origin": "http://page.invalid"}, 403),
    ],
)
def test_a_token_is_required_once_there_is_one(headers, status):
    assert get(headers, TOKEN).status_code == status


def test_a_browser_is_asked_for_the_token_and_may_not_frame_the_page():
    assert 'Basic realm="adk-exec"' in get({}, TOKEN).headers.get_list("WWW-Authenticate")
    assert get(BEARER, TOKEN).headers["X-Frame-Options"] == "SAMEORIGIN"


@pytest.mark.parametrize("token", ["", "short", "long enough but with spaces"])
def test_a_weak_token_is_refused(token):
    with pytest.raises(ConfigError, match="16 or more"):
        get({}, token)


def test_an_oversized_websocket_message_closes_its_connection(caplog):
    sizes = []

    async def measure(scope, receive, send):
        if scope["type"] == "websocket":
            await (socket := WebSocket(scope, receive, send)).accept()
            async for data in socket.iter_bytes():
                sizes.append(len(data))
                await socket.send_text("read")

    async def main():
        runner = api_app(ExecAgent("A", "Echoes", ["echo"])).runner
        serving = asyncio.create_task(serve(Gate(measure, runner, None), port=0))
        address = await asyncio.to_thread(eventually, lambda: re.search("//.+", caplog.text))
        async with connect(f"ws:{address[0]}", proxy=None) as client:
            await client.send(bytes(1))
            await client.recv()
            with pytest.raises(ConnectionClosed):
                await client.send(bytes(17 * 2**20))
                await client.recv()
        serving.cancel()
        await asyncio.wait([serving])
        return client.close_code

    caplog.set_level("INFO", "adk_exec.serving")

    assert (asyncio.run(main()), sizes) == (1009, [1])


def post(megabytes, headers=None):
    """The status and text of the response, and how many of the megabytes were read."""
    read = []

    async def body():
        for _ in range(megabytes):
            read.append(1)
            yield bytes(2**20)

    async def measure(scope, receive, send):
        size = len(await Request(scope, receive).body())
        await PlainTextResponse(str(size // 2**20))(scope, receive, send)

    transport = httpx.ASGITransport(Gate(measure, None, None))
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost")
    response = asyncio.run(client.post("/", content=body(), headers=headers))
    return response.status_code, response.text, len(read)


@pytest.mark.parametrize(("headers", "read"), [({"Content-Length": str(150 * 2**20)}, 0), ({}, 65)])
def test_an_oversized_body_is_refused_before_it_is_read(headers, read):
    refusal = '{"detail":"the request is larger than the limit of 64 MB"}'
    assert post(150, headers) == (413, refusal, read)


@pytest.mark.parametrize("headers", [{"Content-Length": str(64 * 2**20)}, {}])
def test_a_body_at_the_limit_arrives_whole(headers):
    assert post(64, headers) == (200, "64", 64)
