"""The ACP backend on a fake agent."""

import asyncio
import io
import json
import subprocess
import sys

import pytest
from acp_support import acp_agent, heard
from support import fake, notes, survivors

from adk_exec import (
    AuthError,
    CapacityError,
    ContextLimitError,
    CrashError,
    ExecRunner,
    Invocation,
    PermissionDeniedError,
    QuotaError,
    RefusalError,
    RunTimeoutError,
    TruncatedError,
)
from adk_exec.host import Tool
from adk_exec.protocols.acp import session
from adk_exec.usage import Tokens

GREET = Invocation(input={"input": "Ada"})
WAITS = """
def turn(params):
    text("so far")
    hear()
    note("late", ask("read"))
    return {"stopReason": "cancelled"}
"""


@pytest.fixture(autouse=True)
def nothing_is_left_running_or_logged(isolated, caplog):
    yield
    assert survivors() == []
    assert [record for record in caplog.get_records("call") if record.name != "adk_exec"] == []


def runner(code="", **options):
    return ExecRunner(backend="acp", acp_command=[acp_agent(code)], capacity_delays=[], **options)


def test_it_needs_neither_the_sdk_nor_pydantic():
    code = "import sys, adk_exec.backends.acp; print({'acp', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_events_come_in_order_and_the_answer_is_what_follows_the_last_tool(work):
    code = """
    print("\\ufeffWelcome!\\r", flush=True)
    def turn(params):
        update("agent_thought_chunk", content={"type": "text", "text": "hm"})
        text("Let me look.")
        update("tool_call", toolCallId="c", kind="read", status="pending", rawInput={})
        update("tool_call_update", toolCallId="c", status="in_progress", rawInput={"path": "a"})
        output = [{"type": "content", "content": {"type": "text", "text": "no such file"}}]
        update("tool_call_update", toolCallId="c", status="failed", content=output)
        update("from_the_future")
        text("a subagent's words", session="s2")
        say({"id": 99, "result": {}}, {"id": [], "error": "stray"})
        note("refused", call("fs/read_text_file", path="a")["error"]["code"])
        text("x" * 300_000)
        text("é")
    """
    events, trace = [], io.StringIO()

    result = runner(code, extra_args=["--x"]).run("y" * 10**6, on_event=events.append, stdout=trace)

    assert result.final_message == "x" * 300_000 + "é"
    assert [event.kind for event in events] == [
        *("notice", "started", "reasoning", "text", "tool_call", "tool_result"),
        *("unknown", "unknown", "text", "text", "result"),
    ]
    assert events[0].text == "Welcome!"
    assert (events[4].name, events[4].input) == ("read", {"path": "a"})
    assert (events[5].output, events[5].is_error) == ("no such file", True)
    assert (result.session_id, result.exit_code, result.usage.charges) == ("s1", 0, ())
    assert heard("session/new") == [{"cwd": str(work), "mcpServers": []}]
    assert heard("session/prompt")[0]["prompt"] == [{"type": "text", "text": "y" * 10**6}]
    assert (notes("refused"), notes("calls")[0]["argv"]) == ([-32601], ["--x"])
    assert "end_turn" in trace.getvalue()


def test_a_repair_loads_the_session_and_each_attempt_counts_once():
    code = """
    def turn(params):
        is_repair = Path("seen").exists()
        Path("seen").touch()
        text('{"output": "Hi"}' if is_repair else "prose")
        update("usage_update", cost={"amount": 0.75 if is_repair else 0.5, "currency": "USD"})
        usage = {"inputTokens": 100, "cachedReadTokens": 30, "outputTokens": 20, "thoughtTokens": 5}
        usage["totalTokens"] = 155 if is_repair else 120
        return {"stopReason": "end_turn", "usage": usage}
    """
    events = []

    result = runner(code).run(GREET, on_event=events.append)

    assert result.output == {"output": "Hi"}
    assert [params["sessionId"] for params in heard("session/load")] == ["s1"]
    assert [e.text for e in events if e.kind == "text"] == ["prose", '{"output": "Hi"}']
    assert "tool_call" not in [event.kind for event in events]
    assert [(c.tokens, c.reported_cost) for c in result.usage.charges] == [
        (Tokens(70, 30, 0, 25, 5), 0.5),
        (Tokens(100, 30, 0, 25, 5), 0.25),
    ]


