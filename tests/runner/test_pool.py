"""The pool's handling of faults, with a small JSON-RPC agent that can be made to have them."""

import asyncio
import os
import signal

import psutil
import pytest
from adk_support import Chat
from google.adk.workflow import Workflow, node
from support import eventually, fake, is_alive, notes, survivors

from adk_exec import ConfigError, CrashError, ExecAgent, ExecRunner, InputError, RunTimeoutError
from adk_exec.backends import Backend, Capabilities, Command, Installation
from adk_exec.backends.registry import registered
from adk_exec.jobs import batches
from adk_exec.protocols import jsonrpc
from adk_exec.testing import FakeBackend

# It answers with its pid and all of the conversation's prompts. A prompt chooses a fault.
AGENT = """
import itertools, threading
if "--cold" in sys.argv:
    prompt = sys.stdin.read()
    sys.exit(3) if "die" in prompt else say({"answer": f"cold {prompt}"})
    sys.exit()
histories, ids, lock = {}, itertools.count(), threading.Lock()

def respond(request):
    params, result = request.get("params", {}), {}
    if request["method"] == "open":
        result = {"thread": f"{os.getpid()}-{0 if os.environ.get('ONE_ID') else next(ids)}"}
    elif request["method"] == "prompt":
        (history := histories.setdefault(params["thread"], [])).append(text := params["text"])
        note("asked", text)
        while "wait" in text and not Path(NOTES, "go").exists():
            time.sleep(0.01)
        if "die" in text:
            os._exit(3)
        if "freeze" in text:
            os.kill(os.getpid(), signal.SIGSTOP)
            time.sleep(60)
        result = {"answer": f"{os.getpid()} {'+'.join(history)}"}
    with lock:
        say({"id": request["id"], "result": result})

for line in sys.stdin:
    threading.Thread(target=respond, args=[json.loads(line)], daemon=True).start()
"""


class Cold(Backend):
    name, installation = "rpc", Installation("rpc", "")
    capabilities = Capabilities(can_run_without_tools=True)
    warm = f"{__name__}:Warm"

    def command(self):
        return Command(["rpc", "--cold"])

    def translate(self, record):
        self.report.answer(record["answer"])
        return ()


class Warm(Cold):
    can_be_pooled = classmethod(lambda cls, options: True)
    can_be_shared = classmethod(lambda cls, options: True)
    conversation_of = staticmethod(lambda record: record.get("result", {}).get("thread"))

    def command(self):
        return Command(["rpc"])

    async def run_turn(self, connection):
        thread = self.turn.session_id or (await jsonrpc.call(connection, "open"))["thread"]
        if connection.child.is_running:
            await connection.emit(self.started(thread))
            self.prompt_taken.set()
            reply = await jsonrpc.call(connection, "prompt", thread=thread, text=self.prompt())
            self.report.called_a_tool = "tool" in self.prompt()
            self.report.answer(reply["answer"])


@pytest.fixture
def runner():
    fake(AGENT, name="rpc", reads=False)
    with registered(Cold):
        yield ExecRunner(backend="rpc", allow="none", timeout=60)
    assert survivors() == []


def answers(outcomes):
    """Each as its process and its conversation, or as the class of its error."""
    return [
        type(each) if isinstance(each, Exception) else tuple(each.final_message.split(" ", 1))
        for each in outcomes
    ]


@pytest.mark.parametrize("allow", ["none", "yolo"], ids=["shared", "one at a time"])
def test_a_process_that_has_served_many_is_replaced(runner, monkeypatch, allow):
    monkeypatch.setattr(Warm, "most_conversations", 3)

    pids, prompts = zip(
        *answers(runner.map(iter("abcdefg"), concurrency=1, allow=allow)), strict=True
    )

    assert prompts == tuple("abcdefg")
    assert [pids.count(pid) for pid in dict.fromkeys(pids)] == [3, 3, 1]


def test_a_process_that_may_hold_a_trace_of_an_item_serves_no_other(runner):
    outcomes = answers(runner.map(["a", "tool", "b", "/model x", "c"], concurrency=1, allow="yolo"))
    a, tool, b, command, c = (pid for pid, _ in outcomes)
    assert a == tool != b == command != c


def test_an_item_that_kills_a_shared_process_is_the_only_one_to_fail(runner):
    outcomes = answers(runner.map(["wait", "die", "c"], concurrency=2))
    assert (outcomes[:2], outcomes[2][1]) == ([("cold", "wait"), CrashError], "c")


def test_an_item_whose_process_dies_during_a_repair_starts_over(runner):
    dying = AGENT.replace('if "die" in text:', 'if "could not be used" in text:')
    fake(dying.replace('f"cold {prompt}"', "json.dumps(prompt)"), name="rpc", reads=False)

    (result,) = runner.map(["heron"], output_schema={"type": "string"})

    assert [attempt.reason for attempt in result.attempts] == ["start", "repair", "restart"]
    assert "heron" in result.output


def test_a_shared_process_that_hangs_costs_no_item_its_time(runner):
    outcomes = runner.map(["wait", "freeze"], concurrency=2, timeout=2)
    assert answers(outcomes) == [("cold", "wait"), ("cold", "freeze")]
    assert [attempt.reason for attempt in outcomes[0].attempts] == ["start", "restart"]


