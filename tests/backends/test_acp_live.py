"""Interrupts, approvals and equipment on a fake ACP agent."""

import json
import threading

import pytest
from acp_support import acp_agent, heard
from support import eventually, notes, survivors

from adk_exec import CrashError, ExecRunner, RunInterruptedError
from adk_exec.protocols.acp import session

SERVERS = {
    "local": {"command": "true"},
    "remote": {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "made-up"}},
}


@pytest.fixture(autouse=True)
def nothing_is_left_running(isolated):
    yield
    assert survivors() == []


def runner(code="", **options):
    return ExecRunner(backend="acp", acp_command=[acp_agent(code)], timeout=60, **options)


@pytest.mark.parametrize(("allow", "granted"), [("edit", [0, 3]), ("read-only", [])])
def test_only_an_allowed_command_runs(allow, granted):
    code = """
    def turn(params):
        lines = ["git status -s", "git status; rm x", "git statusx"]
        answers = [ask("execute", rawInput={"command": line}) for line in lines]
        answers += [ask("edit", "a"), ask("other", rawInput={"command": "git status"})]
        text(json.dumps([*answers, ask("execute", title="git status")]))
    """
    result = runner(code, allow=allow, allowed_commands=["git status"]).run("Go")

    answers = json.loads(result.final_message)
    assert [n for n, answer in enumerate(answers) if answer == "allow_once"] == granted
    assert len(result.denials) == 6 - len(granted)


def test_on_permission_gets_whole_paths_and_no_allowed_command(work):
    code = 'def turn(params): text(ask("execute", rawInput={"command": "ls"}) + ask("edit", "a"))'
    asked = []

    result = runner(code, allowed_commands=["ls"], on_permission=asked.append).run("Go")

    assert result.final_message == "allow_oncereject_once"
    assert [request.paths for request in asked] == [(str(work / "a"),)]


@pytest.mark.parametrize(
    ("options", "answer"),
    [({"allow": "read-only"}, "allow_once"), ({"on_permission": lambda _: False}, "reject_once")],
)
def test_an_mcp_server_s_tools_work_unless_on_permission_refuses(options, answer):
    code = """
    ABILITIES["mcpCapabilities"] = {"http": True}
    def turn(params):
        text(ask("other", name="mcp__remote__find") + " " + ask("other", name="mcp__other__find"))
    """
    result = runner(code, mcp_servers=SERVERS, **options).run("Go")

    local, remote = heard("session/new")[0]["mcpServers"]
    assert result.final_message == f"{answer} reject_once"
    assert (local["name"], remote["type"]) == ("local", "http")
    assert remote["headers"] == [{"name": "Authorization", "value": "made-up"}]


def test_an_agent_without_http_servers_gets_no_prompt():
    with pytest.raises(CrashError, match="over HTTP, such as 'remote'"):
        runner(mcp_servers=SERVERS).run("Go")
    assert heard("session/prompt") == []


@pytest.mark.parametrize(("takes", "block"), [(True, "image"), (False, "resource_link")])
def test_an_image_comes_once_or_there_is_a_warning(takes, block, work):
    (work / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    events = []

    agent = runner(f"ABILITIES['promptCapabilities'] = dict(image={takes})")
    agent.run("Go", files=["a.png"], on_event=events.append)

    assert [each["type"] for each in heard("session/prompt")[0]["prompt"]] == ["text", block]
    assert any("no image" in e.text for e in events if e.kind == "notice") is not takes


def test_an_interrupt_withdraws_a_question_and_keeps_the_process():
    code = """
    def turn(params):
        if params["prompt"][0]["text"] == "Next":
            return text("Done")
        text("so far")
        options = [{"optionId": "yes", "kind": "allow_once"}]
        note("first", call("session/request_permission", toolCall={}, options=options)["method"])
        note("answer", hear()["result"]["outcome"]["outcome"])
        return {"stopReason": "cancelled", "usage": {"inputTokens": 7}}
    """
    asked, released = threading.Event(), threading.Event()

    with runner(code, on_permission=lambda _: asked.set() or released.wait(60)).session() as kept:
        turn = kept.start("Go")
        eventually(asked.is_set)
        turn.interrupt()
        with pytest.raises(RunInterruptedError) as raised:
            turn.result()
        released.set()
        assert kept.run("Next").final_message == "Done"

    stopped = raised.value.result
    assert (stopped.final_message, stopped.usage.tokens.total, stopped.denials) == ("", 7, ())
    assert (notes("first"), notes("answer")) == (["session/cancel"], ["cancelled"])
    assert len(notes("calls")) == 1


def test_a_cancellation_that_the_agent_missed_is_repeated(monkeypatch):
    monkeypatch.setattr(session, "_CANCEL_AGAIN_SECONDS", 0.05)
    code = "def turn(params): hear(); hear(); return dict(stopReason='cancelled')"

    with runner(code).session() as kept:
        turn = kept.start("Go")
        eventually(lambda: heard("session/prompt"))
        turn.interrupt()
        with pytest.raises(RunInterruptedError):
            turn.result()

    assert len(heard("session/cancel")) >= 2


def test_a_steer_becomes_the_next_prompt(work):
    code = """
    def turn(params):
        while not Path("go").exists():
            time.sleep(0.01)
        text(params["prompt"][0]["text"])
    """
    with runner(code).session() as kept:
        turn = kept.start("Go")
        eventually(lambda: heard("session/prompt"))
        turn.steer("Use tabs.")
        (work / "go").touch()

        assert "Use tabs." in turn.result().final_message
    assert heard("session/cancel") == []