@pytest.mark.parametrize(("replays_cost", "cost"), [(True, 1), (False, None)])
def test_a_resumed_session_is_not_charged_for_its_past(replays_cost, cost):
    code = f"""
    def load(params):
        if {replays_cost}:
            update("usage_update", cost=dict(amount=4, currency="USD"))
    def turn(params):
        text("Hello")
        update("usage_update", cost=dict(amount=5, currency="USD"))
        return dict(stopReason="end_turn", usage=dict(inputTokens=1))
    """
    [charge] = runner(code).run("Hi", resume="s1").usage.charges
    assert charge.reported_cost == cost


@pytest.mark.parametrize(
    ("allow", "granted"), [("read-only", 2), (None, 4), ("yolo", 12)], ids=lambda v: str(v)
)
def test_allow_answers_permission_requests(allow, granted, work):
    (work / "link").symlink_to(work.parent)
    code = """
    def turn(params):
        asked = [
            ("read", "/etc/hosts"), ("search",), ("edit", "a"), ("move", "a", os.getcwd() + "/b"),
            ("move", "a", "../b"), ("edit", "link/a"), ("edit", "~/a"), ("edit", "a\\0"), ("edit",),
            ("execute", "a"), ("switch_mode",), (None,),
        ]
        answers = [ask(*each) for each in asked]
        text(json.dumps([*answers, ask("read", offer=["allow_always", "reject_always"])]))
    """
    result = runner(code, allow=allow).run("Go")

    expected = ["allow_once"] * granted + ["reject_once"] * (12 - granted) + ["cancelled"]
    assert json.loads(result.final_message) == expected
    assert len(result.denials) == 13 - granted


@pytest.mark.parametrize(
    ("allow", "asked", "granted"),
    [("read-only", 2, [0]), ("edit", 5, [0, 3]), ("yolo", 5, [0, 3])],
)
def test_on_permission_decides_but_cannot_widen_read_only(allow, asked, granted):
    code = """
    OPENED["modes"] = {"currentModeId": "yolo", "availableModes": [{"id": "default"}]}
    def turn(params):
        asked = [("read", "yes"), ("read", "no"), ("edit", "no"), ("execute", "yes"), ("edit", "!")]
        text(json.dumps([ask(*each) for each in asked]))
    """
    requests = []

    async def decide(request):
        requests.append(request)
        return {"yes": True, "no": False}[request.tool]

    result = runner(code, allow=allow, on_permission=decide).run("Go")

    answers = json.loads(result.final_message)
    assert [n for n, answer in enumerate(answers) if answer == "allow_once"] == granted
    assert (len(requests), len(result.denials)) == (asked, 5 - len(granted))
    assert (requests[0].kind, requests[0].input) == ("read", {"title": "yes"})
    assert [params["modeId"] for params in heard("session/set_mode")] == ["default"]


def test_a_lent_tool_is_granted_and_no_title_passes_for_one():
    code = """
    def turn(params):
        name = "mcp__host__add"
        marks = [
            {"name": name},
            {"_meta": {"claudeCode": {"toolName": name}}},
            {"_meta": {"gemini-cli": {"mcp": {"server_name": "host"}}}},
            {"_meta": {"gemini-cli": {"mcp": {"server_name": "other"}}}},
            {"title": name, "rawInput": {"name": name, "server": "host"}},
        ]
        text(json.dumps([ask("other", **mark) for mark in marks]))
    """
    tool = Tool("add", "Adds.", {"type": "object"}, asyncio.sleep)
    agent = runner(code, tools=[tool], allow="read-only", on_permission=lambda request: False)

    results = [agent.run("Go"), agent.run("Go", resume="s1")]

    for result, [opening] in zip(results, map(heard, ["session/new", "session/load"]), strict=True):
        assert json.loads(result.final_message) == ["allow_once"] * 3 + ["reject_once"] * 2
        assert [server["name"] for server in opening["mcpServers"]] == ["host"]


