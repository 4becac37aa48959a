"""A run's OpenTelemetry spans, without ADK."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import aclosing

import pytest
from changes_support import sh
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from support import fake, fake_codex

from adk_exec import CrashError, ExecRunner, Invocation, QuotaError, race
from adk_exec.events import CheckStarted, ToolCall, ToolResult, UsageUpdate
from adk_exec.host import Tool
from adk_exec.testing import FakeBackend
from adk_exec.usage import Charge, Tokens, Usage

OPT_IN = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT"
OLDER_OPT_IN = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Spans(SpanProcessor):
    def __init__(self):
        self.all = []
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(self)
        self.open = self.provider.get_tracer("test").start_as_current_span

    def on_start(self, span, parent_context=None):
        self.all.append(span)

    def named(self, name):
        return [span for span in self.all if span.name == name]

    def __getitem__(self, name):
        [span] = self.named(name)
        return span

    def tree(self, parent=None, depth=0):
        """Indented names, each with its error's type."""
        lines = []
        for span in self.all:
            if (span.parent and span.parent.span_id) == parent:
                error = span.attributes.get("error.type")
                assert span.end_time, span.name
                assert span.status.status_code.name == ("ERROR" if error else "UNSET")
                lines += ["  " * depth + span.name + (f" !{error}" if error else "")]
                lines += self.tree(span.context.span_id, depth + 1)
        return lines

    def total(self, name):
        return sum(span.attributes.get(name, 0) for span in self.all)

    def text(self):
        return "".join(span.to_json() for span in self.all)


@pytest.fixture
def spans(monkeypatch):
    spans = Spans()
    # A process can set its provider only once.
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: spans.provider)
    return spans


def run(*script, task="Go", **options):
    with FakeBackend(*script):
        return ExecRunner(backend="fake", **options).run(task)


def test_a_run_has_its_attempts_tool_calls_and_checks(spans):
    fake_codex("begin(); tool(); 'resume' in sys.argv and Path('done').touch(); finish()")
    runner = ExecRunner(backend="codex", model="gpt-5.4", verify="test -e done")

    with spans.open("caller"):
        result = runner.run("Go")

    assert spans.tree() == [
        "caller",
        "  invoke_agent codex",
        "    attempt",
        "      execute_tool shell",
        "    check test -e done !check_failed",
        "    attempt (fix)",
        "      execute_tool shell",
        "    check test -e done",
    ]
    assert dict(spans["invoke_agent codex"].attributes) == {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "codex",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-5.4",
        "gen_ai.response.model": "gpt-5.4",
        "gen_ai.output.type": "text",
        "gen_ai.conversation.id": result.session_id,
        "gen_ai.usage.input_tokens": 2000,
        "gen_ai.usage.output_tokens": 200,
        "adk_exec.run_id": result.run_id,
        "adk_exec.backend": "codex",
        "adk_exec.run.attempts": 2,
        "adk_exec.run.input_tokens": 2000,
        "adk_exec.run.cache_read_tokens": 800,
        "adk_exec.run.output_tokens": 200,
        "adk_exec.run.cost": 0.0062,
        "adk_exec.run.cost_basis": "api-list-price-estimate",
    }
    assert spans.total("gen_ai.usage.input_tokens") == 2000
    assert spans.total("adk_exec.attempt.input_tokens") == 2000
    assert spans.total("adk_exec.attempt.cost") == pytest.approx(result.usage.cost)
    assert [s.attributes["process.exit.code"] for s in spans.named("check test -e done")] == [1, 0]


def test_an_unpriced_run_has_no_cost(spans):
    run("Hi")

    assert spans.total("gen_ai.usage.input_tokens") == 100
    assert "cost" not in spans.text()


def test_a_failure_that_a_fallback_makes_good_stays_on_its_attempt(spans):
    call = ToolCall("1", "read", {})
    with FakeBackend(call, ToolResult("1", "no", True), "Hi", name="other"):
        run(call, QuotaError("no credit"), fallback="other")

    assert spans.tree() == [
        "invoke_agent fake",
        "  attempt !quota",
        "    execute_tool read !no_result",
        "  attempt (fallback)",
        "    execute_tool read !tool_error",
    ]
    assert spans["invoke_agent fake"].attributes["adk_exec.backend"] == "other"


def test_a_failed_command_has_its_exit_code_and_no_tokens(spans):
    with pytest.raises(CrashError):
        ExecRunner(cmd=[fake("sys.exit(3)")]).run("Go")

    assert spans.tree() == ["invoke_agent exec !crash", "  attempt !crash"]
    assert spans["attempt"].attributes["process.exit.code"] == 3
    assert "tokens" not in spans.text()


