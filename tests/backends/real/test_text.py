"""Plain prompts: events, usage, sizes and the choice of model."""

import hashlib
import itertools
import json
import os

import pytest
from support import thorough_on_slow_clis

from adk_exec import ConfigError
from adk_exec.events import Reasoning, Text, ToolCall, ToolResult
from adk_exec.usage import Tokens

PROVIDERS = {"codex": "scripted", "claude": "anthropic", "gemini": "google"}
both_pis = pytest.mark.parametrize("release", ["pi", "older-pi"])


def prose(size):
    """Text that never repeats, since gemini takes repetition for a loop."""
    lines = (hashlib.sha512(b"%d" % n).hexdigest()[:97] + " é" for n in range(size // 100))
    return "\n".join(lines)


def test_a_turn_gives_events_and_usage_in_the_same_terms(cli, run, model, work):
    (work / "note.txt").write_text("the note's words\n")
    model.reply(
        {"read": str(work / "note.txt")}, {"text": "All is well.", "reasoning": "weighing it up"}
    )
    events = []

    result = run("Read the note.", on_event=events.append)

    def of(kind):
        return [event for event in events if isinstance(event, kind)]

    [call], [outcome] = of(ToolCall), of(ToolResult)
    kinds = [event.kind for event in events if event.kind not in ("usage", "notice")]
    thinks = cli != "gemini"  # Its stream has neither thoughts nor what a read gave.
    assert [kind for kind, _ in itertools.groupby(kinds)] == [
        *("started", "tool_call", "tool_result"),
        *["reasoning"] * thinks,
        *("text", "result"),
    ]
    assert "note.txt" in json.dumps(call.input)
    assert (outcome.id, outcome.is_error) == (call.id, False)
    assert ("the note's words" in outcome.output) == thinks
    assert "".join(event.text for event in of(Reasoning)) == "weighing it up" * thinks
    assert "".join(event.text for event in of(Text)) == result.final_message == "All is well."
    assert (events[-1].result, result.denials) == (result, ())
    assert [event for event in events if event.kind == "usage"][-1].usage == result.usage
    assert result.usage.tokens == Tokens(input=200, output=40)
    assert {(c.provider, c.model, bool(c.reported_cost)) for c in result.usage.charges} == {
        (PROVIDERS.get(cli, "mock"), model.requests[0]["model"], cli not in ("codex", "gemini"))
    }
    assert [path.name for path in work.iterdir()] == ["note.txt"]


@thorough_on_slow_clis
def test_a_1_mb_prompt_and_a_300_kb_answer_arrive_whole(run, model, relaunching):
    prompt, answer = prose(1_000_000), prose(300_000)[::-1]
    model.reply({"text": answer})

    result = run(prompt)

    is_whole = prompt in model.requests[0]["user_text"], result.final_message == answer
    assert is_whole == (True, True)  # A diff of the texts would take minutes.


@pytest.mark.parametrize("release", ["codex"])
def test_codex_keeps_a_profile_and_fast_on_resume(run, model, put, effort_of):
    put("~/.codex/deep.config.toml", 'model_reasoning_effort = "xhigh"\nservice_tier = "fast"')
    os.environ["CODEX_MODEL"] = "gpt-5.5"

    session = run("One.", fast=True).session_id
    run("Two.", resume=session, profile="deep")
    run("Three.", resume=session, profile="deep", fast=False, reasoning_effort="low")

    tiers = [json.loads(request["raw"]).get("service_tier") for request in model.requests]
    assert tiers == ["priority", "priority", None]
    assert [effort_of(request) for request in model.requests[1:]] == ["xhigh", "low"]
    assert {request["model"] for request in model.requests} == {"gpt-5.5"}


@pytest.mark.parametrize("release", ["codex"])
@pytest.mark.parametrize("began_fast", [True, False])
def test_codex_warns_when_fast_comes_too_late(began_fast, run, model):
    events = []
    session = run("One.", model="gpt-5.5", fast=began_fast, on_event=events.append).session_id

    run("Two.", model="gpt-5.5", resume=session, fast=True, on_event=events.append)

    warnings = [e.text for e in events if e.kind == "notice" and e.level == "warning"]
    assert ("service_tier" in json.loads(model.requests[-1]["raw"])) == began_fast
    assert ["cannot turn fast on" in text for text in warnings] == [True] * (not began_fast)


@pytest.mark.parametrize("release", ["codex"])
def test_a_missing_profile_is_refused(run, model, put):
    put("~/.codex/research.config.toml", "")

    with pytest.raises(ConfigError, match="did you mean 'research'"):
        run("Hello.", profile="reserch")

    assert model.requests == []


@pytest.mark.parametrize("release", ["claude"])
def test_claude_s_fast_and_effort_win_over_its_own_settings(run, model, put, effort_of):
    session = run("One.", fast=True).session_id
    put("~/.claude/settings.json", {"fastMode": True})
    os.environ["CLAUDE_CODE_EFFORT_LEVEL"] = "high"
    run("Two.", resume=session, fast=False, reasoning_effort="low")
    run("Three.", resume=session, fast=True)

    speeds = [json.loads(request["raw"]).get("speed") for request in model.requests]
    assert speeds == ["fast", None, "fast"]
    assert effort_of(model.requests[1]) == "low"
    with pytest.raises(ConfigError, match="fastMode"):
        run("Four.", fast=True, extra_args=["--settings", "{}"])


@both_pis
@pytest.mark.thorough(release=["older-pi"])
def test_pi_s_variables_choose_the_model(run, model, put):
    spare = {"baseUrl": f"{model.url}/v1", "api": "openai-completions", "apiKey": "made-up"}
    providers = {name: spare | {"models": [{"id": "a"}, {"id": "b"}]} for name in ("one", "two")}
    put("~/.pi/agent/models.json", {"providers": providers})

    def charged(**variables):
        env = {f"PI_CODING_AGENT_{name}": value for name, value in variables.items()}
        [charge] = run("Hello.", env=env).usage.charges
        return charge.provider, charge.model, charge.reported_cost  # These have no price.

    assert charged(PROVIDER="two", MODEL="b") == ("two", "b", None)
    assert charged(PROVIDER="two") == ("two", "a", None)
    assert charged(MODELS="one/b") == ("one", "b", None)


@both_pis
def test_pi_s_empty_final_message_is_a_success(run, model, work):
    model.reply({"write": str(work / "made.txt"), "content": "made"}, {"text": ""})

    result = run("Make it.")

    assert (result.final_message, result.exit_code, result.usage.tokens.total) == ("", 0, 240)
    assert (work / "made.txt").read_text() == "made"
