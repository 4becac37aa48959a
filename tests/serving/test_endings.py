"""A turn that pauses, fails without raising or says nothing is never taken for an answer."""

import asyncio
import io
import json
import sys

import pytest
from adk_support import llm_agent
from fastapi.openapi.models import OAuth2, OAuthFlowAuthorizationCode, OAuthFlows
from google.adk.agents import BaseAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.auth import AuthConfig, AuthCredential, OAuth2Auth
from google.adk.events import Event, RequestInput
from google.adk.models.llm_response import LlmResponse
from google.adk.tools import AgentTool, FunctionTool, LongRunningFunctionTool, exit_loop
from google.adk.workflow import Workflow
from google.genai import types
from starlette.testclient import TestClient
from support import fake

from adk_exec import ExecAgent, NoAnswerError, RefusalError, RunError, TruncatedError
from adk_exec.adk import ask
from adk_exec.serving import a2a_app, api_app, console

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.EXPERIMENTAL")


def reply(*texts, **fields):
    parts = [types.Part(text=text) for text in texts]
    return LlmResponse(content=types.Content(role="model", parts=parts), **fields)


def cut(name="Boss"):
    return llm_agent(reply("Steps 1 to 5, and", finish_reason="MAX_TOKENS"), name=name)


def question():
    def draft():
        return "A draft"

    def which():
        yield RequestInput(message="Which branch?")

    return Workflow(name="Flow", edges=[("START", draft, which)])


def wipe(what: str):
    return {"status": "pending"}


def start_job():
    return None


def sign_in(tool_context):
    urls = {"authorizationUrl": "https://a.invalid", "tokenUrl": "https://a.invalid"}
    scheme = OAuth2(flows=OAuthFlows(authorizationCode=OAuthFlowAuthorizationCode(**urls)))
    client = OAuth2Auth(client_id="me", client_secret="made-up-secret")
    credential = AuthCredential(auth_type="oauth2", oauth2=client)
    tool_context.request_credential(AuthConfig(auth_scheme=scheme, raw_auth_credential=credential))
    return {"status": "pending"}


def calling(tool, **arguments):
    return llm_agent((tool.name, arguments), "It is under way.", tools=[tool])


class Complainer(BaseAgent):
    async def _run_async_impl(self, ctx):
        where = {"invocation_id": ctx.invocation_id, "branch": ctx.branch}
        yield Event(author=self.name, error_message="out of paper", **where)


def then(*agents):
    return SequentialAgent(name="All", sub_agents=list(agents))


UNFINISHED = {
    "input": (question, NoAnswerError, "waits for an answer to: Which branch?"),
    "input in a tool": (
        lambda: calling(question_tool()),
        NoAnswerError,
        "an answer to: Which branch?",
    ),
    "confirmation": (
        lambda: calling(FunctionTool(wipe, require_confirmation=True), what="a"),
        NoAnswerError,
        'confirmation of the call wipe {"what": "a"}',
    ),
    "credential": (lambda: calling(FunctionTool(sign_in)), NoAnswerError, "for a credential"),
    "long-running": (
        lambda: calling(LongRunningFunctionTool(start_job)),
        NoAnswerError,
        "long-running tool start_job",
    ),
    "long-running and begun": (
        lambda: calling(LongRunningFunctionTool(wipe), what="a"),
        NoAnswerError,
        "long-running tool wipe",
    ),
    "cut": (cut, TruncatedError, "the reply of Boss was cut"),
    "cut in a node": (
        lambda: Workflow(name="Flow", edges=[("START", cut())]),
        TruncatedError,
        "the reply of Boss was cut",
    ),
    "cut and passed on": (lambda: then(cut("A"), llm_agent("Fine")), TruncatedError, "of A was"),
    "blocked midway": (
        lambda: llm_agent(reply("First", finish_reason="RECITATION")),
        RefusalError,
        "blocked: RECITATION",
    ),
    "blocked prompt": (
        lambda: llm_agent(LlmResponse(error_code="SAFETY", error_message="not that")),
        RefusalError,
        "blocked: SAFETY, not that",
    ),
    "error event": (lambda: then(llm_agent("Hi"), Complainer(name="C")), RunError, "out of paper"),
    "error beside an answer": (
        lambda: ParallelAgent(name="All", sub_agents=[Complainer(name="C"), llm_agent("Hi")]),
        RunError,
        "C failed: out of paper",
    ),
    "silence": (lambda: llm_agent(" "), NoAnswerError, "gave no answer"),
    "silence at the end": (
        lambda: then(llm_agent("A draft", name="A"), llm_agent("")),
        NoAnswerError,
        "gave no answer",
    ),
    "silence in a node": (
        lambda: Workflow(name="Flow", edges=[("START", llm_agent(""))]),
        NoAnswerError,
        "gave no answer",
    ),
}


