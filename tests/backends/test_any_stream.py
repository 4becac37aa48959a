"""Every stream parser, under any chunking, any truncation and any stray line.

These are whole runs, but the agent's process is a stand-in that plays a script.
"""

import asyncio
import contextlib
import copy
import json
from collections import deque
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adk_exec import ExecError, ExecRunner, Invocation
from adk_exec.backends.pi.permissions import QUESTION
from adk_exec.process import Child

pytestmark = pytest.mark.malformed_records

SESSION = "0199c0de-0000-7000-8000-000000000001"
HELLO = {"output": "Héllo, 世界 🙂"}
ANSWER = json.dumps(HELLO, ensure_ascii=False)
DECOY = '{"output": "only progress"}'
ASKED = "the id of the request"


def codex():
    shell = {"id": "1", "type": "command_execution", "command": "ls", "aggregated_output": "a"}
    lent = {"id": "2", "type": "mcp_tool_call", "server": "s", "tool": "t", "arguments": {"a": 1}}
    items = [
        {"type": "agent_message", "text": DECOY},
        shell,
        lent | {"result": {"content": [{"text": "a"}]}},
        {"type": "agent_message", "text": ANSWER},
    ]
    usage = {"input_tokens": 9, "cached_input_tokens": 4, "output_tokens": 2}
    return [
        {"type": "thread.started", "thread_id": SESSION},
        *({"type": "item.completed", "item": item} for item in items),
        {"type": "turn.completed", "usage": usage},
    ]


def warm_codex():
    def told(method, **params):
        return {"method": method, "params": params}

    shell = {"id": "1", "type": "commandExecution", "command": "ls", "aggregatedOutput": "a"}
    return [
        {"id": ASKED, "result": {}},
        {"id": ASKED, "result": {"thread": {"id": SESSION}}},
        {"id": ASKED, "result": {"turn": {"id": "t"}}},
        told("item/completed", item={"id": "0", "type": "agentMessage", "text": DECOY}),
        told("item/completed", item=shell | {"status": "completed"}, turnId="t"),
        told("item/completed", item={"id": "2", "type": "agentMessage", "text": ANSWER}),
        told(
            "thread/tokenUsage/updated",
            tokenUsage={"total": {"inputTokens": 9, "outputTokens": 2}},
        ),
        told("turn/completed", turn={"id": "t", "status": "completed"}),
    ]


def claude():
    def message(role, **block):
        return {"type": role, "message": {"content": [block]}}

    def partial(kind, **fields):
        return {"type": "stream_event", "event": {"type": kind, **fields}}

    result = {"type": "result", "subtype": "success", "session_id": SESSION}
    return [
        {"type": "system", "subtype": "init", "session_id": SESSION},
        partial("message_start", message={"model": "m", "usage": {"input_tokens": 9}}),
        partial("content_block_delta", delta={"type": "text_delta", "text": DECOY}),
        partial("message_delta", usage={"output_tokens": 2}),
        message("assistant", type="tool_use", id="1", name="Bash", input={"command": "ls"}),
        message("user", type="tool_result", tool_use_id="1", content=[{"text": "a"}]),
        result
        | {"result": ANSWER, "modelUsage": {"m": {"inputTokens": 9, "costUSD": 0.5}}}
        | {"permission_denials": [{"tool_name": "Bash", "tool_use_id": "1"}]},
    ]


def gemini():
    counts = {"total_tokens": 11, "input_tokens": 9, "output_tokens": 2, "cached": 4}
    return [
        {"type": "init", "session_id": SESSION},
        {"type": "message", "role": "assistant", "content": DECOY},
        {"type": "tool_use", "tool_id": "1", "tool_name": "glob", "parameters": {"a": 1}},
        {"type": "tool_result", "tool_id": "1", "status": "error", "error": {"message": "no"}},
        {"type": "message", "role": "assistant", "content": ANSWER[:9]},
        {"type": "message", "role": "assistant", "content": ANSWER[9:]},
        {"type": "result", "status": "success", "stats": {"models": {"m": counts}}},
    ]


