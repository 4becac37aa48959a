"""`adk-exec race`."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pexpect
import pytest
from race_support import (
    CHECK,
    HANGS,
    assert_only_these_remain,
    kept_changes,
    make_repository,
    program,
)
from support import ADK_EXEC, REAL_CLIS, cli, eventually, fake_codex, flag_value, notes


@pytest.fixture(autouse=True)
def repository():
    make_repository()


def test_the_winner_s_answer_is_printed_with_a_command_that_applies_it(work):
    program("slow", HANGS)
    program("good", "after_hanging(1); edit('fixed'); print(sys.argv[1])")

    done = cli("race", "exec:slow", "exec:good 'I did it'", "--verify", CHECK, "Fix the file")

    assert (done.returncode, done.stdout.strip()) == (0, "I did it")
    assert "slow: cancelled after" in done.stderr and f"good: passed: {CHECK}" in done.stderr
    assert_only_these_remain(*kept_changes()[:1])
    command = shlex.split(done.stderr.splitlines()[-1].partition("changes: adk-exec ")[2])
    assert cli(*command).returncode == 0
    assert (work / "a.txt").read_text() == "fixed"


def test_each_entry_has_its_model_and_all_get_stdin():
    fake_codex("begin(); fail('No') if 'a:1' in sys.argv else finish()")
    entries = ["codex:a:1", "codex", "--model=b", "--verify=false", "--max-fixes=0"]

    done = cli("race", *entries, "-p", "Go", "--file", "-", "--json", stdin="the piped log")

    calls = notes("calls")
    assert sorted(flag_value(call["argv"], "--model") for call in calls) == ["a:1", "b"]
    assert all("the piped log" in call["prompt"] for call in calls)
    report = json.loads(done.stdout)
    assert (done.returncode, report["winner"], report["usage"]["totalTokens"]) == (1, None, 1100)
    assert [(r["name"], r["state"]) for r in report["runners"]] == [
        ("codex:a:1", "failed"),
        ("codex:b", "failed"),
    ]
    assert "- codex:b: codex did not pass `false`" in done.stderr


def test_a_typed_answer_as_text_json_and_events():
    program("good", "greet()")
    race = ["race", "exec:good", "claude", "--input", "Ada"]

    text, report, events = (cli(*race, *flag).stdout for flag in ([], ["--json"], ["--events"]))

    assert json.loads(text) == json.loads(report)["output"] == {"output": "Hello, Ada!"}
    assert json.loads(report)["winner"] == "good"
    *_, won, result = map(json.loads, events.splitlines())
    assert (won["runner"], won["state"], result["type"]) == ("good", "won", "result")


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("codx claude -p Go", 2, "did you mean 'codex'"),
        ("exec: -p Go", 2, "exec needs a command line"),
        ("'Fix the file'", 2, "name the agents"),
        ("codex 'Fix the file' -p Go", 2, "given twice"),
        ("codex claude -p Go", 127, "To install it"),
    ],
)
def test_exit_codes(line, code, said):
    done = cli("race", *shlex.split(line))

    assert (done.returncode, done.stdout) == (code, "")
    assert said in done.stderr


def test_a_signal_leaves_nothing():
    command = [ADK_EXEC, "race", *[f"exec:{program('slow', HANGS)}"] * 2, "-p", "Go"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        eventually(lambda: len(notes("hanging")) == 2)
        process.send_signal(signal.SIGTERM)
        said = process.communicate()[1]

    assert process.returncode == 143 and b"branch" not in said
    assert_only_these_remain()


def test_a_terminal_gets_a_live_table_in_which_an_agent_s_text_stays_text():
    go = Path.home() / "go"
    fake_codex(f"""
        begin()
        item = {{"id": "1", "type": "command_execution", "command": "[red]x\\x1b]0;title\\x07"}}
        say({{"type": "item.started", "item": item}})
        while not Path("{go}").exists(): time.sleep(0.01)
        Path("a.txt").write_text("fixed"); finish("The answer")
    """)
    program("bad", r"sys.exit('\x1b]0;title\x07')")
    arguments = ["race", "codex", "exec:bad", "--verify", CHECK, "-p", "Go"]
    env = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}

    with pexpect.spawn(ADK_EXEC, arguments, env=env, encoding="utf-8") as terminal:
        terminal.expect(r"\[red\]x \]0;title [^\n]*\n[^\n]*bad[^\n]*failed")
        go.touch()
        shown = terminal.before + terminal.after + terminal.read()

    assert terminal.exitstatus == 0 and "\x1b]0;" not in shown
    plain = re.sub(r"\x1b\[[0-9;?]*\w", "", shown)
    assert re.search(r"agent +state +time +checks +cost +activity", plain)
    assert re.search(r"codex +running +0:\d\d", plain)
    assert re.search(r"codex +won +0:\d\d +1/1 +(\$|1,100 tokens).*The answer", plain, re.S)


@pytest.mark.parametrize(
    "losers", [["codex"], pytest.param(REAL_CLIS, marks=pytest.mark.thorough)], ids=["two", "all"]
)
def test_real_clis(model, losers):
    """The winner waits until every loser has made an edit, and is itself waiting."""
    waiting = set()

    def script(request):
        is_winner = request["model"] == "claude-winner"
        if not request["tool_results"]:
            return {"shell": f"echo {'fixed' if is_winner else 'wrong'} > a.txt"}
        if not is_winner:
            waiting.add(request["path"] + request["model"] + request["headers"]["user-agent"])
            return {"text": "Too late", "delay": 150}
        eventually(lambda: len(waiting) == len(losers), 150)
        return {"text": "Fixed it"}

    model.script = script
    flags = ["--verify", CHECK, "--allow", "yolo", "--json", "-p", "Fix a.txt"]

    done = cli("race", *losers, "claude:claude-winner", *flags)

    report = json.loads(done.stdout)
    assert (report["winner"], report["final_message"]) == ("claude:claude-winner", "Fixed it")
    assert [runner["state"] for runner in report["runners"][:-1]] == ["cancelled"] * len(losers)
    used = [runner["usage"]["totalTokens"] for runner in report["runners"] if runner["usage"]]
    assert report["usage"]["totalTokens"] == sum(used) > used[-1]
    [kept] = kept_changes()
    assert "+fixed" in kept.diff
    assert_only_these_remain(kept)
