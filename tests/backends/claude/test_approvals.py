"""`on_permission` decides what claude would ask a person."""

import asyncio
import json
import threading
from pathlib import Path

import pytest
from support import fake

from adk_exec import ConfigError, Invocation, RunTimeoutError
from adk_exec.results import Denial


def write(path):
    return {"write": str(path), "content": "text"}


@pytest.mark.parametrize("allow", ["edit", "yolo"])
def test_the_callback_decides_in_place_of_allow(allow, run, model, work):
    outside, asked, events = Path.home() / "outside.txt", [], []
    shell = [{"shell": "touch yes.txt"}, {"shell": "touch no.txt"}]
    reading = {"read": str(work / "yes.txt")}
    model.reply(write(work / "inside.txt"), write(outside), *shell, reading, {"text": "Done."})

    def decide(request):
        asked.append((request.tool, request.kind))
        return request.input.get("file_path") == str(outside) or "yes" in str(request.input)

    result = run("Go.", allow=allow, on_permission=decide, on_event=events.append)

    assert asked == [("Write", "edit")] * 2 + [("Bash", "execute")] * 2
    assert ([path.name for path in work.iterdir()], outside.exists()) == (["yes.txt"], True)
    assert [denial.tool for denial in result.denials] == ["Write", "Bash"]
    assert result.denials[1] == Denial("Bash", "touch no.txt")
    assert result.final_message == "Done."
    assert "unknown" not in [event.kind for event in events]
    assert "AskUserQuestion" not in model.requests[0]["raw"]


def test_an_async_callback_allows_only_by_true_and_denies_by_raising(run, model, work, caplog):
    verdicts = {"true": True, "truthy": "yes"}
    names = ["raises", *verdicts]
    model.reply(*(write(work / name) for name in names), {"structured": {"output": "Done."}})

    async def decide(request):
        await asyncio.sleep(0)
        return verdicts[Path(request.input["file_path"]).name]

    result = run(Invocation(input={"input": "Go."}), on_permission=decide)

    assert [name for name in names if (work / name).exists()] == ["true"]
    assert (result.output, len(result.denials)) == ({"output": "Done."}, 2)
    assert "KeyError: 'raises'" in caplog.text


def test_it_cannot_widen_read_only(runner, model, work):
    model.reply(write(work / "file.txt"), {"shell": "touch shell.txt"}, {"text": "Done."})

    result = runner.run("Go.", allow="read-only", on_permission=lambda request: True)

    assert (list(work.iterdir()), len(result.denials)) == ([], 2)


@pytest.mark.parametrize("verdict", [True, False])
def test_a_sub_agent_can_ask_after_the_first_answer(verdict, runner, delegate, work):
    delegate(write(work / "chore.txt"))

    result = runner.run("Delegate.", on_permission=lambda request: verdict)

    assert ((work / "chore.txt").exists(), result.final_message) == (verdict, "All done.")
    assert [denial.tool for denial in result.denials] == ["Write"] * (not verdict)


def test_the_timeout_ends_a_wait_for_a_decision(runner, model, work):
    model.reply(write(work / "file.txt"))

    with pytest.raises(RunTimeoutError):
        runner.run("Go.", on_permission=lambda request: asyncio.sleep(600), timeout=1.5)

    assert list(work.iterdir()) == []


def test_the_timeout_does_not_wait_for_a_function_that_waits_for_a_person(runner, model, work):
    model.reply(write(work / "file.txt"))
    answered = threading.Event()

    try:
        with pytest.raises(RunTimeoutError):
            runner.run("Go.", on_permission=lambda request: answered.wait(), timeout=5)
    finally:
        answered.set()


def test_its_output_is_read_while_a_question_waits(runner, work):
    asking = {"subtype": "can_use_tool", "tool_name": "Write", "input": {}}
    meanwhile = {"type": "assistant", "message": {"content": [{"type": "text", "text": "Still"}]}}
    body = f"""
        sys.stdin.readline()
        say({{"type": "control_request", "request_id": "1", "request": {asking}}}, {meanwhile})
        verdict = json.loads(sys.stdin.readline())["response"]["response"]["behavior"]
        say({{"type": "result", "result": verdict}})
    """
    has_spoken = threading.Event()

    result = runner.run(
        "Go.",
        cmd=[fake(body, reads=False)],
        on_permission=lambda request: has_spoken.wait(60),
        on_event=lambda event: event.kind == "text" and has_spoken.set(),
    )

    assert result.final_message == "allow"


@pytest.mark.parametrize(
    "own",
    [
        "--output-format=json",
        "--permission-prompt-tool=mcp__mine__ask",
        "--permission-prompts=none",
        "--permission-mode=dontAsk",
    ],
)
def test_a_flag_that_would_keep_the_questions_from_it_is_refused(runner, own):
    with pytest.raises(ConfigError, match="on_permission needs"):
        runner.run("Go.", on_permission=bool, extra_args=[own])


@pytest.mark.thorough
@pytest.mark.parametrize("source", ["repository", "flag"])
def test_it_is_asked_about_safe_commands_and_despite_allow_rules(runner, model, work, source):
    rules = {"allow": ["Bash", "Write", "Edit"], "deny": ["Bash(echo:*)"]}
    (settings := work / ".claude/settings.local.json").parent.mkdir()
    settings.write_text(json.dumps({"permissions": rules}))
    if source == "flag":
        settings = settings.rename(work / "mine.json")
    own = {"extra_args": ["--settings", str(settings)]} if source == "flag" else {"fast": False}
    calls = [{"shell": "ls"}, {"shell": "echo denied"}, {"write": "a.txt", "content": "A"}]
    model.reply(*calls, {"text": "Done."})
    asked = []

    result = runner.run("Go.", on_permission=asked.append, **own)

    seen = [request.input.get("command") or request.paths for request in asked]
    assert seen == ["ls", (str(work / "a.txt"),)]
    assert (len(result.denials), (work / "a.txt").exists()) == (3, False)


@pytest.mark.thorough
@pytest.mark.parametrize("own", [[], ["--settings={}"], ["--output-format=json"]])
def test_an_allowed_command_that_it_finds_safe_lets_no_rm_follow(runner, model, work, own):
    (work / "x").touch()
    tricks = ["git status; rm x", "rm x && git status", "git status | rm x", "git status & rm x"]
    calls = [{"shell": line} for line in ["git init -q", *tricks, "ls", "mkdir plain"]]
    model.reply(*calls, write(work / ".claude/settings.json"), {"text": "Done."})

    result = runner.run("Go.", allowed_commands=["git status", "git init"], extra_args=own)

    as_under_edit = [] if "--output-format=json" in own else ["plain"]
    assert sorted(path.name for path in work.iterdir()) == [".git", *as_under_edit, "x"]
    assert len(result.denials) == len(tricks) + 2 - len(as_under_edit)