def opencode():
    def record(kind, **part):
        return {"type": kind, "sessionID": SESSION, "part": part}

    tokens = {"input": 9, "output": 2, "cache": {"read": 4}}
    return [
        record("text", text=DECOY),
        record("tool_use", callID="1", tool="glob", state={"input": {"a": 1}, "output": "a"}),
        record("step_finish", reason="tool-calls"),
        record("step_start"),
        record("text", text=ANSWER),
        record("step_finish", reason="stop", messageID="m", tokens=tokens, cost=0.5),
    ]


def pi():
    def said(text, reason, **fields):
        message = {"role": "assistant", "content": [{"type": "text", "text": text}]}
        return {"type": "message_end", "message": message | {"stopReason": reason} | fields}

    call = {"toolCallId": "1", "toolName": "ls"}
    return [
        {"type": "session", "id": SESSION},
        {"type": "agent_start"},
        said(DECOY, "toolUse"),
        {"type": "tool_execution_start", "args": {"a": 1}, **call},
        {"type": "tool_execution_end", "result": {"content": "a"}, **call},
        said(ANSWER, "stop", model="m", provider="p", usage={"input": 9, "cost": {"total": 0.5}}),
        {"type": "agent_end"},
    ]


def warm_pi():
    state = {"id": ASKED, "type": "response", "success": True, "data": {"sessionId": SESSION}}
    guarded = {"type": "extension_ui_request", "method": "setStatus", "statusKey": QUESTION}
    return [guarded, state, {"id": ASKED, "success": True}, *pi()[1:], copy.deepcopy(state)]


def cursor():
    def call(step, **fields):
        described = {"readToolCall": {"args": {"path": "a"}, **fields}}
        return {"type": "tool_call", "subtype": step, "call_id": "1", "tool_call": described}

    def said(text):
        return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}

    return [
        {"type": "system", "subtype": "init", "session_id": SESSION, "model": "m"},
        said(DECOY),
        call("started"),
        call("completed", result={"rejected": {"path": "a"}}),
        said(ANSWER),
        {"type": "result", "subtype": "success", "session_id": "s", "usage": {"inputTokens": 9}},
    ]


def antigravity():
    def step(kind, **fields):
        return {"event": "step_update", "step_update": {"step_type": kind, **fields}}

    tool = {"parameters": {"a": 1}, "output": "a"}
    result = {"status": "SUCCESS", "conversation_id": SESSION, "denied_actions": [{"action": "a"}]}
    return [
        {"event": "init", "conversation_id": SESSION, "init": {"model": "m"}},
        step("agent_response", text_delta=DECOY),
        step("tool", step_index=1, tool_name="ls", state="DONE", tool_info=tool),
        step("agent_response", text_delta=ANSWER, usage={"input_tokens": 9}),
        {"event": "result", "result": result},
    ]


def acp():
    def update(kind, /, **fields):
        params = {"sessionId": SESSION, "update": {"sessionUpdate": kind, **fields}}
        return {"method": "session/update", "params": params}

    models = {"currentModelId": "p/m", "availableModels": [{"modelId": "p/m"}]}
    asking = {"toolCall": {"toolCallId": "1"}, "options": [{"kind": "allow_once", "optionId": "y"}]}
    return [
        {"id": ASKED, "result": {"protocolVersion": 1, "agentCapabilities": {}}},
        {"id": ASKED, "result": {"sessionId": SESSION, "models": models}},
        update("agent_message_chunk", content={"text": DECOY}),
        update("tool_call", toolCallId="1", kind="read", locations=[{"path": "a"}]),
        {"id": "q", "method": "session/request_permission", "params": asking},
        update("tool_call_update", toolCallId="1", status="completed", rawOutput="a"),
        update("notice", title="a"),
        update("agent_message_chunk", content={"text": ANSWER}),
        update("usage_update", cost={"amount": 0.5, "currency": "USD"}),
        {"id": ASKED, "result": {"stopReason": "end_turn", "usage": {"inputTokens": 9}}},
    ]


