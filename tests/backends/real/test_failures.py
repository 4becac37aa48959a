"""A provider's errors get their kinds, in its or the CLI's words; a stopped run leaves nothing."""

import asyncio
import os
from pathlib import Path

import pytest
from support import REAL_CLIS, eventually, survivors, thorough_on_slow_clis

from adk_exec import AuthError, CapacityError, ExecRunner, QuotaError

pytestmark = thorough_on_slow_clis

AT_ONCE = {"retry-after-ms": "1"}  # opencode has no setting for retries, but obeys this.


def test_a_rejected_key_is_not_retried_for_long(run, model):
    model.reply({"status": 401, "message": "That one is no good"})

    with pytest.raises(AuthError, match=r"no good|key or login was rejected"):
        run("Hello.")

    assert 1 <= len(model.requests) <= 6  # Left alone, claude makes 11 in three minutes.


@pytest.mark.parametrize(("status", "error"), [(429, QuotaError), (503, CapacityError)])
def test_a_limit_is_told_from_an_overload(status, error, cli, run, model, short_retries):
    model.reply({"status": status, "message": "Come back later", "headers": AT_ONCE})

    with pytest.raises(error, match=r"Come back later|429") as caught:
        run("Hello.")

    assert bool(caught.value.session_id) == (cli != "gemini")  # Nothing to resume.
    assert caught.value.result.final_message == ""


@pytest.mark.parametrize("release", ["pi", "older-pi"])
@pytest.mark.thorough(release=["older-pi"])
def test_pi_s_own_retry_can_succeed(run, model, short_retries):
    model.reply({"status": 503, "message": "Come back later"}, {"text": "Here now."})

    result = run("Hello.")

    assert result.stdout.count('{"type":"agent_end"') == 2
    assert (result.final_message, result.usage.tokens.total) == ("Here now.", 120)


@pytest.mark.parametrize("release", ["pi", "older-pi"])
@pytest.mark.thorough(release=["older-pi"])
def test_pi_with_no_key_says_so(run):
    Path("~/.pi/agent/models.json").expanduser().unlink()
    del os.environ["ANTHROPIC_API_KEY"], os.environ["GEMINI_API_KEY"]

    with pytest.raises(AuthError, match="/login"):
        run("Hello.")


@pytest.mark.parametrize("release", REAL_CLIS)
def test_a_run_cancelled_in_the_middle_of_a_command_leaves_nothing(cli, model, work, relaunching):
    model.reply({"shell": "touch begun && tail -f /dev/null"})

    async def cancel():
        running = asyncio.create_task(ExecRunner(backend=cli, allow="yolo").arun("Wait."))
        await asyncio.to_thread(eventually, lambda: ["tail", "-f", "/dev/null"] in survivors())
        running.cancel()
        await running

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())

    assert ((work / "begun").exists(), survivors()) == (True, [])
