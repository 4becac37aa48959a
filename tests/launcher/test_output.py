"""Text mode, and the flags that choose what is printed."""

import json
import os
import subprocess
from pathlib import Path

import pexpect
import pytest
from support import ADK_EXEC, cli, fake, fake_codex, notes


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_the_prompt_comes_from_a_flag_a_file_or_stdin(work):
    fake_codex()
    (work / "task.md").write_bytes(b"\xef\xbb\xbfGo @on")

    for words in (["codex", "-p", "Go @on"], ["--prompt-file", "task.md", "codex"], ["codex"], []):
        assert cli(*words, stdin="Go @on").stdout == "Hi\n"
    assert {call["prompt"] for call in notes("calls")} == {"Go @on"}
    assert os.listdir(work) == ["task.md"]  # noqa: PTH208


def test_an_input_file_is_used_only_with_no_prompt(work):
    fake_codex("""begin(); finish('{"output": "Hi"}')""")
    assert "there is no task" in cli("codex").stderr
    (work / "input.json").write_text('{"input": "Ada"}')

    assert "input.json is not used" in cli("codex", "-p", "Go").stderr
    assert cli("codex").stdout == '{"output": "Hi"}'


def test_the_files_of_an_earlier_typed_run_are_not_taken_for_the_user_s():
    fake_codex("""begin(); finish('{"output": "Hi"}')""")
    listing = ("codex", "-p", "List the TODOs", "--output-schema", '{"type": "object"}')
    assert cli(*listing).stdout == '{"output": "Hi"}'
    assert "# Input" not in notes("calls")[0]["prompt"]
    assert cli("codex", "--input", "Ada").returncode == 0

    assert cli("codex", "-p", "Go").stderr == ""
    assert "which an earlier run left" in cli(*listing).stderr


def test_a_record_that_cannot_be_read_is_a_warning_on_stderr():
    fake_codex("begin(); say({'type': 'turn.completed', 'usage': 'many'}); finish()")

    done = subprocess.run([ADK_EXEC, "codex", "Go"], input="", capture_output=True, text=True)

    assert done.stderr.startswith("adk-exec: could not read a record from codex")


def test_usage_is_estimated_at_list_price():
    fake_codex()

    message, usage = cli("codex", "-p", "Go", "--model", "gpt-5.4", "--usage").stdout.splitlines()

    assert message == "Hi"
    expected = {
        "agent": "codex",
        "provider": "openai",
        "model": "gpt-5.4",
        "inputTokens": 600,
        "cacheReadTokens": 400,
        "cacheWriteTokens": 0,
        "outputTokens": 100,
        "reasoningOutputTokens": 0,
        "totalTokens": 1100,
        "usageStatus": "reported",
        "cost": {
            "input": 0.0015,
            "cacheRead": 0.0001,
            "cacheWrite": 0,
            "output": 0.0015,
            "total": 0.0031,
        },
        "costBasis": "api-list-price-estimate",
    }
    assert expected.items() <= json.loads(usage)["usage"].items()


def test_usage_that_is_unpriced_or_missing_has_no_cost():
    fake_codex("""begin(); finish('{"output": "Hi"}')""")

    unpriced = cli("codex", "--input=Go", "--model", "home-made", "--usage")
    missing = cli("exec", fake(), "--input=Go", "--usage")

    assert unpriced.stdout == '{"output": "Hi"}'
    for done, status in ((unpriced, "reported"), (missing, "missing")):
        usage = json.loads(done.stderr)["usage"]
        assert (usage["usageStatus"], usage["cost"], usage["costBasis"]) == (status, None, None)


def test_json_is_the_native_trace_and_debug_keeps_stdout_for_the_answer():
    fake_codex()

    traced, debugged = (
        cli("codex", "-p", "Go", "--json", "--usage"),
        cli("codex", "-p", "Go", "--debug"),
    )

    *trace, usage = lines(traced.stdout)
    assert [record["type"] for record in trace] == [
        "thread.started",
        "item.completed",
        "turn.completed",
    ]
    assert usage["usage"]["totalTokens"] == 1100
    assert (debugged.stdout, len(lines(debugged.stderr))) == ("Hi\n", 3)