def test_a_hung_process_is_noticed_without_a_timeout(runner, monkeypatch):
    monkeypatch.setattr("adk_exec.runner.shared_process._PING_EVERY_SECONDS", 0.1)
    monkeypatch.setattr("adk_exec.runner.shared_process._HUNG_SECONDS", 0.3)
    assert answers(runner.map(["freeze"], timeout=0)) == [("cold", "freeze")]


def test_a_slow_item_times_out_alone(runner):
    slow, *others = answers(runner.map(["wait", "a", "b"], concurrency=2, timeout=2))
    assert (slow, [prompt for _, prompt in others]) == (RunTimeoutError, ["a", "b"])


def test_an_idle_process_that_hangs_costs_the_next_item_nothing(runner, monkeypatch):
    monkeypatch.setattr(Warm, "start_seconds", 1)

    def inputs():
        yield "a"
        os.kill(notes("pids")[0], signal.SIGSTOP)
        yield "b"

    assert answers(runner.map(inputs(), concurrency=1, allow="yolo"))[1] == ("cold", "b")


def test_a_conversation_that_is_not_new_is_not_used(runner):
    outcomes = answers(runner.map(["a", "b"], concurrency=1, env={"ONE_ID": "1"}))
    assert (outcomes[1], notes("asked")) == (("cold", "b"), ["a"])


def test_a_program_that_cannot_be_pooled_is_tried_once(runner):
    fake(f"if '--cold' not in sys.argv: sys.exit(2)\n{AGENT}", name="rpc", reads=False)
    outcomes = runner.map(["a", "b", "c"], concurrency=1, allow="read-only")
    assert answers(outcomes) == [("cold", item) for item in "abc"]
    assert len(notes("calls")) == 4


def test_cancelling_ends_every_process(runner):
    async def scenario():
        mapping = asyncio.create_task(runner.amap(["wait"] * 9, concurrency=3))
        while len(notes("asked")) < 3:
            await asyncio.sleep(0.01)
        mapping.cancel()
        await asyncio.wait([mapping])
        assert (survivors(), len(notes("calls"))) == ([], 1)

    asyncio.run(scenario())


def test_values_are_inputs_and_a_bad_one_fails_alone(work):
    double = fake("answer(2 * given())")
    numbers = {"input_schema": {"type": "integer"}, "output_schema": {"type": "integer"}}

    one, bad, null, three = ExecRunner([double], **numbers).map([1, 2.5, None, "3"])

    assert (one.output, type(bad), type(null), three.output) == (2, InputError, InputError, 6)
    assert list(work.rglob("*.json")) == []


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        ("text", {}, "a list of inputs"),
        (["a"], {"concurrency": 0}, "concurrency"),
        (["a"], {"session": "work"}, "add fork"),
        (["a"], {"files": ["-"]}, "only once"),
        (["a"], {"run_dir": "missing"}, "missing"),
    ],
)
def test_a_mistake_that_all_items_share_is_raised(inputs, options, cause):
    with FakeBackend("OK") as cli, pytest.raises(ConfigError, match=cause):
        ExecRunner(backend="fake").map(inputs, **options)
    assert cli.turns == []


def warm_agent(**options):
    return ExecAgent(
        "A", "Answers", **{"backend": "rpc", "allow": "none", "keep_warm": 60} | options
    )


def test_parallel_workers_and_new_sessions_share_a_process(runner):
    def words():
        return ["heron", "otter"]

    async def scenario():
        agent = warm_agent()
        first, second = Chat(agent), Chat(agent, session="two")
        await first.asay("heron")
        assert "heron" not in await second.asay("otter")
        later = await first.asay("stoat")
        assert ("heron" in later, "otter" in later, len(notes("calls"))) == (True, False, 1)
        await agent.aclose()
        assert survivors() == []

        workers = node(warm_agent(), parallel_worker=True)
        chat = Chat(Workflow(name="Flow", edges=[("START", words, workers)]))
        await chat.asay("Go")
        assert ["heron" in answer for answer in chat.outputs[-1]] == [True, False]
        assert len(notes("calls")) == 2

    asyncio.run(scenario())


def test_at_its_cap_an_agent_gives_a_new_session_the_process_that_was_idle_longest(runner):
    async def scenario():
        agent = warm_agent(allow="yolo", max_warm=1)
        return [await Chat(agent, session=word).asay(word) for word in ("heron", "otter")]

    _, second = asyncio.run(scenario())
    assert ("heron" in second, len(notes("calls"))) == (False, 1)


@pytest.mark.thorough
def test_a_batch_s_items_share_a_process_that_then_ends(model):
    seen = set()

    def script(request):
        running = psutil.process_iter(["environ", "cmdline"])
        seen.update(
            p.pid
            for p in running
            if "app-server" in str(p.info["cmdline"])
            and (p.info["environ"] or {}).get("HOME") == os.environ["HOME"]
        )
        return {"structured": {"output": "Hi"}}

    model.script = script
    os.environ["ADK_EXEC_IDLE_SECONDS"] = "1"
    runner = ExecRunner(backend="codex", allow="none")
    batch = batches.run(runner, [{"input": n} for n in "abcdef"], name="b", concurrency=1)

    assert (batch.ok, 1 <= len(seen) <= 2) == (6, True)  # npm's launcher may be one of them.
    eventually(lambda: not any(map(is_alive, seen)) and not survivors())
