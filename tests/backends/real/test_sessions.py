"""Going on in the CLI's own session."""

import pytest
from support import thorough_on_slow_clis

from adk_exec import ExecError, Invocation
from adk_exec.backends import get_backend

pytestmark = thorough_on_slow_clis

HELLO = {"output": "Hello, Ada!"}


def test_a_named_session_keeps_its_settings_and_counts_each_run_alone(
    cli, run, model, work, other_model, effort_of
):
    effort = None if cli == "gemini" else "low"
    settings = {"model": other_model, "reasoning_effort": effort, "allow": "yolo"}
    first = run("Remember the heron.", session="birds", **settings)
    newest = run("Remember the otter.")
    model.reply(
        *[{"text": "Not JSON."}] * (2 if cli == "claude" else 1),  # claude reminds the model once.
        {"shell": "python3 -c \"open('shell.txt', 'w')\""},
        {"structured": HELLO},
    )

    second = run(Invocation(input={"input": "Ada"}), session="birds")

    opening, _, *later = model.requests
    assert (second.output, len(second.attempts)) == (HELLO, 2)
    assert second.session_id == first.session_id != newest.session_id
    assert "heron" in later[-1]["user_text"]
    assert "otter" not in later[-1]["user_text"]
    assert {(request["model"], effort_of(request)) for request in [opening, *later]} == {
        (other_model.removeprefix("mock/"), effort)
    }
    assert (work / "shell.txt").exists()
    assert (first.usage.tokens.total, second.usage.tokens.total) == (120, 120 * len(later))
    assert (second.usage.cost or 0) == pytest.approx((first.usage.cost or 0) * len(later))


def test_resume_takes_new_settings_and_moves_only_where_the_cli_can(cli, run, model, work):
    first = run("Remember the heron.", allow="yolo")
    model.reply({"write": str(work / "blocked.txt"), "content": "no"}, {"text": "Refused."})

    second = run("Write it down.", resume=first.session_id, allow="read-only")

    assert (second.session_id, second.usage.tokens.total) == (first.session_id, 240)
    assert "heron" in model.requests[-1]["user_text"]
    assert len(second.denials) == 1
    assert list(work.iterdir()) == []

    elsewhere = work.with_name("elsewhere")
    elsewhere.mkdir()
    model.reply({"shell": "touch here.txt"}, {"text": "Moved."})
    moved = {"resume": first.session_id, "run_dir": elsewhere, "allow": "yolo"}
    if get_backend(cli).capabilities.moves:
        assert run("Move.", **moved).denials == ()
        assert (elsewhere / "here.txt").exists()
    else:
        with pytest.raises(
            ExecError, match=r"belongs to .*work|Error resuming session|could not be loaded"
        ):
            run("Move.", **moved)
        assert len(model.requests) == 3
