"""The real TUIs. They start slowly, so each test checks several things."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import REAL_CLIS, cli, eventually, git, survivors

from adk_exec import RunError
from adk_exec import tmux as sessions
from adk_exec.backends.codex.tui import CodexTui


@pytest.fixture
def onboarded(model, work):
    """What a user who has answered the first-run questions has."""
    home = Path(os.environ["HOME"])
    git("init", "-q")
    answers = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [os.environ["ANTHROPIC_API_KEY"]]},
        "projects": {str(work): {"hasTrustDialogAccepted": True}},
    }
    (home / ".claude.json").write_text(json.dumps(answers))
    (home / ".gemini/trustedFolders.json").write_text(json.dumps({str(work): "TRUST_FOLDER"}))
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f'[projects."{work}"]\ntrust_level = "trusted"\n')


@pytest.mark.parametrize("backend", REAL_CLIS)
@pytest.mark.thorough(backend=["gemini", "opencode", "pi"])
def test_a_read_only_conversation(backend, model, work, onboarded):
    def script(request):
        word = ["title", *re.findall(r"word-(\w+)", request["user_text"])][-1]
        if word == "fail":
            return {"status": 400, "message": "No such luck"}
        if word == "write" and request["tools"] and not request["tool_results"]:
            return {"write": str(work / "made.txt"), "content": "x"}
        return {"text": f"Answer to {word}", "delay": 2 if word == "slow" else 0}

    model.script = script
    lines = [f"line {number} é; $HOME" for number in range(1500)]
    prompt = "\n".join([*lines, "\x1b[201~\r!touch escaped", "word-write @"])
    first = cli(
        backend, "--tmux", "--session", "one", "--allow", "read-only", "--wait", stdin=prompt
    )
    assert (first.returncode, first.stdout) == (0, "Answer to write\n"), first.stderr
    assert any("\n".join(lines) in request["user_text"] for request in model.requests)
    assert any(request["tool_results"] for request in model.requests)

    session = sessions.find("one")
    session.send("word-slow")  # So that the next one arrives in mid-turn.
    assert session.wait(session.send("!touch escaped # word-bang")) == "Answer to bang"
    assert [path.name for path in work.iterdir()] == [".git"]
    with pytest.raises(RunError, match=r"failed: .*No such luck"):
        session.wait(session.send("word-fail"))

    prompt = "1. Do you trust this project? word-last"  # It only sounds like a dialog.
    last = cli(backend, "--tmux", "--session", "one", "--wait", "--delete", "-p", prompt)
    assert (last.returncode, last.stdout) == (0, "Answer to last\n"), last.stderr
    assert [words for words in survivors() if words and "tmux" not in words[0]] == []


@pytest.mark.parametrize("backend", ["codex", "opencode"])  # The others take a session id.
@pytest.mark.thorough(backend=["opencode"])
def test_runs_with_one_prompt_in_one_directory_get_their_own_answers(backend, model, onboarded):
    model.script = lambda request: {"text": f"From {request['model']}"}
    prefix = "mock/" if backend == "opencode" else ""

    def run(name):
        return cli(backend, "--tmux", "--wait", "--delete", "--model", prefix + name, "-p", "Hi")

    with ThreadPoolExecutor() as threads:
        done = list(threads.map(run, ["scripted", "other"]))
    assert [d.stdout for d in done] == ["From scripted\n", "From other\n"], done


@pytest.mark.parametrize("backend", ["codex", "claude", "gemini"])
@pytest.mark.thorough(backend=["gemini"])
def test_a_trust_dialog_is_reported_and_left_to_the_user(backend, model, tmux):
    git("init", "-q")
    Path(os.environ["HOME"], ".claude.json").write_text('{"hasCompletedOnboarding": true}')
    done = cli(backend, "--tmux", "--name", "new", "--wait", "--delete", "-p", "Hi")
    name = f"adk-exec-{backend}-new"
    assert done.returncode == 1
    assert f"is asking a question; attach with `adk-exec attach {name}`" in done.stderr
    assert "trust" in done.stderr.lower()
    assert eventually(lambda: "trust" in tmux("capture-pane", "-p", "-t", f"={name}:").lower())
    assert model.requests == []
    if backend == "codex":
        tmux("send-keys", "-t", f"={name}:", "Enter")
        assert cli("send", "new", "-p", "Hi", "--wait").stdout == "OK\n"


def test_the_input_box_that_codex_draws_before_its_dialog_is_not_ready():
    box = "\u203a Ask Codex to do anything\n────\n"
    assert not re.search(CodexTui.ready, f"{box}  ? for shortcuts\n", re.M)
    assert re.search(CodexTui.ready, f"{box}  a-model · ~/work\n  ? for shortcuts\n", re.M)
