"""The ways to end a turn that are particular to codex."""

import json
import subprocess

import pytest

from adk_exec import ContextLimitError, CrashError, NoAnswerError, RefusalError
from adk_exec.testing.wires import responses

pytestmark = pytest.mark.thorough(run=["warm"])

LOG = "Read this log: " + "disk is slow; " * 2000
STOP = """echo '{"continue": false, "stopReason": "the freeze is on"}'"""


@pytest.fixture
def hook(model, codex_home):
    """Add a hook and trust it, which takes the hash that only codex can tell."""

    def add(event, command):
        hooks = {event: [{"hooks": [{"type": "command", "command": command}]}]}
        (codex_home / "hooks.json").write_text(json.dumps({"hooks": hooks}))
        calls = {"initialize": {"clientInfo": {"name": "t", "version": "1"}}, "hooks/list": {}}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(["codex", "app-server"], **pipes) as server:
            for method, params in calls.items():
                request = {"id": method, "method": method, "params": params}
                print(json.dumps(request), file=server.stdin, flush=True)
                reply = next(r for r in map(json.loads, server.stdout) if r.get("id") == method)
        [listed] = reply["result"]["data"][0]["hooks"]
        with (codex_home / "config.toml").open("a") as config:
            config.write('[hooks.state."{key}"]\ntrusted_hash = "{currentHash}"\n'.format(**listed))

    return add


@pytest.mark.parametrize(
    ("event", "command"),
    [("UserPromptSubmit", "echo the freeze is on >&2; exit 2"), ("SessionStart", STOP)],
)
@pytest.mark.thorough(event=["SessionStart"])
def test_a_prompt_that_a_hook_blocks_is_an_error(event, command, hook, run, model, request):
    hook(event, command)
    is_warm = request.node.callspec.params["run"] == "warm"

    with pytest.raises(RefusalError, match="the freeze is on" if is_warm else "a hook"):
        run("Go.")

    assert model.requests == []


@pytest.mark.thorough
def test_a_hook_that_stops_a_compaction_leaves_no_answer(hook, run, model):
    hook("PreCompact", STOP)
    model.reply({"text": "Let me look.", "shell": "true", "input_tokens": 900_000})

    with pytest.raises(CrashError):
        run("Go.")


@pytest.mark.thorough
def test_after_a_hook_makes_the_turn_go_on_the_last_message_is_the_answer(hook, run, model):
    hook("Stop", "test -e once || { touch once; echo Check it. >&2; exit 2; }")
    model.reply({"text": "Draft."}, {"text": "Checked."})

    assert run("Go.").final_message == "Checked."


def test_text_before_a_call_that_the_stream_leaves_out_is_not_the_answer(run, model):
    model.reply({"text": "Let me look.", "tool": "unknown"}, {"text": []})

    with pytest.raises(NoAnswerError):
        run("Go.", model="gpt-5.5")


def test_the_answer_is_every_message_of_the_last_reply_but_commentary(run, model, monkeypatch):
    phases = {"Hm.": "commentary", "One.": "partial_answer", "Two.": "final_answer"}
    messages = responses._messages
    monkeypatch.setattr(
        responses,
        "_messages",
        lambda texts: [messages([text])[0] | {"phase": phases.get(text)} for text in texts],
    )
    model.reply({"text": "Let me look.", "tool": "unknown"}, {"text": list(phases)})

    assert run("Go.", model="gpt-5.5").final_message == "One.\n\nTwo."


@pytest.mark.thorough
def test_a_compaction_in_the_middle_of_a_turn_is_no_part_of_the_answer(run, model):
    full = {"text": "Let me look.", "shell": "true", "input_tokens": 900_000}
    model.reply(full, {"text": "SUMMARY"}, {"text": "Done."})

    assert (run("Go.").final_message, len(model.requests)) == ("Done.", 3)


def test_an_error_s_code_tells_what_its_words_do_not(run, model):
    model.reply({"status": 400, "message": "Not that.", "error": {"code": "cyber_policy"}})

    with pytest.raises(RefusalError, match="Not that"):
        run("Go.")


def test_only_the_prompt_that_is_too_long_is_taken_out_of_the_thread(run, model):
    first = run("The heron.")
    most = len(model.requests[-1]["raw"]) + 15_000
    model.script = lambda ask: {"context_full": True} if len(ask["raw"]) > most else {"text": "OK"}

    with pytest.raises(ContextLimitError) as caught:
        run(LOG)
    last = run("Which bird?")

    assert not caught.value.session_lost
    assert (last.session_id, last.usage.tokens.total) == (first.session_id, 120)
    assert "The heron." in model.requests[-1]["user_text"]
    assert len(model.requests) == 3


@pytest.mark.thorough
def test_a_full_history_is_compacted_and_given_up_only_if_that_does_not_help(run, model):
    run("Hello.")
    full = {"context_full": True}
    model.reply(full, {"text": "SUMMARY"}, {"text": "OK"}, full)

    with pytest.raises(ContextLimitError) as first:
        run("One.")
    assert run("Two.").final_message == "OK"
    with pytest.raises(ContextLimitError) as second:
        run("Three.")
    with pytest.raises(ContextLimitError) as third:
        run("Four.")

    assert [caught.value.session_lost for caught in (first, second, third)] == [False, False, True]


@pytest.mark.thorough
def test_a_prompt_that_codex_itself_finds_too_long_does_no_harm(run):
    with pytest.raises(ContextLimitError, match="maximum length"):
        run("x" * 1_100_000)

    assert run("Go.").final_message == "OK"