def test_closing_a_stream_during_a_check_ends_every_span(spans):
    begun = asyncio.Event()

    async def slow(result):
        begun.set()
        await asyncio.sleep(60)

    async def main():
        async with aclosing(ExecRunner(backend="fake", verify=slow).stream("Go")) as events:
            async for event in events:
                assert trace.get_current_span() is trace.INVALID_SPAN
                if isinstance(event, CheckStarted):
                    await begun.wait()
                    break

    with FakeBackend("Hi"):
        asyncio.run(main())

    assert spans.tree() == ["invoke_agent fake !cancelled", "  attempt", "  check slow !cancelled"]


def test_a_cancelled_run_ends_every_span_and_keeps_its_tokens(spans):
    used = UsageUpdate(Usage("fake", (Charge(Tokens(input=1, cache_write=6), reported_cost=2),)))

    async def cancel_at_the_call(event):
        if isinstance(event, ToolCall):
            asyncio.current_task().cancel()
            await asyncio.sleep(60)

    async def main():
        with spans.open("caller") as caller:
            with pytest.raises(asyncio.CancelledError):
                runner = ExecRunner(backend="fake", on_event=cancel_at_the_call)
                await runner.arun("Go", output_schema=int)
            assert trace.get_current_span() is caller

    with FakeBackend("no number", used, ToolCall("1", "read", {}), 5):
        asyncio.run(main())

    assert spans.tree()[1:] == [
        "  invoke_agent fake !cancelled",
        "    attempt !invalid_output",
        "    attempt (repair) !cancelled",
        "      execute_tool read !no_result",
    ]
    assert spans["attempt (repair)"].attributes["adk_exec.attempt.input_tokens"] == 7
    assert spans.total("gen_ai.usage.input_tokens") == 107
    assert spans.total("adk_exec.run.cache_write_tokens") == 6
    assert "adk_exec.run.cost" not in spans.text()


def test_each_turn_item_and_racer_is_under_its_own_caller(spans):
    sh("git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first")
    with FakeBackend("Hi"):
        runner = ExecRunner(backend="fake")
        with spans.open("opening"), runner.session() as session:
            with spans.open("turn"):
                session.run("One")
            with spans.open("live"):
                session.start("Two").result()
        with spans.open("map"):
            runner.map(["a", "b"], concurrency=2)
        with spans.open("race"):
            race({"a": runner, "b": runner}, "Go", judge=lambda results: results[0])

    names = {span.context.span_id: span.name for span in spans.all}
    callers = [names[span.parent.span_id] for span in spans.named("invoke_agent fake")]
    assert callers == ["turn", "live", "map", "map", "race", "race"]


def test_runs_at_once_keep_their_own_callers(spans):
    async def call(name, runner):
        with spans.open(name):
            await runner.arun("Go")

    async def main():
        runner = ExecRunner(backend="fake")
        async with runner.session() as session:
            await asyncio.gather(*map(call, "abcd", [runner, runner, session, session]))

    with FakeBackend("Hi"):
        asyncio.run(main())

    below = ["  invoke_agent fake", "    attempt"]
    assert spans.tree() == [line for name in "abcd" for line in [name, *below]]


def test_a_run_in_a_check_is_under_that_check(spans):
    def review(result):
        trace.get_current_span().set_attribute("mine", 1)
        return ExecRunner(backend="other").run("Good?").final_message == "Yes"

    with FakeBackend("Yes", name="other"):
        run("Hi", verify=review)

    assert spans.tree()[2:] == ["  check review", "    invoke_agent other", "      attempt"]
    assert spans["check review"].attributes["mine"] == 1


@pytest.mark.thorough
def test_a_run_in_a_lent_tool_is_in_the_trace_of_its_own_turn(spans, model):
    async def ask(arguments):
        return (await ExecRunner(backend="fake").arun("Go")).final_message

    model.script = lambda request: (
        {"text": "Done"} if request["tool_results"] else {"tool": "mcp__host__ask", "args": {}}
    )
    runner = ExecRunner(backend="claude", tools=[Tool("ask", "Asks", {}, ask)])

    with FakeBackend("Hi"), runner.session() as session:
        session.run("One")
        session.run("Two")

    def traces(name):
        return [span.context.trace_id for span in spans.named(name)]

    assert len(set(turns := traces("invoke_agent claude"))) == 2
    assert traces("invoke_agent fake") == traces("execute_tool mcp__host__ask") == turns
    assert spans.total("gen_ai.usage.input_tokens") == 2 * (200 + 100)


