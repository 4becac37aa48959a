"""Named sessions. tests/backends resumes them on the real CLIs."""

import json
import stat
import subprocess
from pathlib import Path

import pytest
from support import ADK_EXEC, cli, eventually, fake_codex, fake_gemini, flag_value, notes

from adk_exec import ConfigError, ContextLimitError, CrashError, ExecRunner
from adk_exec.runner import list_sessions
from adk_exec.testing import FakeBackend


def run(name, **options):
    return ExecRunner(backend="codex", session=name, **options).run("Go")


def test_each_name_resumes_its_own_session_with_its_settings():
    fake_codex()
    first = run("a", model="m1", allow="read-only")
    other = run("b")

    assert run("a").session_id == first.session_id != other.session_id
    run("a", model="m2")

    restated, changed = (call["argv"] for call in notes("calls")[2:])
    assert (flag_value(restated, "--model"), flag_value(restated, "--sandbox")) == (
        "m1",
        "read-only",
    )
    assert (flag_value(changed, "--model"), flag_value(changed, "--sandbox")) == ("m2", "read-only")


def test_a_failed_run_is_remembered_only_if_it_did_something():
    fake_codex("begin(); fail('broken')")
    with pytest.raises(CrashError):
        run("a")
    assert list_sessions() == []

    fake_codex("begin(); tool(); fail('broken')")
    with pytest.raises(CrashError) as caught:
        run("a")
    assert [session.id for session in list_sessions()] == [caught.value.session_id]


def test_commands_on_one_name_take_turns():
    fake_codex(
        "note('steps', 'in'); begin(); time.sleep(0.3); finish(thread); note('steps', 'out')"
    )
    command = [ADK_EXEC, "codex", "-p", "Go", "--session", "a"]

    started = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]

    assert len({process.communicate()[0] for process in started}) == 1
    assert notes("steps") == ["in", "out"] * 3


def test_another_directory_is_refused_where_the_cli_cannot_move(work):
    fake_gemini()
    (work / "other").mkdir()
    runner = ExecRunner(backend="gemini", session="a")
    runner.run("Go")

    with pytest.raises(ConfigError, match=f"belongs to {work}"):
        runner.run("Go", run_dir="other")
    assert len(notes("calls")) == 1


def test_list_and_rm():
    fake_codex()
    first = run("a")

    assert first.session_id in cli("sessions", "list").stdout
    assert "did you mean" in cli("sessions", "rm", "aa").stderr
    assert cli("sessions", "rm", "a").returncode == 0
    assert json.loads(cli("sessions", "list", "--json").stdout) == []
    assert run("a").session_id != first.session_id


def test_a_session_in_use_is_not_removed():
    fake_codex("begin(); tool(); hang()")
    with subprocess.Popen([ADK_EXEC, "codex", "-p", "Go", "--session", "a"]) as running:
        eventually(list_sessions)
        refused = cli("sessions", "rm", "a")
        running.terminate()

    assert "is in use" in refused.stderr


@pytest.mark.parametrize("name", ["../x", "a b", "", ".hidden"])
def test_a_name_cannot_be_a_path(name):
    with pytest.raises(ConfigError, match="session must be"):
        run(name)


@pytest.mark.parametrize(("content", "cause"), [("{", "damaged"), ('{"format": 2}', "newer")])
def test_the_record_is_private_and_an_unreadable_one_is_kept(content, cause):
    fake_codex()
    run("a")
    path = Path.home() / ".adk-exec/sessions/codex/a.json"
    assert [stat.S_IMODE(p.stat().st_mode) for p in (path, path.parents[2])] == [0o600, 0o700]
    path.write_text(content)

    with pytest.raises(ConfigError, match=cause):
        run("a")
    assert path.read_text() == content


def too_long():
    error = ContextLimitError("prompt is too long")
    error.session_lost = True
    return error


def test_a_name_outlives_a_lost_conversation_and_keeps_its_permissions():
    with FakeBackend("One", too_long(), "Three") as backend:
        runner = ExecRunner(backend="fake", session="talk")
        runner.run("Go", allow="read-only")
        with pytest.raises(ContextLimitError, match="must start a new one"):
            runner.run("Go on")
        runner.run("Again")

    assert [bool(turn.session_id) for turn in backend.turns] == [False, True, False]
    assert backend.turns[2].allow == "read-only"


def test_a_session_starts_anew_after_losing_the_conversation_that_it_resumed():
    with (
        FakeBackend(too_long(), "Two") as backend,
        ExecRunner(backend="fake", resume="old").session() as session,
    ):
        with pytest.raises(ContextLimitError):
            session.run("Go")
        session.run("Again")

    assert [turn.session_id for turn in backend.turns] == ["old", None]
