"""Commands and fake agents in real containers."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest
from container_support import (
    codex,
    containers,
    engine,
    homes,
    image,
    log_in,
    needs_podman,
    podman,
    script,
)
from support import ADK_EXEC, cli, eventually, git

from adk_exec import (
    ConfigError,
    CrashError,
    ExecRunner,
    Invocation,
    ProgramNotFoundError,
    RunTimeoutError,
)
from adk_exec.events import Text
from adk_exec.places.container import DEFAULT_IMAGE

__all__ = ["engine", "image"]
pytestmark = [needs_podman, pytest.mark.usefixtures("engine")]

HANG = "trap '' TERM; touch hanging; sleep 120"


def shell(body, **options):
    return ExecRunner(["sh", "-c", body], docker=True, **options)


def test_a_command_is_repaired_in_the_same_home_and_directory(work):
    folder = work / 'a b,c:"d"'
    folder.mkdir()
    body = """
        if [ -e ~/tried ]; then echo "{\\"output\\": $(cat input.json)}" | tr -d '\\n' >seen
            echo '{"output": "ok"}' >"$ADK_EXEC_OUTPUT"; pwd >where
        else touch ~/tried; echo nonsense >"$ADK_EXEC_OUTPUT"; fi
    """

    result = shell(body, run_dir=folder, max_repairs=1).run(Invocation(input={"input": "Ada"}))

    assert (result.output, len(result.attempts)) == ({"output": "ok"}, 2)
    assert (folder / "where").read_text().strip() == str(folder)
    assert "Ada" in (folder / "seen").read_text()
    assert (folder / "where").stat().st_uid == os.getuid()
    assert homes() == []


def test_variables_arrive_whole_and_do_not_steer_the_client():
    os.environ["PRIVATE"] = "ours"
    given = {"LINES_2": "a\nb 'c'", "CONTAINERS_CONF": "/nowhere", "DOCKER_HOST": "x y"}
    body = 'printf "%s|" "$(cat)" "$LINES_2" "$CONTAINERS_CONF" "$DOCKER_HOST" "$PRIVATE"'

    result = shell(body, docker_env=given).run("Go \x10\x11 on")

    assert result.final_message == "Go \x10\x11 on|a\nb 'c'|/nowhere|x y||"


def test_a_failure_keeps_the_home_without_the_login_and_says_where(caplog):
    log_in()
    with pytest.raises(CrashError, match="exited with code 125"):
        ExecRunner(**codex("cp ~/.codex/auth.json seen; touch ~/notes; exit 125")).run("Go")

    [home] = homes()
    assert f"kept at {home}" in caplog.text
    assert "first" in Path("seen").read_text()
    assert (home / "notes").exists()
    assert not (home / ".codex/auth.json").exists()
    assert home.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"backend": "pi"}, ProgramNotFoundError, "image .* has no pi"),
        ({"backend": "codex"}, ProgramNotFoundError, "image lacks it: .*codex"),
        ({"cmd": ["true"], "docker_args": ["--nope"]}, CrashError, "in a container: .*--nope"),
        ({"cmd": ["true"], "docker_image": "mine"}, ConfigError, "docker build --image mine"),
    ],
)
def test_what_cannot_start_names_its_cause(options, error, words):
    with pytest.raises(error, match=words):
        ExecRunner(docker=True, **options).run("Go")


def test_nothing_is_mounted_from_the_temporary_directory(work):
    """An engine in a virtual machine, such as Colima, may see only the home directory."""
    attached = Path(os.environ["TMPDIR"], "notes.txt")
    attached.write_text("heron")
    options = codex("""cat /proc/self/mountinfo >mounts; finish '{\\"output\\": \\"Hi\\"}'""")

    ExecRunner(**options, files=[attached]).run(Invocation(input={"input": "Go"}))

    points = {Path(line.split()[4]) for line in Path("mounts").read_text().splitlines()}
    ours = {point for point in points if point.is_relative_to(work.parent)} - {work}
    assert ours
    assert all(point.is_relative_to(Path.home() / ".adk-exec") for point in ours)


def test_a_timeout_leaves_no_container():
    with pytest.raises(RunTimeoutError):
        shell(HANG, timeout=4).run("Go")

    assert Path("hanging").exists()
    assert containers() == []


def test_events_come_as_they_happen_and_a_cancelled_agent_may_tidy_up():
    body = """
        trap 'touch tidied; exit' TERM
        say '{"type":"item.completed","item":{"id":"m","type":"agent_message","text":"Hi"}}'
        sleep 120 & wait
    """

    async def leave_at_first_text():
        events = ExecRunner(**codex(body), need_events=True).stream("Go")
        async for event in events:
            if isinstance(event, Text):
                await events.aclose()

    asyncio.run(leave_at_first_text())

    assert Path("tidied").exists()
    assert containers() == []


def test_the_callers_sigkill_leaves_no_container():
    command = [ADK_EXEC, "exec", "--docker", "--input", "x", "--", "sh", "-c", HANG]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as caller:
        eventually(Path("hanging").exists)
        assert len(containers()) == 1
        caller.kill()

    assert eventually(lambda: containers() == [], seconds=20)


def test_a_cli_that_needs_a_file_for_stdout_gets_one():
    body = '[ -f /proc/$$/fd/1 ] && finish "$(head -c 500000 /dev/zero | tr "\\0" x)"'

    assert ExecRunner(**codex(body), need_events=True).run("Go").final_message == "x" * 500_000


def test_capacity_billing_and_fallback_each_get_only_their_own_credentials():
    log_in()
    os.environ.update(OPENAI_API_KEY="paid", GEMINI_API_KEY="gem")
    look = 'echo "$CODEX_API_KEY,$OPENAI_API_KEY,$GEMINI_API_KEY,$(ls ~/.codex/auth.json)" >>seen'
    options = codex(f"""
        {look}
        [ -e ~/full ] || {{ touch ~/full; fail "Selected model is at capacity. Please try a different model."; }}
        fail "You've hit your usage limit"
    """)  # noqa: E501
    records = [
        {"type": "init", "session_id": "s"},
        {"type": "message", "role": "assistant", "content": "Hi"},
        {"type": "result", "status": "success"},
    ]
    script("gemini", "\n".join([look, *(f"echo '{json.dumps(r)}'" for r in records)]))

    result = ExecRunner(**options, fallback=["gemini"], capacity_delays=[0]).run("Go")

    assert [a.reason for a in result.attempts] == ["start", "capacity", "billing", "fallback"]
    seen = [line.split(",") for line in Path("seen").read_text().splitlines()]
    assert [(*keys, bool(login)) for *keys, login in seen] == [
        ("", "", "", True),
        ("", "", "", True),
        ("paid", "paid", "", True),
        ("", "", "gem", False),
    ]


def test_a_session_keeps_its_home_and_a_refreshed_login_until_it_is_removed(caplog):
    login = log_in()
    body = """
        case "$*" in *resume*) finish "$(grep -o second ~/.codex/auth.json)"; exit;; esac
        sed -i s/first/second/ ~/.codex/auth.json; finish new
    """
    runner = ExecRunner(**codex(body), session="hunt")

    assert [runner.run("Go").final_message, runner.run("More").final_message] == ["new", "second"]
    assert "first" in login.read_text()
    assert f"changed its copy of {login}" in caplog.text
    with pytest.raises(ConfigError, match="made in a container"):
        ExecRunner(backend="codex", session="hunt").run("Here")

    home = Path(json.loads(cli("sessions", "list", "--json").stdout)[0]["home"])
    assert home.is_dir()
    assert cli("sessions", "rm", "hunt").returncode == 0
    assert not home.exists()


def test_git_can_read_a_worktree_but_not_redirect_it(work):
    git("init", "-q")
    git("commit", "-qm", "Start", "--allow-empty")
    body = 'cp "$(cut -d" " -f2 .git)/HEAD" head; (echo x >.git) || echo refused'

    result = shell(body, worktree=True).run("Go")

    assert (result.final_message, list(result.changes.files)) == ("refused", ["head"])


def test_a_workspace_is_set_up_and_checked_in_the_container():
    git("init", "-q")
    options = {"workspace": "fix", "workspace_setup": "sh -c 'readlink /bin/sh >>shell'"}

    shell("cp shell first; echo Done", **options).run("Go")
    result = shell("echo Done", verify="cmp shell first", **options).run("Go")

    assert result.changes.files == ("first",)
    assert result.changes.diff.count("busybox") == 1


def test_the_printed_command_runs():
    log_in()
    options = codex('finish "$(grep -o first ~/.codex/auth.json) $WORD"')
    os.environ["WORD"] = "hush"
    path = f"PATH={options['docker_env']['PATH']}"
    flags = ["--docker", "--docker-env", path, "--docker-env", "WORD", "--print-command"]

    printed = cli("codex", *flags, "--prompt", "Go").stdout

    assert "hush" not in printed
    assert homes() == []
    assert "first hush" in subprocess.check_output(["sh", "-c", printed], text=True)


def test_doctor_and_build():
    Path("Mine").write_text(f"FROM {DEFAULT_IMAGE}\nENV MARK=built\n")
    before = cli("docker", "doctor", "--image", "localhost/built")

    built = cli("docker", "build", "--image", "localhost/built", "--file", "Mine")

    assert (before.returncode, built.returncode) == (1, 0), built.stderr
    assert "adk-exec docker build" in before.stdout
    after = json.loads(cli("docker", "doctor", "--image", "localhost/built", "--json").stdout)
    assert after["problem"] is None
    assert "MARK=built" in podman("image", "inspect", "localhost/built")


def test_a_check_runs_in_a_container_that_has_no_login_and_sees_no_other_file():
    log_in()
    (Path.home() / "private.txt").touch()
    script("check", f"ls ~/.codex {Path.home()}/private.txt && exit 9; readlink /bin/sh; ls done")
    agent = codex("if [ -e ~/tried ]; then touch done; fi; touch ~/tried; finish Hi")

    result = ExecRunner(**agent, verify="bin/check", protect="bin").run("Go")

    assert [attempt.reason for attempt in result.attempts] == ["start", "fix"]
    assert "busybox" in result.checks[0].output
    assert result.checks[0].output.count("No such file") == 2
    assert homes() == []


def test_a_check_that_the_image_lacks_is_refused_before_the_agent_runs():
    with pytest.raises(ConfigError, match="git was not found in the image"):
        shell("touch ran", verify="git status").run("Go")
    assert not Path("ran").exists()


def test_the_deadline_ends_a_checks_container():
    with pytest.raises(RunTimeoutError, match="the check `sleep 120` timed out"):
        shell("echo Hi", verify="sleep 120", timeout=8).run("Go")