COLD = (codex, claude, gemini, opencode, pi, cursor, antigravity, acp)
SCRIPTS = {script.__name__: script for script in (*COLD, warm_codex, warm_pi)}
SCRIPTS["warm_claude"] = claude
every_parser = pytest.mark.parametrize("name", SCRIPTS)
briefly = settings(max_examples=10)


class Raw(str):
    """JSON text that json.dumps would not write."""


def encoded(record):
    if isinstance(record, Raw):
        return str(record)
    if isinstance(record, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{encoded(v)}" for k, v in record.items()) + "}"
    if isinstance(record, list):
        return f"[{','.join(map(encoded, record))}]"
    return json.dumps(record, ensure_ascii=False)


class StandIn:
    """A child that says its lines, each response once it is asked for, and exits with 0."""

    status, is_running = 0, False

    def __init__(self, lines, sizes, most_bytes):
        self.stdin = SimpleNamespace(send=self._hear, end=lambda: None)
        self._lines, self._sizes, self._left = deque(lines), deque(sizes), most_bytes
        self._asked, self._unread = deque(), b""
        self._awaits_permission = False

    def _hear(self, data):
        self._awaits_permission = False
        with contextlib.suppress(ValueError):
            if "id" in (heard := json.loads(data)) and heard.keys() & {"method", "type"}:
                self._asked.append(heard["id"])

    def _may_speak(self):
        is_due = self._lines and (self._asked or ASKED.encode() not in self._lines[0])
        return is_due and not self._awaits_permission

    async def read(self):
        for _ in range(0 if self._unread else 20):  # Another task may be about to write.
            await asyncio.sleep(0)
        while self._may_speak():
            line = self._lines.popleft()
            if ASKED.encode() in line:
                line = line.replace(encoded(ASKED).encode(), encoded(self._asked.pop()).encode())
            self._unread += line
            self._awaits_permission = b"request_permission" in line
        self._sizes.rotate()
        size = min(self._sizes[0], self._left)
        chunk, self._unread = self._unread[:size], self._unread[size:]
        self._left -= len(chunk)
        return chunk


class Played(NamedTuple):
    output: object
    error: str | None
    events: list
    length: int


def play(name, records, sizes=(10**9,), most_bytes=10**9, ending=b"\n"):
    """Whatever comes of the run must be strict JSON, and nothing may escape but an ExecError."""
    lines = [
        (r if isinstance(r, bytes) else encoded(r).encode(errors="backslashreplace")) + ending
        for r in records
    ]
    child, events = StandIn(lines, sizes, most_bytes), []
    options = {"acp_command": ["agent"]} if name == "acp" else {}
    options |= {"max_repairs": 0, "capacity_delays": [], "on_event": events.append}
    runner = ExecRunner(backend=name.removeprefix("warm_"), **options)

    async def run():
        task = Invocation(input={"input": "Ada"})
        if not name.startswith("warm_"):
            return await runner.arun(task)
        async with runner.session() as session:
            return await session.arun(task)

    with mock.patch.object(Child, "start", lambda *_: contextlib.nullcontext(child)):
        try:
            result, error = asyncio.run(run()), None
        except ExecError as raised:
            result, error = raised.result, raised.kind
    records = [each.to_json() | {"run_id": None} for each in (*events, result)]
    shown = [json.dumps(record, allow_nan=False) for record in records]
    # It may go into the next attempt's command line.
    assert result.session_id is None or result.session_id.isprintable()
    return Played(result.output, error, shown, most_bytes - child._left)


def cut_short(name):
    """pi prints its header alone, and exits with 0, when an extension takes the prompt."""
    return {"crash", "no_answer"} | ({"refusal"} if name == "pi" else set())


