"""What is read as a turn's answer in claude's own terminal interface."""

import json
import os
from pathlib import Path

import pytest
from support import cli

from adk_exec import RefusalError, TruncatedError
from adk_exec import tmux as sessions

STOP = """echo '{"continue": false, "stopReason": "release freeze"}'"""


def hook(command):
    return [{"hooks": [{"type": "command", "command": command}]}]


@pytest.mark.thorough
def test_only_a_whole_reply_is_an_answer(model, work):
    answers = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [os.environ["ANTHROPIC_API_KEY"]]},
        "projects": {str(work): {"hasTrustDialogAccepted": True}},
    }
    hooks = {
        "UserPromptSubmit": hook("! grep -q forbidden || { echo not today >&2; exit 2; }"),
        "PostToolUse": hook(STOP),
    }
    (Path.home() / ".claude").mkdir()
    (Path.home() / ".claude.json").write_text(json.dumps(answers))
    (Path.home() / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    replies = [{"text": "One, ", "ending": "token_limit"}, {"text": "two."}]

    def script(request):
        if not request["tools"]:
            return {"text": "A title"}
        return replies.pop(0) if len(replies) > 1 else replies[0]

    model.script = script

    first = cli("claude", "--tmux", "--session", "one", "--wait", "-p", "Count.")
    assert first.stdout == "One, two.\n", first.stderr

    session = sessions.find("one")
    for prompt, reply, error, reason in [
        ("Again.", {"text": "On", "ending": "token_limit"}, TruncatedError, "token maximum"),
        ("List.", {"text": "Let me look.", "shell": "ls"}, RefusalError, "release freeze"),
        ("/context", {"text": "No."}, RefusalError, "dealt with the prompt itself"),
        ("Do the forbidden.", {"text": "No."}, RefusalError, "not today"),
    ]:
        replies[:] = [reply]
        with pytest.raises(error, match=reason):
            session.wait(session.send(prompt))

    replies[:] = [{"text": "Fine."}]
    assert session.wait(session.send("Something else.")) == "Fine."
