"""The ways in which only claude continues, stops or handles a turn itself."""

import json
import os
from functools import partial
from pathlib import Path

import pytest

from adk_exec import ContextLimitError, RefusalError, TruncatedError

warm_is_thorough = pytest.mark.thorough(run=["warm"])

STOP = """echo '{"continue": false, "stopReason": "release freeze"}'"""
BLOCK = "echo release freeze >&2; exit 2"
CUT = {"text": "One, ", "ending": "token_limit"}


def hook(event, script):
    path = Path.home() / "hook.sh"
    path.write_text(f"cat >/dev/null; {script}")
    entry = [{"hooks": [{"type": "command", "command": f"sh {path}"}]}]
    (Path.home() / ".claude").mkdir(exist_ok=True)
    (Path.home() / ".claude/settings.json").write_text(json.dumps({"hooks": {event: entry}}))


@pytest.mark.parametrize(
    ("replies", "answer"),
    [
        ([CUT, CUT | {"text": "two, "}, {"text": ["three", "."]}], "One, two, three."),
        ([{"text": ["One, ", "tw"], "ending": "broken_stream"}, {"text": "two."}], "One, two."),
        ([CUT, {"text": "two.", "shell": "ls"}, {"text": "Done."}], "Done."),
        ([CUT | {"shell": "ls"}, {"text": "Done."}], "Done."),
    ],
)
@warm_is_thorough
def test_a_continued_reply_is_joined_unless_work_follows(replies, answer, run, model):
    model.reply(*replies)

    assert run("Count.").final_message == answer


@pytest.mark.parametrize(
    ("replies", "error"),
    [
        ([CUT], TruncatedError),
        ([CUT, {"text": ""}], TruncatedError),
        ([{"text": "On", "ending": "broken_stream"}], TruncatedError),
        ([{"text": ["One, ", "tw"], "ending": "broken_stream"}], TruncatedError),
        ([{"text": "On", "ending": "content_filter"}, {"text": "I was stopped."}], RefusalError),
    ],
)
@warm_is_thorough
def test_a_reply_that_stays_unfinished_is_an_error(replies, error, run, model):
    os.environ["CLAUDE_CODE_MAX_RETRIES"] = "0"
    model.reply(*replies)

    with pytest.raises(error):
        run("Count.")


@pytest.mark.parametrize(
    ("event", "script"),
    [("UserPromptSubmit", BLOCK), ("UserPromptSubmit", STOP), ("PostToolUse", STOP)],
)
@warm_is_thorough
def test_a_hook_that_stops_the_turn_gives_its_reason(event, script, run, model):
    hook(event, script)
    model.reply({"text": "Let me look.", "shell": "ls"}, {"text": "Done."})

    with pytest.raises(RefusalError, match="release freeze"):
        run("Go.")


@warm_is_thorough
def test_a_stop_hook_may_ask_for_another_reply(run, model):
    hook("Stop", f"if test -e seen; then {STOP}; else touch seen; {BLOCK}; fi")
    model.reply(CUT, {"text": "two."}, {"text": "Checked."})

    assert run("Count.").final_message == "Checked."


@pytest.mark.thorough
def test_a_stop_hook_that_never_yields_blocks_the_turn(run, model):
    hook("Stop", BLOCK)

    with pytest.raises(RefusalError, match="blocked the turn from ending"):
        run("Go.")


@pytest.mark.parametrize("command", ["/context", "/clear"])
@warm_is_thorough
def test_a_local_command_is_no_answer(command, run, model):
    with pytest.raises(RefusalError, match="dealt with the prompt itself"):
        run(command)

    assert model.requests == []


@pytest.mark.parametrize("setting", ["", "context: fork\n"])
@warm_is_thorough
def test_a_skill_that_asks_the_model_is_answered(setting, run, model):
    skill = Path.home() / ".claude/skills/greet/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text(f"---\nname: greet\ndescription: Greets\n{setting}---\nSay hello.\n")
    model.reply({"text": "Hello."})

    assert run("/greet").final_message == "Hello."


@pytest.mark.parametrize("is_warm", [False, True])
def test_only_the_message_that_is_too_long_is_forgotten(is_warm, runner, model):
    def script(request):
        if "disk is slow; " * 1000 in request["raw"]:
            return {"context_full": True}
        return {"text": "The heron." if "heron" in request["raw"] else "Nothing."}

    model.script = script
    first = runner.run("Remember the heron.")

    with runner.session(resume=first.session_id) as session:
        run = session.run if is_warm else partial(runner.run, resume=first.session_id)
        with pytest.raises(ContextLimitError) as caught:
            run("disk is slow; " * 2000)
        last = run("What do you remember?")

    assert not caught.value.session_lost
    assert (last.final_message, last.session_id) == ("The heron.", first.session_id)


@pytest.mark.parametrize(
    "options",
    [{"allow": "read-only"}, {"allow": "edit"}, {"allow": "yolo"}, {"on_permission": bool}],
)
@warm_is_thorough
def test_no_tool_that_needs_a_person_is_offered(options, run, model):
    os.environ["ENABLE_TOOL_SEARCH"] = "false"  # Or some tools would be left out of the list.

    run("Go.", **options)

    offered = set(model.requests[0]["tools"])
    assert "Read" in offered
    assert not offered & {"AskUserQuestion", "EnterPlanMode", "ExitPlanMode"}
