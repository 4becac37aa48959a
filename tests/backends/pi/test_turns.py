"""What extensions and compaction do to a turn, on both real releases of pi."""

import json
from pathlib import Path

import pytest

from adk_exec import Invocation, RefusalError, TruncatedError
from adk_exec.backends import base

pytestmark = pytest.mark.thorough(release=["older-pi"])
newer_only = pytest.mark.parametrize("release", ["pi"])


def test_a_prompt_that_an_extension_takes_is_an_error_and_the_session_goes_on(run, model, extend):
    extend("""
        pi.on("input", ({ text }, { ui, hasUI }) => {
          if (!text.includes("Deploy")) return;
          (hasUI ? ui.notify : console.error)("release freeze is on");
          return { action: "handled" };
        });
    """)

    with pytest.raises(RefusalError, match="release freeze"):
        run("Deploy it.")

    assert model.requests == []
    assert run("Say OK.").final_message == "OK"


@pytest.mark.thorough
def test_a_command_runs_in_a_text_prompt_and_not_in_a_typed_task(run, model, extend):
    extend('pi.registerCommand("tidy", { handler: async () => {} });')

    with pytest.raises(RefusalError, match="never asked"):
        run("/tidy up")
    result = run(Invocation(input={"input": "Ada"}), prompt="/tidy up", answer_by="prose")

    assert result.output == {"output": "OK"}
    assert "/tidy up" in model.requests[-1]["user_text"]


@pytest.mark.thorough(run=["cold"])
def test_an_extension_s_dialog_is_cancelled(run, model, extend):
    extend("""
        pi.on("tool_call", async (_, { ui }) =>
          (await ui.confirm("Sure?", "")) ? undefined : { block: true, reason: "Nobody agreed" });
    """)
    model.reply({"read": "a.txt"}, {"text": "I could not."})

    assert run("Read a.txt.").final_message == "I could not."
    assert model.requests[-1]["tool_results"] == ["Nobody agreed"]


@newer_only
@pytest.mark.thorough
def test_a_slow_hook_that_makes_it_go_on_is_waited_for(run, model, monkeypatch, extend):
    monkeypatch.setattr(base, "LINGER_SECONDS", 0.2)
    extend("""
        let checks = 0;
        pi.on("agent_before_settle", async () => {
          if (checks++) return;
          await new Promise((done) => setTimeout(done, 1000));
          pi.sendMessage({ customType: "check", content: "It fails." }, { deliverAs: "followUp" });
        });
    """)
    model.reply({"text": "Done, I think."}, {"text": "Now it is done."})

    assert run("Mend it.").final_message == "Now it is done."


@newer_only
@pytest.mark.thorough
def test_a_turn_that_an_extension_aborts_is_blocked(run, model, extend):
    extend('pi.on("tool_call", (_, context) => { context.abort(); });')
    model.reply({"text": "Let me look.", "read": "a.txt"}, {"text": "Done."})

    with pytest.raises(RefusalError, match="aborted"):
        run("Read a.txt.")


@pytest.mark.parametrize("release", ["older-pi"])
def test_the_older_pi_s_broken_stream_is_known_by_its_missing_usage(run, model):
    model.reply({"read": "a.txt"}, {"text": "It says", "ending": "broken_stream"})

    with pytest.raises(TruncatedError):
        run("What is in a.txt?")


@pytest.mark.thorough
@pytest.mark.parametrize("tokens", [999_000, 1_000_001], ids=["nearly full", "over"])
def test_a_compaction_after_the_answer_leaves_it(tokens, run, model):
    path = Path.home() / ".pi/agent/settings.json"
    keeps_little = {"compaction": {"keepRecentTokens": 1}}
    path.write_text(json.dumps(json.loads(path.read_text()) | keeps_little))
    run("Hello.")
    model.reply({"text": "It says hi.", "input_tokens": tokens}, {"text": "SUMMARY"})

    assert run("What is in a.txt?").final_message == "It says hi."
