"""Small real programs that stand in for agents, and ways to watch processes."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

ADK_EXEC = str(Path(sys.executable).with_name("adk-exec"))
REAL_CLIS = ["codex", "claude", "gemini", "opencode", "pi"]

# These two take seconds to start. The unmarked tests still run both, cold and warm.
thorough_on_slow_clis = pytest.mark.thorough(release=["gemini", "opencode"])

# Every fake agent starts with this. Its notes go to HOME, which each test has to itself.
PRELUDE = """
import json, os, signal, subprocess, sys, time
from pathlib import Path

def note(kind, value):
    with open(Path(NOTES, kind + ".jsonl"), "a") as notes:
        notes.write(json.dumps(value) + "\\n")

def given():
    return json.loads(Path(os.environ["ADK_EXEC_INPUT"]).read_bytes())

def answer(value):
    Path(os.environ["ADK_EXEC_OUTPUT"]).write_text(json.dumps(value))

def greet():
    answer({"output": f"Hello, {given()['input']}!"})

def say(*records):
    for record in records:
        print(json.dumps(record), flush=True)

def sleeper(**popen_options):
    note("pids", subprocess.Popen(["sleep", "120"], **popen_options).pid)

def hang():
    note("hanging", os.getpid())
    time.sleep(120)

if READS and "app-server" in sys.argv:  # Or a pool would wait for it to speak that protocol.
    sys.exit(2)
note("pids", os.getpid())
prompt = sys.stdin.buffer.read().decode(errors="surrogateescape") if READS else ""
note("calls", {"argv": sys.argv[1:], "prompt": prompt, "cwd": os.getcwd(), "env": dict(os.environ)})
"""


def fake(body="greet()", name="fake-agent", reads=True):
    """Put a program on PATH that runs `body` after PRELUDE, and return its path."""
    home = Path(os.environ["HOME"])
    path = home / "bin" / name
    if not path.parent.exists():
        path.parent.mkdir()
        os.environ["PATH"] = f"{path.parent}{os.pathsep}{os.environ['PATH']}"
    head = f"#!{os.path.realpath(sys.executable)} -IS\nNOTES, READS = {str(home)!r}, {reads}"
    path.write_text(f"{head}{PRELUDE}{textwrap.dedent(body)}\n")
    path.chmod(0o755)
    return str(path)


def notes(kind):
    """What the fakes have noted: "calls", "pids", "hanging", or a kind of the test's own."""
    path = Path(os.environ["HOME"], f"{kind}.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def put(path, content):
    """Write text to a file, or merge keys into a JSON one."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        content = json.dumps((json.loads(path.read_text()) if path.exists() else {}) | content)
    path.write_text(content)
    return path


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors():
    """The command lines of the processes, other than this one, that have this test's HOME."""
    return [
        process.info["cmdline"]
        for process in psutil.process_iter(["environ", "cmdline"])
        if (process.info["environ"] or {}).get("HOME") == os.environ["HOME"]
        and process.pid != os.getpid()
    ]


def eventually(condition, seconds=60):
    """Wait for a true value, and return it."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "the condition never came true"
        time.sleep(0.02)
    return value


def cli(*arguments, stdin="", program=(ADK_EXEC,)):
    """Run the command to its end. Whatever happens, a user must see no traceback."""
    done = subprocess.run(
        [*program, *map(str, arguments)], input=stdin, capture_output=True, text=True
    )
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    assert "could not read a record" not in done.stderr, done.stderr
    return done


def git(*arguments, stdin=None):
    """What git prints. It has an identity for this command alone, so the product finds none."""
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.check_output(command, input=stdin, text=True)


# A fake codex that answers `reply` in a thread of its own, or in the one that it is to resume.
CODEX_TURN = """
import uuid
thread = sys.argv[sys.argv.index("resume") + 1] if "resume" in sys.argv else str(uuid.uuid4())

def begin():
    say({"type": "thread.started", "thread_id": thread})

def tool(command="ls"):
    item = {"id": str(uuid.uuid4()), "type": "command_execution", "command": command}
    say({"type": "item.completed", "item": item | {"aggregated_output": "a.txt"}})

def finish(reply="Hi"):
    with open(f"{NOTES}/turns-{thread}", "a") as turns:  # codex counts from the thread's start.
        turns.write(".")
        n = turns.tell()
    usage = {"input_tokens": 1000 * n, "cached_input_tokens": 400 * n, "output_tokens": 100 * n}
    say({"type": "item.completed", "item": {"id": "m", "type": "agent_message", "text": reply}})
    say({"type": "turn.completed", "usage": usage})

def fail(message):
    say({"type": "turn.failed", "error": {"message": message}})
    sys.exit(1)
"""


def fake_codex(body="begin(); finish()"):
    return fake(CODEX_TURN + textwrap.dedent(body), name="codex")


def flag_value(argv, flag):
    return argv[argv.index(flag) + 1] if flag in argv else None


def fake_gemini():
    turn = """
        say({"type": "init", "session_id": "s"})
        say({"type": "message", "role": "assistant", "content": "Hi"})
        say({"type": "result", "status": "success"})
    """
    return fake(turn, name="gemini")