def test_events_end_with_the_result_or_the_error():
    fake_codex("begin(); tool(); say({'type': 'novel'}); finish()")
    events = lines(cli("codex", "-p", "Go", "--events").stdout)
    fake_codex("begin(); fail('unexpected status 401 Unauthorized')")
    *_, error = lines(cli("codex", "-p", "Go", "--events").stdout)

    kinds = ["started", "tool_call", "tool_result", "unknown", "text", "usage", "result"]
    assert [event["type"] for event in events] == kinds
    assert events[-1]["final_message"] == "Hi"
    assert (error["type"], error["kind"]) == ("error", "auth")


def test_a_reader_that_leaves_ends_the_run_quietly():
    fake_codex("begin()\nwhile True: tool()")

    done = subprocess.run(
        f"{ADK_EXEC} codex -p Go --json | head -1", shell=True, capture_output=True
    )

    assert (len(done.stdout.splitlines()), done.stderr) == (1, b"")


def test_the_printed_command_does_the_same_and_shows_no_secret(work):
    fake_codex()
    os.environ["TOKEN"] = "s3cret"
    words = ["codex", "-p", "it's $(here)\n`now`", "--model=m", "--effort=high", "--env=TOKEN"]

    described = json.loads(cli(*words, "--print-command", "--json").stdout)
    command = cli(*words, "--print-command").stdout
    assert not notes("calls")
    subprocess.run(command, shell=True, check=True, capture_output=True)
    cli(*words)

    printed, real = notes("calls")
    assert (printed["argv"], printed["prompt"]) == (real["argv"], real["prompt"])
    assert "s3cret" not in command
    assert [described[key] for key in ("agent", "model", "reasoningEffort")] == [
        "codex",
        "m",
        "high",
    ]


def test_printing_a_typed_command_leaves_the_directory_alone(work):
    (work / "output.json").write_text("mine")

    assert "--output-schema" in cli("codex", "--input=Ada", "--print-command").stdout
    assert {path.name: path.read_text() for path in work.iterdir()} == {"output.json": "mine"}


def test_check_shows_signs_of_credentials_but_no_value():
    program = fake("print('codex-cli 1.2.3')", "codex")
    os.environ["OPENAI_API_KEY"] = "s3cret"
    (Path.home() / ".codex").mkdir()
    (Path.home() / ".codex/auth.json").write_text("s3cret")

    table = cli("--check").stdout

    rows = {line.split()[0]: line for line in table.splitlines()}
    for fact in (program, "1.2.3", "OPENAI_API_KEY", "~/.codex/auth.json"):
        assert fact in rows["codex"]
    assert "npm install -g @anthropic-ai/claude-code" in rows["claude"]
    assert "s3cret" not in table


@pytest.mark.parametrize("environment", [{}, {"NO_COLOR": "1"}])
def test_a_terminal_shows_a_live_line(environment):
    fake_codex("""
        begin()
        item = {"id": "1", "type": "command_execution", "command": "make [all]"}
        say({"type": "item.started", "item": item})
        while not os.path.exists("seen"): time.sleep(0.02)
        finish("All done")
    """)
    env = os.environ | {"TERM": "xterm"} | environment

    with pexpect.spawn(ADK_EXEC, ["codex", "-p", "Go"], env=env, encoding="utf-8") as terminal:
        terminal.expect(r"codex.*0:\d\d.*shell make \[all\]")
        Path("seen").touch()
        assert terminal.read().endswith("All done\r\n")


def test_a_key_that_billing_passes_on_is_not_printed():
    os.environ["OPENAI_API_KEY"] = "sk-very-secret"

    command = cli("codex", "-p", "Go", "--billing=api", "--print-command").stdout

    assert 'CODEX_API_KEY="$OPENAI_API_KEY"' in command
    assert "very-secret" not in command
