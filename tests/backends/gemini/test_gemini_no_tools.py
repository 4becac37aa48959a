"""What only gemini needs under `allow="none"` and on a shared process."""

import os
import threading

import pytest

from adk_exec import ConfigError, ExecRunner, TruncatedError


@pytest.mark.thorough
def test_only_the_item_that_reached_the_token_limit_fails(model, work):
    (work / ".env").write_text(f"export GEMINI_API_KEY='{os.environ.pop('GEMINI_API_KEY')}'\n")
    replies = {
        "otter": {"text": "The total is 1", "ending": "token_limit"},
        "heron": {"text": "The total is 12"},
        "stoat": {"text": "The total is 1", "input_tokens": 200},
    }
    all_asking = threading.Barrier(len(replies))

    def script(request):
        all_asking.wait(60)
        return next(reply for word, reply in replies.items() if word in request["user_text"])

    model.script = script

    cut, *whole = ExecRunner(backend="gemini", allow="none").map(list(replies), concurrency=3)

    assert isinstance(cut, TruncatedError)
    assert [result.final_message for result in whole] == ["The total is 12", "The total is 1"]


@pytest.mark.parametrize("flag", ["--yolo", "-dy", "--allowedMcpServerNames=mine", "--policy=p"])
def test_a_flag_that_would_give_tools_back_is_refused(flag):
    with pytest.raises(ConfigError, match="no tools"):
        ExecRunner(backend="gemini", allow="none", extra_args=[flag]).run("Go")
