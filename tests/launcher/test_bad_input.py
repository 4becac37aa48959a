"""The real command, given files as Windows saves them, and more than its limits allow."""

import json
import subprocess
import sys

import pytest
from support import ADK_EXEC, cli, fake, fake_codex, notes, survivors

from adk_exec.limits import MB

TOO_LARGE, TOO_DEEP = "limit of 64 MB", "limit of 200 levels"
ECHO = "answer({'output': json.dumps(given())})"


def capped(line):
    """Run a shell's line with 1 GB of memory, so that reading without end fails, and soon."""
    cap = "ulimit -v 1048576; " if sys.platform == "linux" else ""
    script = f'{cap}adk() {{ "$0" "$@"; }}; {line}'
    done = subprocess.run(
        ["sh", "-c", script, ADK_EXEC], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr[-2000:]
    assert survivors() == []
    return done


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("adk codex --prompt-file /dev/zero", TOO_LARGE),
        ("adk codex --input-file /dev/zero", TOO_LARGE),
        ("adk codex --input a --input-schema-file /dev/zero", TOO_LARGE),
        ("adk codex --input a --output-schema-file /dev/zero", TOO_LARGE),
        ("adk acp -p a --acp-agent a --acp-registry-file /dev/zero", TOO_LARGE),
        ("adk batch run /dev/zero --out out.jsonl -- codex", TOO_LARGE),
        ("yes | adk codex", TOO_LARGE),
        ("yes | adk codex --input-file -", TOO_LARGE),
        # Within the limit as a file, and six times that as a JSON string.
        (f"head -c {64 * MB} /dev/zero | adk codex --input-file -", TOO_LARGE),
        ("ulimit -f 1024; adk codex -p a --file /dev/zero", "is a device"),
        ("adk codex --input Ada --prompt-file /dev/null", "/dev/null is empty"),
        ("adk codex --prompt-file - <&-", "stdin is closed"),
        ("adk codex --input-file deep.json --input-schema true", TOO_DEEP),
        ("adk codex --input a --output-schema-file deep.json", TOO_DEEP),
        (f"head -c {60 * MB} /dev/zero | tr '\\0' '[' | adk codex --input-schema-file -", TOO_DEEP),
    ],
)
def test_too_much_is_refused_before_anything_starts(line, cause, work):
    fake_codex()
    (work / "deep.json").write_text('{"not":' * 201 + "true" + "}" * 201)
    done = capped(line)
    assert (done.returncode, notes("calls")) == (2, [])
    assert cause in done.stderr


PIECES = "while True: say({'type': 'message', 'role': 'assistant', 'content': 'a' * 2**20})"


@pytest.mark.parametrize(
    ("name", "body", "flags", "cause"),
    [
        ("agent", "open('output.json', 'w').truncate(2**32)", "--input a", TOO_LARGE),
        ("agent", "Path('output.json').write_text('[' * 201 + ']' * 201)", "--input a", TOO_DEEP),
        ("codex", "for _ in range(80): os.write(1, b'a' * 2**20)", "-p a", TOO_LARGE),
        ("gemini", PIECES, "-p a", TOO_LARGE),
        ("gemini", "os.execvp('yes', ['yes'])", "-p a --extra-args=-o=text", TOO_LARGE),
    ],
    ids=["answer", "deep answer", "event line", "endless pieces", "endless plain lines"],
)
def test_an_agent_that_passes_a_limit_is_named(name, body, flags, cause):
    fake(body, name=name)
    done = capped(f"adk {'exec agent' if name == 'agent' else name} {flags}")
    assert (bool(done.returncode), done.stdout) == (True, "")
    assert cause in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(encoding, work):
    schema = {"type": "object", "properties": {"name": {"const": "Zoë"}}, "required": ["name"]}
    texts = {
        "prompt": "Greet the café's guest.\n",
        "input": json.dumps({"name": "Zoë"}, indent=1, ensure_ascii=False),
        "input-schema": json.dumps(schema, indent=1, ensure_ascii=False),
    }
    for name, text in texts.items():
        (work / name).write_text(text, encoding, newline="\r\n")
    done = cli("exec", fake(ECHO), *(f"--{name}-file={name}" for name in texts))
    assert json.loads(json.loads(done.stdout)["output"]) == {"name": "Zoë"}
    assert "\nGreet the café's guest." in notes("calls")[0]["prompt"]


def test_a_legacy_code_page_is_refused_and_not_guessed(work):
    (work / "prompt.txt").write_text("Greet the café's guest.", "cp1252")
    done = cli("exec", fake(), "--input=a", "--prompt-file=prompt.txt")
    assert (done.returncode, notes("calls")) == (2, [])
    assert "prompt.txt is not UTF-8 text" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.thorough
def test_running_out_of_memory_is_named(work):
    (work / "wide.json").write_text("[" + "{}," * 20_000_000 + "{}]")
    done = capped(f"adk exec {fake()} --input-file wide.json --input-schema true")
    assert (bool(done.returncode), done.stdout) == (True, "")
    assert "memory" in done.stderr


def test_an_unexpected_error_is_one_line_unless_debugging():
    program = """
from adk_exec.launcher import main, oneshot
def fail(given): raise OverflowError("too big")
oneshot.take_task = fail
main()
"""
    argv = [sys.executable, "-c", program, "codex", "Go"]
    done = cli(program=argv)
    assert (done.returncode, done.stderr) == (1, "adk-exec: unexpected OverflowError: too big\n")
    assert b"Traceback" in subprocess.run([*argv, "--debug"], capture_output=True).stderr
