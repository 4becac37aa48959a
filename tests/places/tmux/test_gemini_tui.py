"""What is taken for the answer in gemini's real TUI."""

import json
from pathlib import Path

import pytest
from support import cli

from adk_exec import RefusalError, TruncatedError
from adk_exec import tmux as sessions


@pytest.mark.thorough
def test_only_a_finished_last_reply_is_the_answer(model, work):
    folder = Path.home() / ".gemini"
    (folder / "trustedFolders.json").write_text(json.dumps({str(work): "TRUST_FOLDER"}))
    once = "cat >/dev/null; mkdir hooked 2>/dev/null || exit 0; echo 'Try again' >&2; exit 2"
    hooks = {"hooks": {"AfterAgent": [{"hooks": [{"type": "command", "command": once}]}]}}
    settings = folder / "settings.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | hooks))
    model.reply({"text": "Broken", "ending": "broken_stream"}, {"text": "Draft"}, {"text": "Final"})

    first = cli("gemini", "--tmux", "--session", "one", "--wait", "-p", "Go")

    assert first.stdout == "Final\n", first.stderr
    session = sessions.find("one")
    for ending, error in (("token_limit", TruncatedError), ("content_filter", RefusalError)):
        model.reply({"text": "Half of", "ending": ending})
        with pytest.raises(error):
            session.wait(session.send(f"End with {ending}"))
    model.reply({"text": "Whole"})
    assert session.wait(session.send("Once more")) == "Whole"
