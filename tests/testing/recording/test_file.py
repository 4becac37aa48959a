"""The file is fit to commit, and is read however it was saved."""

import os
import socket
from pathlib import Path

import pytest
from support import fake_codex

from adk_exec import ExecRunner
from adk_exec.events import Text, ToolCall, ToolResult
from adk_exec.testing import FakeBackend, Recording, RecordingError

SAMPLE = Path(__file__).parents[2] / "stored/2/recording.json"
SECRET = 'made-up "key" 123'


def test_paths_are_those_of_the_new_machine(both, file, work):
    fake_codex("""
        begin()
        Path("where").write_text(Path("where").read_text() + f" {Path.home()}/x {os.getcwd()}2")
        tool(f"cat {os.getcwd()}/where")
        finish(prompt)
    """)

    def program():
        Path("where").write_text(str(Path.cwd()))
        return ExecRunner(backend="codex").run(f"Read {Path.cwd()}/where.").final_message

    _, replayed = both(program)

    assert replayed == f"Read {Path.cwd()}/where."
    assert Path("where").read_text().startswith(f"{Path.cwd()} {Path.home()}/x ")
    assert "pytest-of" not in file.read_text() and f"{work}/" not in file.read_text()


def test_names_are_replaced_but_a_word_in_an_answer_is_not(file, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "laptop-7")
    os.environ["USER"] = "max"
    script = [ToolCall("1", "ls", {}), ToolResult("1", "-rw- max max"), "max(a, b) on laptop-7"]
    with FakeBackend(*script), Recording(file, record=True):
        ExecRunner(backend="fake").run("Use max")
    monkeypatch.setattr(socket, "gethostname", lambda: "ci-1")
    os.environ["USER"] = "ada"
    events = []

    with FakeBackend("unused"), Recording(file):
        result = ExecRunner(backend="fake").run("Use max", on_event=events.append)

    assert result.final_message == "max(a, b) on ci-1"
    assert [e.output for e in events if isinstance(e, ToolResult)] == ["-rw- ada ada"]


def test_secrets_are_masked_everywhere(file, move):
    def leak(turn):
        Path(".env").write_text(f"A={SECRET}\nB=inherited-value\n")
        return {"key": SECRET}

    def program(secret):
        runner = ExecRunner(backend="codex", env={"A": secret}, output_schema=dict)
        return runner.run(f"Use {secret}").output

    os.environ["OTHER_TOKEN"] = "inherited-value"
    script = [Text(SECRET[:9]), Text(SECRET[9:]), ToolCall("1", "sh", {SECRET: SECRET}), leak]
    with FakeBackend(*script, name="codex"), Recording(file, record=True):
        assert program(SECRET) == {"key": SECRET}
    move()

    with Recording(file):
        assert program("another-key") == {"key": "***"}  # Its quotes were escaped.
    assert Path(".env").read_text() == "A=another-key\nB=***\n"
    assert not any(part in file.read_text() for part in ("made-up", " 123", "inherited"))


def test_a_secret_that_holds_another_is_masked_whole(file):
    servers = {"docs": {"command": "true", "env": {"KEY": "production-hidden"}}}
    with FakeBackend("production-hidden"), Recording(file, record=True):
        ExecRunner(backend="fake", env={"MODE": "production"}, mcp_servers=servers).run("Go")

    assert "hidden" not in file.read_text()


@pytest.mark.parametrize(
    "script",
    [
        [lambda turn: Path("db").write_bytes(b"\0" + SECRET.encode())],
        [lambda turn: Path("db").write_text(SECRET, "utf-16")],
        [Text(SECRET[:9]), ToolCall("1", "ls", {}), Text(SECRET[9:]), "Done"],
    ],
)
def test_a_secret_that_cannot_be_masked_is_refused(file, script):
    with (
        pytest.raises(RecordingError, match="a secret"),
        FakeBackend(*script),
        Recording(file, record=True),
    ):
        ExecRunner(backend="fake", env={"A": SECRET}).run("Go")

    assert not file.exists()


@pytest.mark.parametrize(
    "saved", [bytes, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")]
)
def test_the_stored_sample_replays(work, tmp_path, saved):
    (copy := tmp_path / "copy.json").write_bytes(saved(SAMPLE.read_bytes()))

    with Recording(copy):
        result = ExecRunner(backend="claude", output_schema=int).run("Write a note")

    assert (result.output, result.usage.tokens.total) == (2, 240)
    assert (work / "note.txt").read_bytes() == b"One\nTwo\n"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"runs": [', '"runs": ', "is not valid JSON"),
        ('"format": 1', '"format": 2', "has the format 2"),
        ('"session_id"', '"session"', "is damaged at runs.0.attempts.0.steps.0"),
        ('"message"', '"massage"', "is damaged at runs.0.attempts.0.ending"),
        ('"becomes": "file"', '"becomes": "absent"', "is damaged"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, old, new, cause):
    (copy := tmp_path / "copy.json").write_text(SAMPLE.read_text().replace(old, new))

    with pytest.raises(RecordingError, match=f"copy.json {cause}"), Recording(copy):
        pass
