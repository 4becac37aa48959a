"""Finding a program, and what it inherits."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import fake, notes

from adk_exec import CrashError, ExecRunner, ProgramNotFoundError

in_both_modes = pytest.mark.parametrize("tty", [False, True], ids=["pipes", "terminal"])


def script(path, text, mode=0o755):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


@pytest.mark.parametrize("program", ["./agent", Path("./agent")], ids=["text", "Path"])
def test_a_relative_program_is_sought_in_the_run_directory_then_in_ours(work, program):
    (work / "run").mkdir()
    runner = ExecRunner([program], run_dir="run")
    with pytest.raises(ProgramNotFoundError, match=f"{work}/run/agent or {work}/agent"):
        runner.run("Go")
    script(work / "agent", "#!/bin/sh\necho ours")
    assert runner.run("Go").final_message == "ours"
    script(work / "run/agent", "#!/bin/sh\necho theirs")
    assert runner.run("Go").final_message == "theirs"


def test_a_bare_name_is_sought_only_on_the_runs_path(work):
    script(work / "agent", "#!/bin/sh\necho found")
    with pytest.raises(ProgramNotFoundError, match="agent: not found on PATH"):
        ExecRunner(["agent"]).run("Go")
    assert ExecRunner(["agent"], env={"PATH": str(work)}).run("Go").final_message == "found"


def test_a_program_in_an_unknown_users_home_is_not_found():
    with pytest.raises(ProgramNotFoundError):
        ExecRunner(["~no-such-user/agent"]).run("Go")


@in_both_modes
@pytest.mark.parametrize(
    ("text", "mode", "advice"),
    [
        ("#!/bin/sh\n", 0o644, "must be executable"),
        ("echo hi\n", 0o755, "start with a #! line"),
        ("#!/bin/sh\r\n", 0o755, "CRLF"),
    ],
)
def test_a_program_that_cannot_be_executed_is_explained(work, text, mode, advice, tty):
    script(work / "agent", text, mode)
    with pytest.raises(ProgramNotFoundError, match=advice):
        ExecRunner(["./agent"], use_tty=tty).run("Go")


def test_an_argument_too_long_for_the_system_is_explained():
    with pytest.raises(CrashError, match="too long"):
        ExecRunner(["echo", "x" * 3_000_000]).run("Go")


@in_both_modes
@pytest.mark.parametrize("arguments", [[], ["a b", "$HOME", "*", "é", "", "--x=1,2"]])
def test_the_command_is_run_exactly_as_given(arguments, tty):
    agent = fake("print('ok')", name="my agent's name")
    ExecRunner([agent], extra_args=arguments, use_tty=tty).run("Go")
    assert notes("calls")[0]["argv"] == arguments


@in_both_modes
def test_the_environment_is_ours_with_the_given_variables(work, tty):
    del os.environ["LANG"]  # Without a locale, Python sets LC_CTYPE for its children.
    expected = os.environ | {"MINE": "1", "PWD": str(work)}
    printed = ExecRunner(["env"], env={"MINE": "1"}, use_tty=tty).run("Go").stdout
    seen = dict(line.split("=", 1) for line in printed.splitlines())
    seen.pop("ADK_EXEC_GUARD", None)
    assert seen == expected


@in_both_modes
@pytest.mark.parametrize("name", ["PIPE", "XFSZ", "HUP", "INT"])
def test_the_agent_inherits_no_ignored_signal(name, tty):
    with pytest.raises(CrashError, match="killed by signal"):
        ExecRunner(["sh", "-c", f"kill -{name} $$"], use_tty=tty).run("Go")


@in_both_modes
def test_the_agent_inherits_only_its_three_streams(tty):
    body = "answer({'output': str([n for n in range(256) if os.path.exists(f'/dev/fd/{n}')])})"
    runner = ExecRunner([fake(body)], input_schema=True, use_tty=tty)
    assert runner.run("1").output == {"output": "[0, 1, 2]"}


@in_both_modes
def test_python_files_in_the_run_directory_are_not_imported(work, tty, monkeypatch):
    (work / "run").mkdir()
    for name in ("psutil", "pexpect", "select"):
        (work / f"run/{name}.py").write_text("open('imported', 'w')")
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    agent = fake("sleeper(start_new_session=True); print('ok')")
    assert ExecRunner([agent], run_dir="run", use_tty=tty).run("Go").final_message == "ok"
    assert not (work / "run/imported").exists()


HOSTS = {
    "closed standard streams": "os.closerange(0, 3)",
    "many open files": """
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 1200), hard))
        files = [os.dup(2) for _ in range(1100)]
    """,
    "blocked signals": "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGTERM])",
    "ignored SIGCHLD": "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
}


@pytest.mark.parametrize("oddity", HOSTS.values(), ids=HOSTS)
def test_an_unusual_host_can_run_an_agent(oddity):
    program = f"""
import asyncio, os, resource, signal
from adk_exec import ExecRunner
async def main():
        {oddity}
        result = await ExecRunner([{fake()!r}], output_schema=True, timeout=30).arun("Ada")
        assert result.output == {{"output": "Hello, Ada!"}}
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
