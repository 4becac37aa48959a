"""The kind of each of gemini's error texts, on a fake gemini. None ends a subscription."""

import json
import os
from pathlib import Path

import pytest
from acp_support import acp_agent
from support import fake, fake_gemini, notes

from adk_exec import ExecRunner, RunError

CASES = [
    ("API key not valid. Please pass a valid API key.", 400, "auth"),
    ("invalid_grant", None, "auth"),
    ("The caller does not have permission", 403, "auth"),
    ("You have exhausted your daily quota on this model.", None, "quota"),
    ("You have exhausted your capacity on this model.", None, "quota"),
    ("Your project has exceeded its monthly spending cap.", 400, "quota"),
    ("No capacity available for model gemini-2.5-pro on the server", 429, "capacity"),
    ("Model capacity exceeded", 429, "capacity"),
    ('{"error":{"code":500,"message":"An internal error has occurred."}}', 500, "capacity"),
    ("The input token count (9) exceeds the maximum number of tokens", 400, "context_limit"),
    ("Request payload size exceeds the limit: 20971520 bytes.", 400, "context_limit"),
    ("Incomplete JSON segment at the end", None, "truncated"),
    ("terminated", None, "truncated"),
    ("The model response was blocked due to recitation/copyright filters.", None, "refusal"),
    ("Reached max session turns for this session.", None, "refusal"),
    ("Invalid schema for a function", 400, "crash"),
]


@pytest.mark.parametrize("mode", ["headless", "acp"])
@pytest.mark.parametrize(("words", "status", "kind"), CASES)
@pytest.mark.thorough(mode=["acp"])
def test_an_error_has_its_kind(words, status, kind, mode):
    if mode == "acp":  # There an error with no status has the code 500.
        error = {"code": status or 500, "message": words}
        agent = acp_agent(f"def turn(params): raise Error({error!r})", name="gemini")
        options = {"backend": "acp", "acp_command": [agent, "--acp"]}
    else:
        end = {"type": "result", "status": "error", "error": {"message": f"[API Error: {words}]"}}
        fake(f"say({end!r}); sys.exit({(status or 1) % 256})", name="gemini")
        options = {"backend": "gemini"}

    with pytest.raises(RunError) as raised:
        ExecRunner(**options, capacity_delays=[]).run("Go")

    assert (raised.value.kind, len(raised.value.result.attempts)) == (kind, 1)
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("login", "variables", "is_recorded"),
    [
        ("gemini-api-key", {}, True),
        ("gemini-api-key", {"GEMINI_SANDBOX": "docker"}, False),
        ("oauth-personal", {"GEMINI_API_KEY": "made-up"}, False),
        (None, {"GEMINI_API_KEY": "made-up"}, True),
        (None, {"GEMINI_API_KEY": "made-up", "GOOGLE_GENAI_USE_GCA": "true"}, False),
    ],
)
def test_responses_are_recorded_only_where_that_changes_nothing(login, variables, is_recorded):
    path = Path.home() / ".gemini/settings.json"
    path.parent.mkdir()
    path.write_text(json.dumps({"security": {"auth": {"selectedType": login}}}))
    os.environ.update(variables)
    fake_gemini()

    ExecRunner(backend="gemini").run("Go")

    assert ("--record-responses" in notes("calls")[0]["argv"]) == is_recorded
