"""The scripted model, seen from a plain HTTP client."""

import json
import socket
import struct
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from adk_exec.testing import ScriptedModel

MESSAGES = {"messages": [{"role": "user", "content": "Hi"}]}
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
GREETINGS = {
    "/v1/responses": {"input": "Hi"},
    "/v1/messages?beta=true": MESSAGES,
    "/v1/chat/completions": MESSAGES,
    "/v1beta/models/m:generateContent": CONTENTS,
    "/v1beta/models/m:streamGenerateContent?alt=sse": CONTENTS,
}


@pytest.fixture
def server():
    with ScriptedModel() as scripted:
        yield scripted


def post(server, path="/v1/responses", **fields):
    body = json.dumps(GREETINGS.get(path, {}) | fields).encode()
    request = urllib.request.Request(server.url + path, body, {"X-Caller": "test"})
    try:
        response = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode(), response.headers


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def asking_for(schema, strict=True):
    return {"format": {"type": "json_schema", "name": "x", "strict": strict, "schema": schema}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", GREETINGS)
def test_every_wire_records_the_request_and_carries_reasoning(server, path, stream):
    server.reply({"structured": 7654321, "reasoning": "pondering"})

    status, text, _ = post(server, path, model="m", stream=stream)

    assert status == 200
    assert "pondering" in text
    assert "4321" in text
    [request] = server.requests
    assert (request["user_text"], request["model"], request["path"]) == ("Hi", "m", path)
    assert request["headers"]["x-caller"] == "test"


def test_replies_come_in_order_and_the_last_repeats(server):
    server.reply({"status": 500, "message": "down"}, {"text": "up"})

    assert [post(server)[0] for _ in range(3)] == [500, 200, 200]


def test_an_error_reply_carries_its_fields_and_headers(server):
    server.reply(
        {"status": 429, "message": "slow", "error": {"type": "t"}, "headers": {"Retry-After": "7"}}
    )

    status, text, headers = post(server)

    assert (status, headers["Retry-After"]) == (429, "7")
    assert json.loads(text) == {"error": {"code": 429, "message": "slow", "type": "t"}}


def test_an_unknown_api_is_not_found(server):
    assert post(server, "/v1/embeddings")[0] == 404
    assert server.requests == []


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string"},
        {"anyOf": [closed()]},
        {"type": "object"},
        closed(a={"type": "string"}) | {"required": []},
        closed(a={"type": "array", "items": {"type": "object", "additionalProperties": {}}}),
        closed(a={"anyOf": [{"type": "null"}, {"type": ["object", "null"]}]}),
        closed() | {"$defs": {"a": {"properties": {}}}},
    ],
)
def test_strict_mode_refuses_what_openai_refuses(server, schema):
    status, text, _ = post(server, text=asking_for(schema))

    assert (status, json.loads(text)["error"]["code"]) == (400, "invalid_json_schema")
    assert post(server, text=asking_for(schema, strict=False))[0] == 200


def test_strict_mode_does_not_mistake_data_for_a_schema(server):
    schema = closed(properties={"type": "string"}, a={"enum": [{"type": "object"}]}, b=closed())

    assert post(server, text=asking_for(schema))[0] == 200
    assert server.requests[0]["schema"] == schema


def test_closing_cuts_a_delay_short(server):
    server.reply({"text": "late", "delay": 600})
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(post, server)
        with pytest.raises(TimeoutError):
            answer.result(timeout=0.2)
        while not server.requests:
            time.sleep(0.01)

        server.close()

        assert "late" in answer.result(timeout=30)[1]


def test_a_client_that_hangs_up_prints_nothing(server, capfd):
    handlers, asked, gone = [], threading.Event(), threading.Event()

    def answer_too_late(request):
        handlers.append(threading.current_thread())
        asked.set()
        gone.wait()
        return {"text": "x" * 1_000_000}

    server.script = answer_too_late
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.sendall(b"POST /v1/responses HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}")
        asked.wait()
    gone.set()
    handlers[0].join()

    assert capfd.readouterr().err == ""


def test_an_error_in_the_script_is_raised_on_closing(server):
    server.script = lambda request: request["no such key"]

    assert post(server)[0] == 400
    with pytest.raises(KeyError, match="no such key"):
        server.close()


def test_the_environment_is_built_from_nothing(server, work, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from the caller")

    environment = server.environment(work, "/some/bin")

    assert "from the caller" not in environment.values()
    assert (environment["HOME"], environment["PATH"]) == (str(work), "/some/bin")
    assert server.url in (work / ".codex/config.toml").read_text()
