"""Data on stdin and in other pipes: attached when asked for, and otherwise left where it is."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import ADK_EXEC, cli, eventually, fake, fake_codex, notes

DIFF = '/init\n@@ -1 +1 @@\n-old\n+see @secret.txt, "Zoë"\n'
UNREAD = "--file - attaches it"


def bash(line):
    script = f'adk() {{ "$0" "$@"; }}; {line}'
    done = subprocess.run(
        ["bash", "-c", script, ADK_EXEC], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def attached(call):
    section = call["prompt"].partition("# Attachments\n")[2]
    return [json.loads(line) for line in section.splitlines() if line.startswith('"')]


@pytest.mark.parametrize(
    "line",
    [
        "cat d | adk codex -p Review --file -",
        "cat d | adk codex --input Review --file /dev/stdin",
        "adk codex Review --file - < d",
        "adk codex Review --file <(cat d)",
        "mkfifo p; cat d > p & adk codex Review --file p",
    ],
)
def test_short_text_is_in_the_prompt_as_data(work, line):
    fake_codex("""begin(); finish('{"output": "Hi"}')""")
    (work / "d").write_text(DIFF)

    done = bash(line)

    assert (done.returncode, done.stderr) == (0, "")
    [call] = notes("calls")
    assert attached(call) == [DIFF]
    assert "@" not in call["prompt"]


def test_python_attaches_stdin_too():
    fake_codex()
    program = "import adk_exec; adk_exec.ExecRunner(backend='codex').run('Review', files=['-'])"

    cli(program=(sys.executable, "-c", program), stdin=DIFF)

    assert attached(notes("calls")[0]) == [DIFF]


@pytest.mark.parametrize("data", [b"a" * 100_000, b"\xff\0"], ids=["long", "binary"])
def test_other_data_is_a_file_that_every_attempt_finds_whole(work, data):
    agent = """
        path = Path(next(line for line in prompt.splitlines() if line.endswith("/stdin")))
        note("seen", path.read_bytes().hex())
        path.write_text("spoilt")
    """
    (work / "d").write_bytes(data)

    bash(f"cat d | adk exec {fake(agent)} --tty=false --input a --max-repairs 1 --file -")

    assert notes("seen") == [data.hex()] * 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("true | adk codex Go --file -", "cannot attach stdin: it is empty"),
        ("adk codex Go --file - <&-", "cannot attach stdin: it is closed"),
        ("yes | adk codex Go --file -", "limit of 64 MB"),
        ("echo a | adk codex --file -", "give --prompt or --input"),
        ("echo a | adk codex --prompt-file - --file -", "only once"),
        ("echo a | adk codex Go --file - --tmux", "--file cannot be used with --tmux"),
        ("echo a | adk cron add --every 1h -- codex Go --file -", "save the data to a file"),
        ("adk batch run in.jsonl --out o -- codex --file <(echo a)", "save the data to a file"),
    ],
)
def test_what_cannot_be_attached_is_refused(work, line, cause):
    fake_codex()
    (work / "in.jsonl").write_text('"a"\n')

    done = bash(line)

    assert (done.returncode, notes("calls")) == (2, [])
    assert cause in done.stderr


def started(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([ADK_EXEC, *arguments], text=True, **pipes)


def test_the_timeout_ends_the_wait_for_a_writer():
    with started("codex", "Go", "--file=-", "--timeout=200ms") as command:
        assert command.wait() == 124
        assert "waiting for the end of stdin" in command.stderr.read()


def test_a_signal_ends_the_wait_for_a_writer(work):
    os.mkfifo("pipe")
    with started("codex", "Go", "--file=pipe") as command, (work / "pipe").open("w"):
        command.send_signal(signal.SIGTERM)
        assert command.wait() == 128 + signal.SIGTERM


@pytest.mark.parametrize("form", ["cat d | {}", "{} < d"])
def test_a_loop_keeps_its_lines_and_is_warned_of_them(work, form):
    fake_codex()
    (work / "d").write_text("one\ntwo\n")

    done = bash(form.format("while read -r line; do adk codex $line; done"))

    assert [call["prompt"] for call in notes("calls")] == ["one", "two"]
    assert done.stderr.count(UNREAD) == 1


@pytest.mark.parametrize("data", ["late", ""])
def test_a_slow_writer_is_not_waited_for_but_is_noticed(data):
    fake_codex("while not Path(NOTES, 'go').exists(): time.sleep(0.02)\nbegin(); finish()")
    with started("codex", "Go") as command:
        eventually(lambda: notes("calls"))
        print(data, end="", file=command.stdin, flush=True)
        (Path.home() / "go").touch()

        assert command.wait() == 0
        assert (UNREAD in command.stderr.read()) == bool(data)


@pytest.mark.parametrize("line", ["adk codex Go", "true | adk codex Go", "adk codex Go <&-"])
def test_no_data_means_no_warning(line):
    fake_codex()

    done = bash(line)

    assert (done.stdout, done.stderr) == ("Hi\n", "")


def test_a_printed_command_leaves_stdin_unread():
    done = bash("echo kept | { adk codex Go --file - --print-command >/dev/null; cat; }")

    assert done.stdout == "kept\n"
    assert "lacks stdin" in done.stderr


@pytest.mark.parametrize("backend", ["claude", "gemini", "codex", "opencode", "pi"])
@pytest.mark.thorough(backend=["gemini", "codex", "opencode", "pi"])
def test_a_real_cli_gets_the_text_and_expands_none_of_it(model, work, backend):
    (work / "secret.txt").write_text("swordfish")
    model.reply({"text": "Fine"})

    done = cli(backend, "Review this", "--file", "-", stdin="/init\n+added @secret.txt now\n")

    assert done.stdout == "Fine\n"
    assert "+added" in (sent := json.dumps(model.requests))
    assert "swordfish" not in sent