@pytest.mark.thorough
def test_a_real_cli_s_run_has_its_tool_call_and_its_tokens(spans, model):
    model.script = lambda request: (
        {"structured": {"output": "Done"}} if request["tool_results"] else {"shell": "true"}
    )

    result = ExecRunner(backend="codex", allow="yolo").run(Invocation(input={"input": "Go"}))

    assert spans.tree() == ["invoke_agent codex", "  attempt", "    execute_tool shell"]
    whole, _, call = spans.all
    assert whole.attributes["gen_ai.conversation.id"] == result.session_id
    assert call.attributes["gen_ai.conversation.id"] == result.session_id
    counts = [spans.total(f"gen_ai.usage.{kind}_tokens") for kind in ("input", "output")]
    assert sum(counts) == result.usage.tokens.total > 0


def run_with_private_text():
    calls = [ToolCall("1", "read", {"path": "private"}), ToolResult("1", "private")]
    failed = [ToolCall("2", "edit", {}), ToolResult("2", "private", True)]
    options = {"prompt": "private", "append_system_prompt": "private"}
    with pytest.raises(CrashError):
        script = [*calls, *failed, "private", CrashError("private")]
        run(*script, task="private", verify=lambda result: "private", **options)
    run("private")


@pytest.mark.parametrize(
    ("variables", "is_shown"),
    [
        ({}, False),
        ({OPT_IN: "EVENT_ONLY"}, False),
        ({OLDER_OPT_IN: "true"}, False),
        ({OPT_IN: "NO_CONTENT", OLDER_OPT_IN: "SPAN_ONLY"}, False),
        ({OLDER_OPT_IN: "span_and_event"}, True),
    ],
)
def test_content_needs_the_opt_in(spans, variables, is_shown):
    os.environ.update(variables)

    run_with_private_text()

    assert spans.named("execute_tool edit")
    assert ("private" in spans.text()) == is_shown


def test_content_has_the_shapes_of_the_conventions(spans):
    os.environ[OPT_IN] = "SPAN_ONLY"
    script = [ToolCall("1", "read", {"path": "a"}), ToolResult("1", "text"), 4]

    run(*script, task="two", prompt="Double it.", output_schema=int, append_system_prompt="Hurry")

    def parts(*texts):
        return [{"type": "text", "content": text} for text in texts]

    found = {**spans["invoke_agent fake"].attributes, **spans["execute_tool read"].attributes}
    expected = {
        "gen_ai.system_instructions": parts("Hurry"),
        "gen_ai.input.messages": [
            {"role": "user", "parts": parts("Double it.", '{"input": "two"}')}
        ],
        "gen_ai.output.messages": [
            {"role": "assistant", "parts": parts("4"), "finish_reason": "stop"}
        ],
        "gen_ai.tool.call.arguments": {"path": "a"},
        "gen_ai.tool.call.result": {"value": "text"},
    }
    assert {name: json.loads(found[name]) for name in expected} == expected


def test_content_is_masked_then_cut_and_can_be_exported(spans):
    os.environ[OPT_IN] = "SPAN_ONLY"
    key = "sk-very-secret"
    long = f"\ud800{key * 20_000}"
    call = ToolCall(key, key, {key: [long] * 10})

    with pytest.raises(CrashError):
        run(call, ToolResult(key, long), CrashError(key), task=key, env={"MINE": key})

    assert "sk-" not in spans.text()
    assert "secret" not in spans.text()
    assert spans["invoke_agent fake"].status.description == "fake failed: ***"
    for name in ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result"):
        exported = spans["execute_tool ***"].attributes[name].encode()
        assert len(exported) < 11_000
        assert "***" in json.loads(exported)["value"]


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_a_broken_processor_does_not_fail_the_run(spans, hook, caplog):
    def fail(*args, **kwargs):
        raise OSError("no collector")

    spans.provider.add_span_processor(type("Broken", (SpanProcessor,), {hook: fail})())

    result = run(ToolCall("1", "read", {}), ToolResult("1", ""), "Hi", verify="true")

    assert result.final_message == "Hi"
    assert caplog.text.count("no collector") == 1


def test_a_run_that_is_not_sampled_has_no_spans(spans):
    spans.provider.sampler = ALWAYS_OFF

    assert run(ToolCall("1", "read", {}), "Hi").final_message == "Hi"
    assert spans.all == []


def test_without_a_provider_nothing_is_imported():
    program = f"""
import sys
from adk_exec import ExecRunner
def run():
    ExecRunner(cmd=[{fake("print('Hi')")!r}]).run("Go")
    slow = ("opentelemetry", "genai_prices", "adk_exec.runner.tracing.run_trace")
    print([name for name in slow if name in sys.modules])
run()
import opentelemetry.trace
run()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert done.stdout.splitlines() == ["[]", "['opentelemetry']"], done.stderr
