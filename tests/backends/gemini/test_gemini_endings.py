"""The turns that the real gemini calls a success, though the model did not finish them."""

import contextlib
import json
from pathlib import Path

import pytest
from support import survivors

from adk_exec import ContextLimitError, CrashError, ExecRunner, RefusalError, TruncatedError
from adk_exec.backends.gemini import settings

READ = {"text": "Let me look.", "read": "a.txt"}
CUT = {"text": "The total is 1", "ending": "broken_stream"}
LOOP = {"text": "Round and round it goes, and where it stops nobody knows at all. " * 60}
DENY, STOP = {"decision": "deny", "reason": "freeze"}, {"continue": False, "stopReason": "freeze"}
thorough = pytest.mark.thorough


@pytest.fixture(autouse=True)
def a_file_to_read(model, work):
    (work / "a.txt").write_text("hi\n")
    yield
    assert survivors() == []


@pytest.fixture(params=["cold", "warm"])
def run(request):
    """Each call takes the next turn of one conversation."""
    runner = ExecRunner(backend="gemini", timeout=180, capacity_delays=[])
    with contextlib.ExitStack() as stack:
        if request.param == "warm":
            yield stack.enter_context(runner.session()).run
        else:
            yield lambda task, **options: runner.run(task, session="talk", **options)


@pytest.fixture
def unrecorded(monkeypatch):
    """As with a Google login, which cannot be had here."""
    monkeypatch.setattr(settings, "uses_a_key", lambda env, run_dir: False)


def configure(**more):
    path = Path.home() / ".gemini/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | more))


def hook(event, output):
    """It acts the first time only."""
    command = f"cat >/dev/null; mkdir hooked 2>/dev/null && echo '{json.dumps(output)}'; true"
    configure(hooks={event: [{"hooks": [{"type": "command", "command": command}]}]})


def ask():
    return ExecRunner(backend="gemini", timeout=180, need_events=False).run("Go.").final_message


@pytest.mark.parametrize(
    ("event", "output", "words"),
    [
        ("BeforeAgent", DENY, "freeze"),
        ("BeforeAgent", STOP, "a hook"),
        ("BeforeModel", DENY, "freeze"),
        ("AfterModel", DENY, "freeze"),
        ("AfterModel", STOP, "a hook"),
        ("BeforeTool", STOP, "freeze"),
    ],
)
@thorough(event=["BeforeModel", "AfterModel", "BeforeTool"])
@thorough(words=["a hook"])
def test_a_turn_that_a_hook_ends_is_blocked(event, output, words, model):
    hook(event, output)
    model.reply(READ if event == "BeforeTool" else {"text": "Forbidden words"})

    with pytest.raises(RefusalError, match=words):
        ask()


@thorough
@pytest.mark.parametrize(("output", "answer"), [(DENY, "Second"), (STOP, "First")])
def test_after_a_hook_on_the_answer_the_last_reply_counts(output, answer, model):
    hook("AfterAgent", output)
    model.reply({"text": "First"}, {"text": "Second"})

    assert ask() == answer


@thorough
def test_a_retried_reply_keeps_what_the_transcript_leaves_out(run, model):
    whole = "<!-- note -->The total is 12 \U0001f469\u200d\U0001f4bb.<!-- end -->"
    model.reply(CUT, {"text": whole})

    assert run("Total?").final_message == whole


@thorough(run=["cold"])
def test_a_stream_that_breaks_after_a_tool_call_is_no_answer(run, model, unrecorded):
    model.reply(READ, CUT)

    with pytest.raises(TruncatedError):
        run("Total?")


@thorough
@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (CUT, TruncatedError),
        ({"text": "", "ending": "content_filter"}, RefusalError),
        ({"text": ""}, CrashError),
    ],
)
def test_the_conversation_goes_on_after_a_first_reply_that_gemini_drops(reply, error, run, model):
    configure(general={"maxAttempts": 1, "enableAutoUpdate": False})
    model.reply(reply, {"text": "OK"})

    with pytest.raises(error):
        run("Total?")

    assert run("Say OK.").final_message == "OK"


@thorough
def test_a_reply_that_loops_is_no_part_of_the_answer(run, model):
    model.reply(LOOP, {"text": "# Done"}, LOOP)  # A heading resets its search for loops.

    assert run("Go.").final_message == "# Done"
    with pytest.raises(RefusalError):
        run("Again.")


@thorough
def test_a_prompt_that_gemini_itself_finds_too_long_is_named(run, model):
    for _ in ("in a new session", "in one that has begun"):
        with pytest.raises(ContextLimitError):
            run("disk is slow; " * 400_000)
        assert run("Say OK.").final_message == "OK"

    assert len(model.requests) == 2


@thorough
def test_a_session_is_given_up_if_it_keeps_a_tool_s_result_that_is_too_long(run, model):
    Path("a.txt").write_text("a very long line\n")
    replies = iter([READ])
    model.script = lambda request: (
        {"context_full": True}
        if "very long line" in request["raw"]
        else next(replies, {"text": "OK"})
    )

    with pytest.raises(ContextLimitError):
        run("Read it.")

    assert run("Say OK.").final_message == "OK"


@thorough
def test_a_turn_goes_on_after_it_is_compacted(run, model):
    replies = iter([{"text": "A long story."}, READ | {"input_tokens": 900_000}, {"text": "Hi."}])
    model.script = lambda request: next(replies) if request["tools"] else {"text": "SUMMARY"}
    run("Tell me of " + " and ".join(map(str, range(3000))))

    assert run("Read it.").final_message == "Hi."
    assert "SUMMARY" in model.requests[-1]["raw"]


@thorough
def test_a_command_that_needs_no_model_is_blocked(model):
    with pytest.raises(RefusalError, match="non-interactive"):
        ExecRunner(backend="gemini", timeout=180).run("/quit")

    assert model.requests == []


@thorough(run=["warm"])
def test_yolo_offers_nothing_that_needs_a_person_or_that_the_user_denies(run, model):
    policy = Path.home() / ".gemini/policies/mine.toml"
    policy.parent.mkdir()
    policy.write_text('[[rule]]\ntoolName = "web_fetch"\ndecision = "deny"\npriority = 500\n')

    run("Build it.", allow="yolo")

    offered = set(model.requests[-1]["tools"])
    assert "run_shell_command" in offered
    assert not offered & {"enter_plan_mode", "exit_plan_mode", "ask_user", "web_fetch"}