def test_a_kept_agent_serves_each_turn_and_is_replaced_if_it_dies():
    code = """
    ABILITIES["sessionCapabilities"], turns = {"close": {}}, []
    def turn(params):
        turns.append(words := params["prompt"][0]["text"])
        if words == "Refuse":
            raise Error({"code": 429, "message": "Slow"})
        if words == "Die":
            text("partial")
            sys.exit(3)
        text(words)
        update("usage_update", cost={"amount": len(turns), "currency": "USD"})
    """
    with runner(code).session() as kept:
        first, second = kept.run("One"), kept.run("Two")
        with pytest.raises(QuotaError):
            kept.run("Refuse")
        with pytest.raises(CrashError, match="code 3"):
            kept.run("Die")
        assert (len(notes("calls")), heard("session/close")) == (1, [])
        last = kept.run("Three")

    assert [result.final_message for result in (first, second, last)] == ["One", "Two", "Three"]
    assert (first.usage.cost, second.usage.cost) == (1, 1)
    assert len(heard("session/new")) == len(heard("session/load")) == 1
    assert heard("session/close") == [{"sessionId": "s1"}]


def test_silence_after_a_denial_names_it():
    code = """
    def turn(params):
        call("session/request_permission", toolCall=None, options=7)
        ask("execute", "make")
    """
    with pytest.raises(PermissionDeniedError, match=r"execute \(make\).*--allow yolo"):
        runner(code).run("Go")


@pytest.mark.parametrize(
    ("modes", "options", "chosen"),
    [
        (["yolo", "plan", "default"], {}, ["default"]),
        (["yolo", "plan", "default"], {"allow": "read-only"}, ["default"]),
        (["yolo", "plan", "default"], {"allow": "yolo"}, []),
        (["build", "plan"], {"allow": "read-only"}, ["plan"]),
        (["plan", "build"], {"resume": "s1"}, ["build"]),
        (["mine", "build"], {}, []),
        (["read-only", "auto", "full-access"], {}, ["auto"]),
        (["read-only", "auto", "full-access"], {"allow": "yolo"}, ["full-access"]),
        (["full-access", "read-only", "auto"], {}, ["auto"]),
        (["full-access", "read-only", "auto"], {"allow": "read-only"}, ["read-only"]),
        (["auto", "read-only"], {"allow": "yolo", "on_permission": bool}, ["read-only"]),
        (["auto", "default", "bypassPermissions"], {"allow": "yolo"}, ["bypassPermissions"]),
        (["modes#autopilot", "modes#agent"], {}, ["modes#agent"]),
        (["modes#agent", "modes#autopilot"], {"allow": "yolo"}, []),
    ],
)
def test_a_mode_that_fits_allow_is_chosen(modes, options, chosen):
    state = {"currentModeId": modes[0], "availableModes": [{"id": mode} for mode in modes]}
    runner(f"OPENED['modes'] = {state}", **options).run("Go")
    assert [params["modeId"] for params in heard("session/set_mode")] == chosen


def test_a_mode_that_cannot_be_had_is_an_error_only_if_it_would_narrow():
    def agent(*modes, **options):
        state = {"currentModeId": modes[0], "availableModes": [{"id": mode} for mode in modes]}
        refusal = refusing("set_mode", {"message": "Not here"})
        return runner(f"OPENED['modes'] = {state}\n{refusal}", **options)

    with pytest.raises(CrashError, match="would not change to default"):
        agent("yolo", "default").run("Go")
    with pytest.raises(CrashError, match=r"its mode yolo, where it asks nothing.*--allow yolo"):
        agent("yolo", "mine").run("Go")
    assert heard("session/prompt") == []
    assert agent("default", "yolo", allow="yolo").run("Go").final_message == "Hello"


@pytest.mark.parametrize("reason", ["cancelled", "end_turn"])
def test_a_refusal_that_ends_the_turn_is_a_permission_error(reason):
    code = f"""
    def turn(params):
        update("tool_call", toolCallId="c", kind="execute", status="in_progress")
        text("I will build it.")
        ask("execute", "make", toolCallId="c")
        text("")
        return dict(stopReason={reason!r})
    """
    with pytest.raises(PermissionDeniedError, match=r"execute \(make\)"):
        runner(code).run("Go")


