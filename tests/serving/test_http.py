"""`api` and `web`, as real servers."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from support import eventually, notes, survivors
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

TOKEN = "made-up-token-0123456789"


def turn(text, app="Coder", session="one"):
    message = {"role": "user", "parts": [{"text": text}]}
    return {"appName": app, "userId": "ada", "sessionId": session, "newMessage": message}


def client_of(server, **options):
    # The server may close an idle connection just as it is used again.
    fresh = httpx.Limits(max_keepalive_connections=0)
    return httpx.Client(base_url=server.url, timeout=60, limits=fresh, **options)


def send_without_waiting(server, path, body):
    host, payload = server.url.removeprefix("http://"), json.dumps(body)
    connection = socket.create_connection(("127.0.0.1", int(host.partition(":")[2])))
    head = f"POST {path} HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\n"
    connection.sendall(f"{head}Content-Length: {len(payload)}\r\n\r\n{payload}".encode())
    return connection


def test_api_runs_the_agent_and_leaves_nothing_running(start, agents, hanging, work):
    (work / "there").mkdir()
    arguments = ("coder", "api", "--work-dir=there", "--session-db=sqlite:///there/chat.db")
    server = start(*arguments)
    with client_of(server) as client, ThreadPoolExecutor() as pool:
        assert server.log() == f"Serving Coder at {server.url}\n"
        events = client.post("/run", json=turn("Go")).json()
        assert events[-1]["content"]["parts"] == [{"text": "All done"}]
        assert notes("calls")[0]["cwd"] == str(work / "there")

        failed = client.post("/run", json=turn("FAIL"))
        assert (failed.status_code, failed.json()["kind"]) == (502, "crash")
        assert "the disk is full, says ***" in failed.json()["detail"]
        assert "the disk is full, says ***" in client.post("/run_sse", json=turn("FAIL")).text

        from_a_page = {"Origin": "http://page.invalid"}
        assert client.post("/run", json=turn("Go"), headers=from_a_page).status_code == 403
        assert client.get("/dev-ui/").status_code == 404
        too_much = bytes(65 * 2**20)
        for body in (too_much, iter([too_much])):  # With a length, and in chunks.
            assert client.post("/run", content=body).status_code == 413
        assert len(notes("calls")) == 3

        for nth, path in enumerate(["/run", "/run_sse"], 1):
            with send_without_waiting(server, path, turn("HANG")):
                all_gone = hanging(nth)
            eventually(all_gone)

        waiting = pool.submit(client.post, "/run", json=turn("HANG"))
        hanging(3)
        server.process.terminate()
        assert "shutting down" in waiting.result().json()["detail"]
    assert server.process.wait() == 143
    assert survivors() == []
    assert "Traceback" not in server.log()
    assert agents not in server.log()

    with client_of(start(*arguments)) as client:
        assert "All done" in client.get("/apps/Coder/users/ada/sessions/one").text
        with ThreadPoolExecutor() as pool:  # Turns that arrive together in one session queue up.
            replies = pool.map(lambda _: client.post("/run", json=turn("Go")), range(4))
        assert [reply.status_code for reply in replies] == [200] * 4
    assert all("resume" in call["argv"] for call in notes("calls")[-4:])


@pytest.mark.thorough
def test_web_shows_one_app_and_no_secret(start, agents, work):
    (work / "there").mkdir()
    server = start("shop", "web", "--timeout=6", "--work-dir=there")
    with client_of(server, follow_redirects=True) as client, ThreadPoolExecutor() as pool:
        assert "<app-root" in client.get("/").text
        assert client.get("/list-apps").json() == ["the-shop"]
        events = client.post("/run", json=turn("Go", "the-shop")).json()
        assert events[-1]["output"] == "ALL DONE"
        assert "KeyError" in client.post("/run", json=turn("RAVE", "the-shop")).json()["detail"]
        assert client.post("/run", json=turn("FAIL", "the-shop")).status_code == 502
        slow = pool.submit(client.post, "/run", json=turn("HANG", "the-shop", "two"))

        for path in [
            "/list-apps?detailed=true",
            "/openapi.json",
            "/apps/the-shop/users/ada/sessions/one",
            "/dev/apps/the-shop/build_graph",
            "/dev/apps/the-shop/build_graph_image",
            "/dev/apps/the-shop/debug/trace/session/one",
        ]:
            served = client.get(path)
            assert (served.status_code, agents in served.text) == (200, False), path
        assert agents not in client.get("/apps/the-shop/app-info").text  # An error on ADK 2.5.

        assert client.post("/run", json=turn("Go", "agents")).status_code == 404
        for method, path in [
            ("GET", "/apps/other/users/ada/sessions"),
            ("GET", "/dev/apps/agents/build_graph"),
            ("POST", "/builder/save"),
            ("POST", "/dev/apps/the-shop/builder/save"),
            ("POST", "/dev/apps/the-shop/eval_sets/one"),
            ("POST", "/dev/apps/the-shop/tests/run"),
            ("PUT", "/dev/apps/the-shop/tests/one"),
        ]:
            assert client.request(method, path, json={}).status_code == 404, path

        assert (slow.result().status_code, slow.result().json()["kind"]) == (504, "timeout")
    assert sorted(path.name for path in work.iterdir()) == ["agents.py", "there"]


@pytest.mark.thorough
def test_another_address_is_served_to_holders_of_the_token(start):
    if {name for name, link in psutil.net_if_stats().items() if link.isup} != {"lo"}:
        pytest.skip("it binds 0.0.0.0, so it runs only under tests/sealed on Linux")
    server = start("coder", "web", "--host=0.0.0.0", ADK_EXEC_SERVER_TOKEN=TOKEN)
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    by_proxy = {"Host": "agents.invalid", "Origin": "https://agents.invalid"}
    live = f"ws{server.url[4:]}/run_live?app_name=Coder&user_id=ada&session_id=one"

    with client_of(server) as client:
        assert client.post("/run", json=turn("Go")).status_code == 401
        assert notes("calls") == []
        assert client.post("/run", json=turn("Go"), headers=bearer | by_proxy).is_success
        assert client.get("/dev-ui/", auth=("anyone", TOKEN)).is_success
    with pytest.raises(InvalidStatus, match="403"):
        connect(live)
    with connect(live, additional_headers=bearer) as admitted:
        assert admitted.response.status_code == 101
    assert TOKEN not in json.dumps(notes("calls")) + server.log()
