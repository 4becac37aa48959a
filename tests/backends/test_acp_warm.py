"""gemini and opencode on a kept process, where their ACP modes differ from their headless ones."""

import json
import os
from pathlib import Path

import pytest
from support import survivors

from adk_exec import ExecRunner
from adk_exec.backends import get_backend
from adk_exec.options import Options

LOGIN = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
HOOKS = {"hooks": {"BeforeTool": []}}
both = pytest.mark.parametrize("cli", ["gemini", "opencode"])


@pytest.fixture(autouse=True)
def nothing_is_left_running(isolated):
    yield
    assert survivors() == []


def put(path, value):
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


@pytest.mark.parametrize(
    ("own", "repository", "options", "is_kept"),
    [
        (LOGIN | {"hooks": {}}, {}, {}, True),
        (LOGIN, {}, {"allow": "read-only"}, False),
        (LOGIN, {}, {"extra_args": ["--debug"]}, False),
        (LOGIN | HOOKS, {}, {}, False),
        (LOGIN, HOOKS, {}, False),
        ({}, {}, {}, False),
    ],
)
def test_gemini_stays_cold_where_acp_mode_would_differ(own, repository, options, is_kept):
    put("~/.gemini/settings.json", own)
    put(".gemini/settings.json", repository)
    assert bool(get_backend("gemini").warm_variant(Options(**options))) == is_kept


@pytest.mark.thorough(cli=["opencode"])
@both
def test_a_warm_turn_repeats_a_cold_one_in_the_same_session(cli, model, work):
    (work / "note.txt").write_text("the note's words")
    attachment = Path.home() / "attached.txt"
    attachment.write_text("the attached words")
    runner = ExecRunner(backend=cli, timeout=120)

    def chores(run, **options):
        events = []
        model.reply(
            {"shell": "touch no.txt"},
            {"read": str(work / "note.txt")},
            {"write": str(attachment), "content": "no"},
            {"text": "Done."},
        )
        result = run("Do the chores.", on_event=events.append, **options)
        calls = [(e.name, e.input) for e in events if e.kind == "tool_call"]
        errors = [e.is_error for e in events if e.kind == "tool_result"]
        return result.session_id, calls, errors, result.denials, result.usage.charges

    cold = chores(runner.run)
    with runner.session(resume=cold[0]) as kept:
        assert chores(kept.run) == cold

        model.script = lambda request: (
            {"text": "Read."}
            if request["tool_results"]
            else {"read": next(w for w in request["user_text"].split() if "/1/attached.txt" in w)}
        )
        result = kept.run("/init is a word, and so is @note.txt.", files=[attachment])

    first, last = model.requests[0], model.requests[-1]
    assert "protocolVersion" not in result.stdout  # No new process was greeted.
    assert "the attached words" in last["tool_results"][-1]
    assert "/init is a word" in last["user_text"]
    assert "." not in last["user_text"].splitlines()
    assert ("the note's words" in last["user_text"]) == (cli == "gemini")
    assert set(first["tools"]) <= set(last["tools"])


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.thorough(is_warm=[False])
def test_gemini_is_given_the_task_again_after_an_overload(is_warm, model):
    path = Path.home() / ".gemini/settings.json"
    settings = json.loads(path.read_text())
    put(path, settings | {"general": settings["general"] | {"maxAttempts": 1}})
    model.reply({"status": 503, "message": "Come back later"})
    runner = ExecRunner(backend="gemini", capacity_delays=[0], timeout=120)

    def recover(event):
        if event.kind == "capacity_retry":
            model.reply({"text": "Here now."})

    with runner.session() as kept:
        result = (kept if is_warm else runner).run("Remember the heron.", on_event=recover)

    assert (result.final_message, len(result.attempts)) == ("Here now.", 2)
    assert model.requests[-1]["user_text"].count("heron") == 1


@pytest.mark.thorough
def test_warm_opencode_picks_the_usual_model_and_answers_its_subagents(model, work):
    path = Path.home() / ".config/opencode/opencode.json"
    put(path, {key: value for key, value in json.loads(path.read_text()).items() if key != "model"})
    put(
        "~/.local/state/opencode/model.json",
        {"recent": [{"providerID": "mock", "modelID": "other"}]},
    )
    os.environ["OPENCODE_PERMISSION"] = json.dumps({"bash": "ask"})
    task = {"description": "Chore", "prompt": "Do it.", "subagent_type": "general"}
    model.reply({"tool": "task", "args": task}, {"shell": "touch done.txt"}, {"text": "Done."})
    runner = ExecRunner(backend="opencode", allow="yolo", timeout=120)

    with runner.session() as kept:
        result = kept.run("Delegate the heron.")
    runner.run("Go on.", resume=result.session_id)

    assert (result.final_message, (work / "done.txt").exists()) == ("Done.", True)
    assert {request["model"] for request in model.requests} == {"other"}
    assert not any("reasoning_effort" in request["raw"] for request in model.requests)
    assert "heron" in model.requests[-1]["user_text"]