def test_a_change_is_not_granted_as_a_read():
    code = """
    def turn(params):
        update("tool_call", toolCallId="c", kind="edit")
        text(ask("read", "../a", toolCallId="c"))
    """
    assert runner(code).run("Go").final_message == "reject_once"


def test_a_notice_is_no_part_of_the_answer_and_a_prompt_is_no_command():
    code = """
    def turn(params):
        text("Hello")
        update("notice", severity="warning", title="Slow", description="Try later")
    """
    events = []

    result = runner(code).run(" /clear", on_event=events.append)

    [notice] = [event for event in events if event.kind == "notice"]
    assert (result.final_message, notice.text, notice.level) == (
        "Hello",
        "Slow: Try later",
        "warning",
    )
    assert heard("initialize")[0]["clientCapabilities"] == {"session": {"notices": {}}}
    assert heard("session/prompt")[0]["prompt"][0]["text"] == "\u200b /clear"


def test_a_copilot_that_sends_no_events_of_its_own_is_judged_by_its_status_text():
    code = """
    def turn(params):
        text("Info: Retrying...")
        text("Hello" if params["prompt"][0]["text"] == "Hi" else "Error: Too many requests")
    """
    acp_agent(code, name="copilot")

    assert ExecRunner(backend="copilot").run("Hi").final_message == "Hello"
    with pytest.raises(QuotaError, match="Too many requests"):
        ExecRunner(backend="copilot").run("Again")


def test_a_model_is_chosen_among_those_on_offer():
    groups = [{"group": "g", "options": [{"value": "p/small"}, {"value": "p/large"}]}]
    option = {"id": "llm", "category": "model", "currentValue": "p/small", "options": groups}
    agent = runner(f"OPENED['configOptions'] = [{option}]")

    agent.run("Go", model="p/large")
    with pytest.raises(CrashError, match="unknown model 'p/larg'; did you mean 'p/large'"):
        agent.run("Go", model="p/larg")

    [chosen] = heard("session/set_config_option")
    assert chosen == {"sessionId": "s1", "configId": "llm", "value": "p/large"}
    assert len(heard("session/prompt")) == 1


def refusing(method, error):
    return f"def {method}(params): text('partial'); raise Error({error!r})"


def stopping(reason):
    return f"def turn(params): text('partial'); return dict(stopReason={reason!r})"


FAULTS = [
    (refusing("new", {"code": -32000, "message": "Who?"}), {}, AuthError, r"Who\?; log in"),
    (refusing("turn", {"code": 429, "message": "Slow"}), {}, QuotaError, "Slow"),
    (refusing("turn", {"data": {"details": "overloaded"}}), {}, CapacityError, "overloaded"),
    (refusing("turn", "just words"), {}, CrashError, "just words"),
    (refusing("load", {"message": "Lost"}), {"resume": "s9"}, CrashError, "s9 could not be.*Lost"),
    ("ABILITIES = {}", {"resume": "s1"}, CrashError, "cannot load sessions"),
    ("", {"model": "big"}, CrashError, "no choice of model"),
    (stopping("max_tokens"), {}, TruncatedError, "cut off"),
    (stopping("refusal"), {}, RefusalError, "refused"),
    (stopping("max_turn_requests"), {}, RefusalError, "limit of model requests"),
    (stopping("cancelled"), {}, CrashError, "cancelled the turn"),
    (refusing("turn", {"message": "Prompt is too long"}), {}, ContextLimitError, "too long"),
    (stopping(None), {}, CrashError, "stopped early"),
    ("def turn(params): text('partial'); sys.exit('Boom')", {}, CrashError, "(?s)code 1.*Boom"),
    ("def turn(params): text('partial'); sys.exit(0)", {}, CrashError, "before its turn was"),
    ("def new(params): return []", {}, CrashError, "no id"),
    ("def initialize(params): return dict(protocolVersion=7)", {}, CrashError, "version 7"),
    ("print('usage: agent'); sys.exit(0)", {}, CrashError, "in ACP mode"),
]


