"""Checks, workspaces and changes in an ADK app."""

import json
import subprocess
from pathlib import Path

import pytest
from adk_support import Chat, llm_agent
from google.adk.agents import RunConfig
from google.adk.sessions import InMemorySessionService
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import Workflow
from support import fake, fake_codex, notes

from adk_exec import Changes, ConfigError, ExecAgent, VerificationError

WRITES = "Path(given()['input']).touch(); answer({'output': 'written'})"
LISTS = "answer({'output': ' '.join(sorted(map(str, Path().glob('*.txt'))))})"


@pytest.fixture(autouse=True)
def repository():
    commit = "git -c user.name=A -c user.email=a@example.com commit -qm Start"
    subprocess.run(f"git init -q; touch old.txt; git add .; {commit}", shell=True, check=True)


def agent(name, body, **options):
    return ExecAgent(name, "Works", [fake(body, name=name)], **options)


def test_a_coder_and_its_reviewer_share_a_workspace_and_two_users_never_do():
    coder = agent("coder", WRITES, workspace="fix", changes_key="changes")
    flow = Workflow(name="flow", edges=[("START", coder, agent("lister", LISTS, workspace="fix"))])
    sessions = InMemorySessionService()
    ada = Chat(flow, sessions=sessions)

    assert ada.say("a.txt") == "a.txt old.txt"
    copied = Chat(flow, sessions=sessions, user="grace", state=ada.session.state)
    assert copied.say("g.txt") == "g.txt old.txt"
    assert Chat(flow, sessions=sessions, session="two").say("t.txt") == "old.txt t.txt"
    assert Chat(flow, sessions=sessions).say("b.txt") == "a.txt b.txt old.txt"

    Changes.from_json(json.loads(json.dumps(copied.session.state["changes"]))).apply()
    assert sorted(map(str, Path().glob("*.txt"))) == ["g.txt", "old.txt"]


def test_an_agent_that_is_a_tool_has_the_workspace_of_the_users_session():
    tool = AgentTool(agent("coder", WRITES, workspace="fix", changes_key="changes"))
    calls = [("coder", {"request": name}) for name in ("a.txt", "b.txt")]
    chat = Chat(llm_agent(*calls, "Done", tools=[tool]))

    chat.say("Go")

    assert chat.session.state["changes"]["files"] == ["a.txt", "b.txt"]


@pytest.mark.parametrize("keep_warm", [None, 60])
def test_the_clis_conversation_goes_on_in_its_workspace(keep_warm):
    fake_codex()
    options = {"keep_warm": keep_warm, "extra_args": ["--ephemeral"] if keep_warm else None}
    chat = Chat(ExecAgent("coder", "Works", backend="codex", workspace="fix", **options))

    chat.say("One")
    chat.say("Two")

    first, second = notes("calls")
    assert "resume" in second["argv"]
    assert first["cwd"] == second["cwd"] != str(Path.cwd())


def test_changes_key_tracks_a_run_in_place():
    chat = Chat(agent("coder", WRITES, changes_key="changes"))

    chat.say("a.txt")

    Changes(**chat.session.state["changes"]).revert()
    assert not Path("a.txt").exists()
    with pytest.raises(ConfigError, match="changes_key needs"):
        agent("coder", WRITES, changes_key="changes", track_changes=False)


def test_checks_are_shown_as_calls_and_work_that_fails_them_is_not_put_in_state():
    def is_tidy(result):
        return "the secret-value-1 is untidy"

    options = {"changes_key": "changes", "output_key": "answer", "env": {"A": "secret-value-1"}}
    coder = agent("coder", WRITES, verify=["test -e a.txt", is_tidy], **options)
    chat = Chat(coder)

    with pytest.raises(VerificationError):
        chat.say("a.txt")

    calls = [call.args for event in chat.events for call in event.get_function_calls()]
    said = [one.response for event in chat.events for one in event.get_function_responses()]
    assert calls == [{"check": "test -e a.txt"}, {"check": "is_tidy"}]
    assert said == [{"output": "Passed."}, {"error": "Failed.\nthe *** is untidy"}]
    assert not chat.session.state.keys() & {"changes", "answer"}
    served = coder.model_dump(mode="json", include={"verify"})
    assert served == {"verify": ["test -e a.txt", "is_tidy"]}


def test_state_never_reaches_a_check():
    chat = Chat(agent("coder", WRITES, verify="test '{x}' != filled"), state={"x": "filled"})

    assert chat.say("a.txt") == "written"


def test_a_new_session_with_an_old_id_has_a_new_workspace():
    coder = agent("coder", WRITES, workspace="fix", changes_key="changes")
    Chat(coder).say("a.txt")
    again = Chat(coder)

    again.say("b.txt")

    assert again.session.state["changes"]["files"] == ["b.txt"]


def test_a_session_that_is_loaded_in_part_keeps_its_workspace():
    chat = Chat(agent("coder", WRITES, workspace="fix", changes_key="changes"))
    in_part = RunConfig(get_session_config=GetSessionConfig(num_recent_events=1))

    chat.say("a.txt")
    chat.say("b.txt", run_config=in_part)

    assert chat.session.state["changes"]["files"] == ["a.txt", "b.txt"]