def question_tool():
    return question().model_copy(update={"description": "Asks", "input_schema": {"type": "object"}})


@pytest.mark.parametrize("case", UNFINISHED)
def test_one_question_gets_an_error_with_the_cause(case):
    make, kind, cause = UNFINISHED[case]

    with pytest.raises(kind) as caught:
        asyncio.run(ask(make(), "Go"))

    assert cause in str(caught.value)
    assert "made-up-secret" not in str(caught.value)


def exec_agent(body):
    return ExecAgent("Worker", "Works", [fake(body)])


FINISHED = {
    "in parts": (lambda: llm_agent(reply("One ", "word", finish_reason="STOP")), "One word"),
    "empty and valid": (lambda: exec_agent("answer({'output': ''})"), ""),
    "after a tool": (
        lambda: calling(exec_agent("greet()").as_tool(), input="A"),
        "It is under way.",
    ),
    "after a failed tool": (
        lambda: calling(exec_agent("sys.exit(3)").as_tool(), input="A"),
        "It is under way.",
    ),
    "by a tool": (
        lambda: calling(AgentTool(llm_agent("Mine", name="A"), True), request="Go"),
        "Mine",
    ),
    "by a backup": (lambda: then(Complainer(name="C"), llm_agent("Backup")), "Backup"),
    "by ending a loop": (
        lambda: LoopAgent(
            name="All",
            sub_agents=[llm_agent("A draft", name="A"), calling(FunctionTool(exit_loop))],
        ),
        "A draft",
    ),
}


@pytest.mark.parametrize("case", FINISHED)
def test_a_finished_turn_gives_its_answer(case):
    make, answer = FINISHED[case]

    assert json.loads(asyncio.run(ask(make(), "Go"))) == {"output": answer}


@pytest.mark.parametrize(
    ("case", "state", "words"),
    [
        ("input", "INPUT_REQUIRED", "Which branch?"),
        ("confirmation", "INPUT_REQUIRED", "wipe"),
        ("cut", "FAILED", "token limit"),
        ("silence at the end", "FAILED", "gave no answer"),
    ],
)
def test_an_a2a_task_is_not_completed(case, state, words):
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Go"}]}
    request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    app = a2a_app(UNFINISHED[case][0]())
    with TestClient(app, "http://localhost", client=("127.0.0.1", 1)) as client:
        task = client.post("/", json=request, headers={"A2A-Version": "1.0"}).json()["result"][
            "task"
        ]

    assert task["status"]["state"] == f"TASK_STATE_{state}"
    assert words in str(task["status"])


@pytest.mark.parametrize(
    ("case", "status", "words"), [("input", 200, "adk_request_input"), ("cut", 502, "truncated")]
)
def test_the_api_passes_a_pause_on_and_names_a_failure(case, status, words):
    app = api_app(agent := UNFINISHED[case][0]())
    turn = {"appName": agent.name, "userId": "ada", "sessionId": "one"}
    turn["newMessage"] = {"role": "user", "parts": [{"text": "Go"}]}
    with TestClient(app, "http://localhost", client=("127.0.0.1", 1)) as client:
        response = client.post("/run", json=turn)

    assert (response.status_code, words in response.text) == (status, True)


@pytest.mark.parametrize("case", ["credential", "long-running", "cut", "silence"])
def test_the_console_says_that_the_turn_failed(case, monkeypatch, capsys):
    make, _, cause = UNFINISHED[case]
    monkeypatch.setattr(sys, "stdin", io.StringIO("Go\n"))

    console(make())

    shown = capsys.readouterr().err
    assert cause in shown.partition("Failed: ")[2]
    assert "made-up-secret" not in shown


def test_the_console_fails_if_its_input_ends_at_a_question(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("Go\n"))

    with pytest.raises(NoAnswerError, match="Which branch"):
        console(question())