def places(value, path=()):
    """The path to every part of a value, except for the value itself."""
    parts = enumerate(value) if isinstance(value, list) else ()
    for key, part in value.items() if isinstance(value, dict) else parts:
        yield (*path, key)
        yield from places(part, (*path, key))


def replaced(records, path, value):
    holder = records = copy.deepcopy(records)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return records


DEEP = Raw("[" * 900 + "]" * 900)
ODD = [10**400, float("nan"), Raw("1e999"), -1, "\ud800\0", [[1]], {"a": {}}, None, True, DEEP]
VALUES = st.sampled_from(ODD) | st.recursive(
    st.sampled_from(ODD) | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@every_parser
@briefly
@given(
    sizes=st.lists(st.integers(1, 300), min_size=1, max_size=5),
    ending=st.sampled_from([b"\n", b"\r\n", b"\n\n"]),
)
def test_any_chunking_gives_the_same_run(name, sizes, ending):
    whole, cut = play(name, SCRIPTS[name]()), play(name, SCRIPTS[name](), sizes, ending=ending)
    assert (cut.output, cut.error, cut.events) == (HELLO, None, whole.events)


@every_parser
@briefly
@given(data=st.data())
def test_a_stream_that_is_cut_short_is_no_success(name, data):
    records = SCRIPTS[name]()[: -1 if name == "warm_pi" else None]  # Its last line is a formality.
    length = play(name, records).length
    played = play(name, records, most_bytes=length - data.draw(st.integers(2, length)))
    assert played.output is None
    assert played.error in cut_short(name)


@every_parser
def test_a_stream_that_stops_between_lines_is_no_success(name):
    records = SCRIPTS[name]()[: -1 if name == "warm_pi" else None]
    for count in range(len(records)):
        played = play(name, records[:count])
        assert (played.output, played.error in cut_short(name)) == (None, True), count


@every_parser
@briefly
@given(stray=st.binary(max_size=20) | VALUES, data=st.data())
def test_a_stray_line_changes_nothing(name, stray, data):
    records = SCRIPTS[name]()
    records.insert(data.draw(st.integers(0, len(records))), stray)
    assert play(name, records)[:2] == (HELLO, None)


@every_parser
@briefly
@given(value=VALUES, data=st.data())
def test_any_field_may_hold_any_value(name, value, data):
    records = SCRIPTS[name]()
    path = data.draw(st.sampled_from(list(places(records))))
    played = play(name, replaced(records, path, value))
    assert played.error or isinstance(played.output["output"], str)


@every_parser
def test_every_field_may_be_a_huge_number(name):
    records = SCRIPTS[name]()
    for path in places(records):
        played = play(name, replaced(records, path, 10**400))
        assert played.error or isinstance(played.output["output"], str), path


FAILURES = {
    "codex": {"type": "turn.failed", "error": {"message": "no"}},
    "claude": {"type": "result", "is_error": True, "errors": ["no"], "api_error_status": 500},
    "gemini": {"type": "result", "status": "error", "error": {"message": "no"}},
    "opencode": {"type": "error", "error": {"data": {"message": "no", "statusCode": 500}}},
    "cursor": {"type": "result", "subtype": "error", "error": "no"},
    "antigravity": {"event": "result", "result": {"status": "ERROR", "error": "no"}},
    "acp": {"id": ASKED, "error": {"code": 500, "message": "no", "data": {"details": "no"}}},
    "warm_codex": {
        "method": "turn/completed",
        "params": {"turn": {"status": "failed", "error": {"message": "no"}}},
    },
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_of_any_shape_is_a_failure(name):
    for path in places(FAILURES[name]):
        for value in ("words", [1]):
            ending = replaced(FAILURES[name], path, value)
            assert play(name, [*SCRIPTS[name]()[:-1], ending]).error, ending


@pytest.mark.parametrize("value", ODD, ids=lambda value: ascii(value)[:12])
def test_a_tool_may_be_given_anything(value):
    records = replaced(gemini(), (2, "parameters", "a"), value)
    assert play("gemini", records).error == ("invalid_output" if value is DEEP else None)
