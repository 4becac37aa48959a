"""New conversations on a kept claude, by `/clear`."""

import json
import os
from pathlib import Path

import pytest

pytestmark = pytest.mark.thorough

ITEMS = ["heron", "otter"]


def reasons(results):
    return [[attempt.reason for attempt in result.attempts] for result in results]


@pytest.mark.parametrize("is_hidden", [True, False], ids=["in a wrapper", "in extra_args"])
def test_without_commands_an_item_gets_its_own_process(runner, model, work, is_hidden):
    model.reply({"text": "Done."})
    (wrapper := work / "wrapper").write_text('#!/bin/sh\nexec claude --disable-slash-commands "$@"')
    wrapper.chmod(0o755)
    given = {"cmd": [str(wrapper)]} if is_hidden else {"extra_args": ["--disable-slash-commands"]}

    results = runner.map(ITEMS, concurrency=1, allow="none", answer_by="prose", **given)

    assert [[item for item in ITEMS if item in r["raw"]] for r in model.requests] == [
        ["heron"],
        ["otter"],
    ]
    assert reasons(results) == [["start"], ["start", *["restart"] * is_hidden]]


@pytest.mark.parametrize("matcher", ["", "startup"])
def test_each_item_gets_what_a_hook_adds_at_the_start_and_can_read_the_same_file(
    runner, model, work, matcher
):
    hook = {"matcher": matcher, "hooks": [{"type": "command", "command": "echo vole"}]}
    (folder := Path(os.environ["HOME"], ".claude")).mkdir(exist_ok=True)
    (folder / "settings.json").write_text(json.dumps({"hooks": {"SessionStart": [hook]}}))
    (work / "notes.txt").write_text("A stoat.")
    read = {"read": str(work / "notes.txt")}
    model.script = lambda request: {"text": "Done."} if request["tool_results"] else read

    results = runner.map(ITEMS, concurrency=1, allow="read-only", answer_by="prose")

    last = model.requests[-1]["raw"]
    assert [word in last for word in ("heron", "otter", "vole", "stoat")] == [False, *[True] * 3]
    assert reasons(results) == [["start"], ["start", *["restart"] * bool(matcher)]]