@pytest.mark.parametrize(("code", "options", "error", "words"), FAULTS, ids=[f[3] for f in FAULTS])
def test_a_fault_is_named_and_progress_is_no_answer(code, options, error, words):
    with pytest.raises(error, match=words) as raised:
        runner(code, **options).run("Go")
    assert raised.value.result.final_message == ""


def test_a_program_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(session, "GREETING_SECONDS", 0.2)
    with pytest.raises(CrashError, match="in ACP mode"):
        ExecRunner([fake()], backend="acp").run("Go")


def test_an_answer_stands_though_the_agent_fails_to_close():
    code = """
    ABILITIES["sessionCapabilities"] = {"close": {}}
    def close(params):
        sleeper()
        text("late")
        raise Error({"message": "No"})
    """
    assert runner(code).run("Go").final_message == "Hello"
    assert heard("session/close") == [{"sessionId": "s1"}]


def test_a_timeout_cancels_the_turn_first():
    runner().run("Go")
    with pytest.raises(RunTimeoutError) as raised:
        runner(WAITS).run("Go", timeout=2)
    assert heard("session/cancel") == [{"sessionId": "s1"}]
    assert (raised.value.session_id, raised.value.result.final_message) == ("s1", "")


@pytest.mark.parametrize("then", ["", "def ask(kind): hang()"], ids=["obeyed", "ignored"])
def test_closing_the_stream_cancels_the_turn_first(then):
    async def leave_early():
        stream = runner(WAITS + then).stream("Go")
        async for event in stream:
            if event.kind == "text":
                await stream.aclose()
        return len(asyncio.all_tasks())

    assert asyncio.run(leave_early()) == 1
    assert heard("session/cancel") == [{"sessionId": "s1"}]
    assert notes("late") == ([] if then else ["cancelled"])


def test_a_callbacks_exception_reaches_the_caller():
    def complain(event):
        if event.kind == "text":
            raise BrokenPipeError("mine")

    with pytest.raises(BrokenPipeError, match="mine"):
        runner().run("Go", on_event=complain)


def test_attached_files_come_with_the_prompt(work):
    (work / "a.txt").write_text("words")
    (work / "b.bin").write_bytes(b"\xff\0")

    embeds = "ABILITIES['promptCapabilities'] = {'embeddedContext': True}"
    runner(embeds).run("Go", files=["a.txt", "b.bin"])

    _, embedded, linked = heard("session/prompt")[0]["prompt"]
    assert embedded["resource"]["text"] == "words"
    assert (linked["type"], linked["name"]) == ("resource_link", "b.bin")


def test_gemini_s_silent_denials_are_found_while_it_is_still_writing_its_transcript():
    code = """
    import threading
    path = Path.home() / ".gemini/tmp/p/chats/session-1-s1.jsonl"
    path.parent.mkdir(parents=True)
    transcript = path.open("a", buffering=1)

    def calls(step, name, *ids):
        made = [{"id": str(id), "name": name, "args": {}} for id in ids]
        print(json.dumps({"type": "gemini", "id": step, "toolCalls": made}), file=transcript)

    def keep_writing():
        for id in range(1000, 1500):
            calls("second", "read_file", id)
            time.sleep(0.001)

    def turn(params):
        calls("first", "write_file", *range(1000))
        error = {"error": 'Tool "write_file" not found in registry.'}
        results = [{"functionResponse": {"id": str(id), "response": error}} for id in range(1000)]
        print(json.dumps({"type": "user", "content": results}), file=transcript)
        (writer := threading.Thread(target=keep_writing)).start()
        update("usage_update", used=1, size=10)
        text("I could not.")
        writer.join()
        print(json.dumps({"type": "gemini", "id": "3", "content": "I could not."}), file=transcript)
        update("usage_update", used=2, size=10)
    """
    command, events = [acp_agent(code, name="gemini"), "--acp"], []
    gemini = ExecRunner(backend="acp", acp_command=command, allow="read-only")

    result = gemini.run("Go", on_event=events.append)

    assert result.final_message == "I could not."
    assert sum(event.kind == "tool_call" for event in events) == 1000
