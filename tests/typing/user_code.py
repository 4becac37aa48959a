"""A user's program. A checker must report an error on each line marked `wrong`, and no other."""

import sys
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, assert_type

from google.adk.agents import LlmAgent
from google.adk.workflow import Workflow
from pydantic import BaseModel, Field, TypeAdapter

from adk_exec import (
    ExecAgent,
    ExecRunner,
    Invocation,
    RaceAgent,
    Result,
    RunOptions,
    arace,
    race,
    serving,
    with_output_schema,
    with_timeout,
)
from adk_exec.adk import AgentOptions, ask, load_agent, overriding


class Review(BaseModel):
    approved: bool


@dataclass
class Plan:
    steps: list[str]


reviewer = ExecRunner(backend="codex", output_schema=Review)
plain = ExecRunner(["./agent", Path("config")], with_timeout(30), use_tty=True)


async def races(shared: RunOptions, task: Invocation) -> None:
    assert_type(race([reviewer, reviewer], "Go", verify="pytest"), Result[Review])
    assert_type(race({"one": reviewer}, "Go", judge=lambda results: results[0]).output, Review)
    assert_type((await arace([reviewer], Invocation(input=1))).output, Review)
    assert_type(race([reviewer, plain], "Go", output_schema=Plan).output, Plan)
    assert_type(race([reviewer], "Go", output_schema={"type": "object"}).output, Any)
    await arace([reviewer], "Go", **shared)
    await arace([reviewer], task, judge=lambda results: results[0], **shared)
    race([reviewer], "Go", judge=len)  # wrong
    race([reviewer], "Go", verfy="pytest")  # wrong
    RaceAgent("Race", "Races", [ExecAgent("A", "Fixes", backend="pi")], output_key="fix")


def outputs(task: Invocation) -> None:
    assert_type(reviewer.run("Go").output, Review)
    assert_type(reviewer.run("Go", with_timeout(5), model="m").output, Review)
    assert_type(reviewer.run(Invocation(input={"input": "Go"})).output, Review)
    assert_type(reviewer.run("Go", output_schema=Plan).output, Plan)
    assert_type(reviewer.run(Invocation(input=1, output_schema=Plan)).output, Plan)
    assert_type(plain.run("Go", output_schema=list[str]).output, list[str])
    assert_type(plain.run("Go", output_schema=str).output, str)
    assert_type(plain.run("Go", output_schema=TypeAdapter(Plan)).output, Plan)

    assert_type(plain.run("Go").output, Any)
    assert_type(ExecRunner(backend="pi", output_schema={"type": "string"}).run("Go").output, Any)
    assert_type(ExecRunner(backend="pi", output_schema='{"type": "string"}').run("Go").output, Any)
    assert_type(ExecRunner(backend="pi", output_schema=Path("a.json")).run("Go").output, Any)
    assert_type(reviewer.run("Go", output_schema={"type": "string"}).output, Any)
    assert_type(reviewer.run(Invocation(output_schema={"type": "string"})).output, Any)
    assert_type(reviewer.run("Go", with_output_schema(Plan)).output, Any)
    print(reviewer.run(task).output.steps)  # It may bring a schema of its own.
    plain.run("Go", output_schema=Review | None)
    plain.run("Go", output_schema=Literal["yes", "no"])
    plain.run("Go", output_schema=TypeAdapter(Annotated[int, Field(gt=0)]))

    with reviewer.session() as session:
        assert_type(session.run("Go").output, Review)
        assert_type(session.run("Go", output_schema=Plan).output, Plan)


async def async_outputs() -> None:
    assert_type((await reviewer.arun("Go")).output, Review)
    assert_type((await reviewer.arun("Go", output_schema=Plan)).output, Plan)
    async with plain.session(output_schema=Plan) as session:
        assert_type((await session.arun("Go")).output, Plan)


def bare_annotations(runner: ExecRunner) -> Result:
    assert_type(runner.run("Go").output, Any)
    bare_annotations(reviewer)
    return reviewer.run("Go")


def options() -> None:
    shared: RunOptions = {"allow": "read-only", "timeout": timedelta(minutes=5)}
    reviewer.run("Go", **shared)
    reviewer.run("Go", files=["a.txt", Path("b.txt")], stdout=sys.stdout, stderr=sys.stderr.buffer)
    reviewer.run("Go", fallback=("claude", "pi"), capacity_delays=[1, "2s"], on_event=print)
    ExecRunner(backend="a-plugin", reasoning_effort="high", max_cost=2)
    agent = ExecAgent("A", "Helps", backend="claude", output_schema=Review, keep_warm="5m")
    ExecAgent(name="A", description="Helps", cmd=["./agent"], tools=[print], output_key="out")
    assert_type(agent.model, str | None)


async def served(agent: ExecAgent) -> None:
    shared: AgentOptions = {"backend": "claude", "output_key": "out", "keep_warm": 30}
    ExecAgent("A", "Helps", **shared)
    assert_type(agent.clone({"model": "m"}), ExecAgent)
    LlmAgent(name="Boss", tools=[agent.as_tool()], sub_agents=[agent])
    assert_type(await ask(Workflow(name="F", edges=[("START", agent)]), "Go", timeout="5m"), str)
    app = serving.api_app(load_agent("a.py"), session_db="sqlite:///a.db", run_dir=Path("src"))
    assert_type(app, serving.AuthMiddleware)
    released_name: serving.Gate = serving.web_app(agent, token=None, allow="read-only")
    await serving.serve(released_name, port=0)
    await serving.serve_mcp(agent, timeout=600)
    serving.console(agent, session_id="one", stderr=sys.stderr)


async def mistakes_in_serving(agent: ExecAgent) -> None:
    shared: AgentOptions = {"ouput_key": "out"}  # wrong
    print(shared)
    await ask(agent, "Go", timout=5)  # wrong
    await ask(reviewer, "Go")  # wrong
    serving.api_app(agent, sesion_db="sqlite:///a.db")  # wrong
    serving.web_app(agent, allow="readonly")  # wrong
    serving.a2a_app(agent, port=8000)  # wrong
    serving.mcp_server(agent, token="secret")  # wrong
    await serving.serve_mcp(agent, max_repairs="two")  # wrong
    serving.console(agent, run_dir=3)  # wrong
    await serving.serve(agent)  # wrong
    serving.rest_app(agent)  # wrong


def mistakes() -> None:
    print(reviewer.run("Go").output.aproved)  # wrong
    steps: list[str] = reviewer.run("Go").output  # wrong
    print(steps)
    ExecRunner(backend="codex", timout=5)  # wrong
    ExecRunner(backend="codex", allow="readonly")  # wrong
    ExecRunner(backend="codex", max_repairs="two")  # wrong
    ExecRunner(backend="codex", output_schema=3)  # wrong
    ExecRunner("codex exec")  # wrong
    reviewer.run("Go", modle="m")  # wrong
    reviewer.run("Go", extra_args="--fast")  # wrong
    reviewer.run("Go", env={"DEBUG": 1})  # wrong
    reviewer.run({"input": "Go"})  # wrong
    reviewer.stream("Go", reasoning_effort="max")  # wrong
    reviewer.preview("Go", fast="yes")  # wrong
    reviewer.session(bakend="pi")  # wrong
    Invocation(prompt="Go")  # wrong
    ExecAgent("A", "Helps", backend="claude", ouput_key="out")  # wrong
    ExecAgent("A", "Helps", backend="claude", allow="write")  # wrong
    ExecAgent("A", "Helps", backend="claude", remember="no")  # wrong
    overriding(timout=5)  # wrong
