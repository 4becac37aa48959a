"""`adk-exec exec` and `adk-exec <backend>`, as a shell sees them."""

import json
import re
import signal
import subprocess
import sys

import pytest
from support import ADK_EXEC, cli, eventually, fake, fake_codex, notes, survivors

HELLO = {"output": "Hello, Ada!"}


@pytest.mark.parametrize("given", ["Ada", '{"input": "Ada"}'])
def test_input_comes_from_a_flag_a_file_or_stdin(work, given):
    (work / "in.txt").write_bytes(b"\xef\xbb\xbf" + given.encode())
    agent = fake()

    for flags in (["--input", given], ["--input-file", "in.txt"], ["--input-file=-"], []):
        assert json.loads(cli("exec", agent, *flags, stdin=given).stdout) == HELLO


def test_stdout_is_exactly_the_output_file():
    written = '{ "z": 1.50,\n "output": "\\u00e9" }'
    agent = fake(f"print('noise'); Path('output.json').write_text({written!r})")

    quiet, loud = cli("exec", agent, "--input=x"), cli("exec", agent, "--input=x", "--debug")

    assert (quiet.stdout, quiet.stderr) == (written, "")
    assert (loud.stdout, loud.stderr.strip()) == (written, "noise")


@pytest.mark.parametrize(
    ("flags", "has_terminal"),
    [([], True), (["--tty=false"], False), (["--no-tty"], False), (["--tty=True"], True)],
)
def test_exec_has_a_terminal_unless_told_otherwise(flags, has_terminal):
    agent = fake("answer(os.isatty(0))")

    done = cli("exec", "--input=x", "--output-schema={}", *flags, agent)

    assert json.loads(done.stdout) is has_terminal


def test_a_value_that_looks_like_a_flag_stays_a_value():
    extra = ["--extra-args=--a=1,2,--b", "--extra-args", "--tty=false"]

    cli("exec", "--input=x", "--prompt", "--debug=no", *extra, "--", fake(), "--debug=true")

    [call] = notes("calls")
    assert call["argv"] == ["--debug=true", "--a=1,2", "--b", "--tty=false"]
    assert "--debug=no" in call["prompt"]


@pytest.mark.parametrize(
    ("body", "flags", "code", "cause"),
    [
        ("greet(); sys.exit(42)", [], 42, "exited with code 42"),
        ("os.kill(os.getpid(), 9)", [], 137, "signal 9"),
        ("answer({'output': 5})", [], 1, "not of type 'string'"),
        ("pass", [], 1, "no answer"),
        ("hang()", ["--timeout=500ms"], 124, "timed out"),
        ("greet()", ["--timeout=soon"], 2, "--timeout must be"),
        ("greet()", ["--work-dir=absent"], 2, "absent does not exist"),
        ("greet()", ["--input-file=x"], 2, "not both"),
        ("greet()", ["--output-schema-file=absent.json"], 2, "absent.json cannot be read"),
        ("greet()", ["--output-schema={"], 2, "not valid JSON"),
        ("greet()", ["--tty=perhaps"], 2, "perhaps"),
        ("greet()", ["--env=UNSET"], 2, "UNSET, which is not set"),
    ],
)
def test_a_failure_has_its_exit_code_and_names_its_cause(body, flags, code, cause):
    done = cli("exec", fake(body), "--input=Ada", *flags)

    assert (done.returncode, done.stdout) == (code, "")
    assert cause in done.stderr


def test_a_missing_cli_says_how_to_install_it():
    done = cli("codex", "--input=Ada")

    assert done.returncode == 127
    assert "npm install -g @openai/codex" in done.stderr


def test_a_misspelt_command_gets_a_suggestion():
    done = cli("cladue")

    assert done.returncode == 2
    assert "did you mean 'claude'" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_running(number):
    agent = fake("sleeper(start_new_session=True); hang()")
    with subprocess.Popen([ADK_EXEC, "exec", "--input=x", agent]) as command:
        eventually(lambda: notes("hanging"))
        command.send_signal(number)

    assert command.returncode == (-number if number == signal.SIGKILL else 128 + number)
    eventually(lambda: not survivors())


def test_a_one_shot_command_imports_nothing_heavy():
    python = (sys.executable, "-X", "importtime", "-m", "adk_exec")

    done = cli("exec", "--input=Ada", fake(), program=python)

    assert json.loads(done.stdout) == HELLO
    assert not re.search(r"\| +(google|pydantic|dbos|rich|mcp|acp)\b", done.stderr)


def test_version_and_quickstart():
    assert re.fullmatch(r"adk-exec \d.*\ncommit: \w+.*\nbuilt: \S+\n", cli("version").stdout)
    assert cli("--version").stdout == cli("version").stdout
    assert {"exec", "codex", "claude", "gemini", "opencode"} <= set(
        cli("quickstart").stdout.split()
    )


@pytest.mark.parametrize("backend", ["codex", "claude", "gemini", "opencode"])
@pytest.mark.thorough(backend=["gemini", "opencode"])
def test_a_real_cli_answers_with_no_extra_flags(model, work, backend):
    model.reply({"structured": HELLO})

    done = cli(backend, "--prompt", "Greet them.", "--input", "Ada")

    assert json.loads(done.stdout) == HELLO
    assert done.stdout == (work / "output.json").read_text()
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "words",
    [
        ["codex", "fix the bug"],
        ["codex", "--model=m", "--", "fix the bug"],
        ["--model=m", "codex", "fix the bug"],
        ["fix the bug"],
    ],
)
def test_a_bare_prompt_is_the_task(words):
    fake_codex()

    assert cli(*words).stdout == "Hi\n"
    assert notes("calls")[0]["prompt"] == "fix the bug"


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["fix it", "--prompt=Go"], "given twice: by --prompt,"),
        (["fix it", "--prompt-file=a.json"], "given twice: by --prompt-file"),
        (["fix", "the", "bug"], "put it in quotes"),
        (["Go", "--output-schema=a.json"], "give --output-schema-file a.json"),
        (["Go", "--output-schema=@absent.json"], "give --output-schema-file absent.json"),
        (["Go", "--input-schema=a.json"], "give --input-schema-file a.json"),
        (["Go", "--output-schema-file={}"], "--output-schema takes the text itself"),
        (["--prompt-file=fix the bug"], "--prompt takes the text itself"),
    ],
)
def test_a_likely_slip_is_refused_with_a_hint(work, words, hint):
    (work / "a.json").write_text("{}")

    done = cli("codex", *words)

    assert done.returncode == 2
    assert hint in done.stderr


@pytest.mark.parametrize("flag", ["--prompt", "--input"])
def test_a_file_s_name_as_text_runs_with_a_hint(work, flag):
    fake_codex("""begin(); finish('{"output": "Hi"}')""")
    (work / "a.json").write_text("{}")

    done = cli("codex", flag, "a.json")

    assert done.returncode == 0
    assert f"give {flag}-file a.json" in done.stderr
