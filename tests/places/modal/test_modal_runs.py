"""Runs in a sandbox: what they are given, and how they end."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from adk_support import Chat
from support import ADK_EXEC, cli, eventually, fake, fake_codex

from adk_exec import (
    ConfigError,
    CrashError,
    ExecAgent,
    ExecRunner,
    ProgramNotFoundError,
    RunTimeoutError,
)


@pytest.fixture
def install(service, shared):
    """Moves a program from this machine into the image."""
    service.path = f"{shared}:{os.environ['PATH']}"
    return lambda program: shutil.move(program, shared)


def hanging(shared):
    return ["sh", "-c", f"echo half > work.txt; touch {shared}/hanging; sleep 120"]


def supervisor_of(pid):
    (supervisor,) = (
        p for p in psutil.Process(pid).children() if "supervisor" in " ".join(p.cmdline())
    )
    return supervisor


def test_the_command_line_passes_every_flag(service):
    service.secrets["team"] = {"SHARED": "from-secret"}
    os.environ.update(BY_NAME="by-name", UNRELATED="stays-here")
    script = 'echo "{\\"output\\": \\"$SHARED $BY_NAME $GIVEN $UNRELATED$MODAL_TOKEN_ID\\"}"'
    flags = "--modal --modal-image mine:1 --modal-cpu 1.5 --modal-memory 512 --modal-secret team"
    flags += " --modal-env BY_NAME --modal-env GIVEN=given --timeout 100 --input Ada"

    done = cli("exec", *flags.split(), "--", "sh", "-c", f"{script} > output.json")

    assert "from-secret by-name given " in done.stdout, done.stderr
    assert json.loads(Path("output.json").read_text()) == {"output": "from-secret by-name given "}
    made = service.sandboxes[0].definition
    assert (made.resources.milli_cpu, made.resources.memory_mb) == (1500, 512)
    assert (made.timeout_secs, service.images[0]) == (400, "FROM mine:1")


def test_print_command_starts_nothing_and_shows_no_secret(service):
    os.environ["GEMINI_API_KEY"] = "made-up-key"

    done = cli("gemini", "--modal", "--modal-env", "A=hidden", "-p", "Go", "--print-command")

    assert "relay_main.py" in done.stdout and "-- gemini " in done.stdout
    assert "made-up-key" not in done.stdout and "hidden" not in done.stdout
    assert not service.creating.is_set()


def test_each_agent_of_a_run_gets_only_what_is_its_own(service, install):
    home = Path.home()
    service.secrets["keys"] = {"CODEX_API_KEY": "paid"}
    os.environ.update(OPENAI_API_KEY="for-codex", GEMINI_API_KEY="for-gemini")
    os.environ["CODEX_HOME"] = str(home / ".moved")
    for name in (".moved/auth.json", ".gemini/oauth_creds.json", ".ssh/id"):
        (home / name).parent.mkdir()
        (home / name).write_text(json.dumps({"tokens": {"access_token": "made-up"}}))
    Path("../long.txt").write_text("x" * 20_000)
    look = """
import stat
files = [str(p.relative_to(Path.home())) for p in Path.home().glob(".*/*")]
keys = sorted({value for name, value in os.environ.items() if name.endswith("_KEY")})
with open("seen", "a") as seen:
    print(*files, *keys, "CODEX_HOME" in os.environ, stat.S_ISREG(os.fstat(1).st_mode), file=seen)
"""
    codex = """
begin()
fail("status 401 Unauthorized" if "CODEX_API_KEY" in os.environ else "You've hit your usage limit")
"""
    gemini = """
folded = Path(next(word for word in reversed(prompt.split()) if "long" in word)).read_text()
say({"type": "init", "session_id": "s"})
say({"type": "message", "role": "assistant", "content": "x" * 25 * folded.count("x")})
say({"type": "result", "status": "success"})
"""
    install(fake_codex(look + codex))
    install(fake(look + gemini, name="gemini"))
    options = {"fallback": ["gemini"], "modal_secrets": ["keys"], "files": ["../long.txt"]}

    result = ExecRunner(backend="codex", modal=True, **options).run("Go")

    assert (result.final_message, len(service.sandboxes)) == ("x" * 500_000, 1)
    assert Path("seen").read_text().splitlines() == [
        ".moved/auth.json True True",  # The subscription unsets even the key from the secret.
        ".moved/auth.json for-codex True True",
        ".gemini/oauth_creds.json for-gemini paid False True",
    ]
    assert "for-codex" not in str(service.commands)
    assert sum("npm install -g" in command for command in service.images) == 5


def test_a_repair_meets_neither_the_old_answer_nor_old_processes(service):
    script = """
        wc -c > /dev/null
        if [ -e /proc/$(cat ~/pid || echo none) ] || [ -e "$ADK_EXEC_OUTPUT" ]; then exit 9; fi
        if [ -e ~/pid ]; then echo 7 > "$ADK_EXEC_OUTPUT"; exit; fi
        setsid sleep 120 & echo $! > ~/pid; echo '"seven"' > "$ADK_EXEC_OUTPUT"
    """
    runner = ExecRunner(["sh", "-c", script], modal=True, output_schema=int, max_repairs=1)

    result = runner.run("x" * 200_000, private_io=True)

    assert (result.output, len(result.attempts), result.changes) == (7, 2, None)


def test_a_timeout_ends_the_sandbox_and_keeps_the_work(service, shared):
    async def outlast():
        runner = ExecRunner(hanging(shared), modal=True, timeout=100)
        run = asyncio.create_task(runner.arun("Go " * 100_000))
        await asyncio.to_thread(eventually, (shared / "hanging").exists)
        loop = asyncio.get_running_loop()
        clock = loop.time
        loop.time = lambda: clock() + 100
        await run

    with pytest.raises(RunTimeoutError) as caught:
        asyncio.run(outlast())

    assert caught.value.result.changes.files == ("work.txt",)
    assert service.sandboxes[0].is_terminated


@pytest.mark.parametrize("moment", ["creating", "running"])
def test_a_cancellation_ends_the_sandbox(service, shared, moment):
    has_come = (shared / "hanging").exists
    if moment == "creating":
        service.may_create.clear()
        has_come = service.creating.is_set

    async def cancel():
        run = asyncio.create_task(ExecRunner(hanging(shared), modal=True).arun("Go"))
        await asyncio.to_thread(eventually, has_come)
        run.cancel()
        asyncio.get_running_loop().call_later(0.3, service.may_create.set)
        with pytest.raises(asyncio.CancelledError):
            await run

    asyncio.run(cancel())

    assert service.sandboxes[0].is_terminated
    assert Path("work.txt").exists() == (moment == "running")


@pytest.mark.parametrize("moment", ["running", "between attempts"])
def test_the_callers_sigkill_ends_the_sandbox(service, shared, install, moment):
    command, sign = [ADK_EXEC, "exec", "--modal", "--input", "Ada", "--"], shared / "hanging"
    command += hanging(shared)
    if moment == "between attempts":
        install(fake_codex("open('x', 'w'); begin(); fail('Selected model is at capacity.')"))
        run = "ExecRunner(backend='codex', modal=True, capacity_delays=[100]).run('Go')"
        command, sign = [sys.executable, "-c", f"from adk_exec import ExecRunner; {run}"], Path("x")

    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as caller:
        try:
            eventually(sign.exists)
            assert not service.sandboxes[0].is_terminated
        finally:
            os.killpg(caller.pid, signal.SIGKILL)

    eventually(lambda: service.sandboxes[0].is_terminated, 15)


@pytest.mark.parametrize("victim", ["sandbox", "supervisor"])
def test_losing_the_sandbox_or_its_supervisor_is_named(service, shared, victim):
    async def lose():
        run = asyncio.create_task(ExecRunner(hanging(shared), modal=True).arun("Go"))
        await asyncio.to_thread(eventually, (shared / "hanging").exists)
        if victim == "supervisor":
            supervisor_of(os.getpid()).kill()
        else:
            service.do(service.sandboxes[0].end())
        await run

    with pytest.raises(CrashError, match="lost its Modal sandbox"):
        asyncio.run(lose())

    assert service.sandboxes[0].is_terminated


def test_what_is_missing_is_named(service, shared, monkeypatch):
    runner = ExecRunner(["no-such-agent"], modal=True)
    with pytest.raises(ProgramNotFoundError, match=r"sandbox: no-such-agent.*modal_image"):
        runner.run("Go")
    with pytest.raises(ConfigError, match="Secret 'typo' not found"):
        runner.run("Go", modal_secrets=["typo"])
    service.path = str(shared)
    with pytest.raises(ConfigError, match="the image needs python3"):
        runner.run("Go")
    del os.environ["MODAL_TOKEN_ID"], os.environ["MODAL_TOKEN_SECRET"]
    with pytest.raises(ConfigError, match="modal token new"):
        runner.run("Go")
    monkeypatch.setitem(sys.modules, "modal", None)
    with pytest.raises(ConfigError, match=r"pip install 'adk-exec\[modal\]'"):
        runner.run("Go")


def test_the_app_the_image_s_secret_and_the_time_limit_reach_modal(service):
    service.secrets["login"] = {"REGISTRY_USERNAME": "me", "REGISTRY_PASSWORD": "made-up"}
    own = {"modal_app": "mine", "modal_image": "private/agents", "modal_image_secret": "login"}
    runner = ExecRunner(["sh", "-c", 'echo 7 > "$ADK_EXEC_OUTPUT"'], modal=True, **own)

    result = runner.run("Go", output_schema=int, timeout=0.001, modal_timeout=600)

    assert (result.output, service.apps) == (7, ["mine"])
    assert "st-login" in service.registry_logins
    assert service.sandboxes[0].definition.timeout_secs == 900


def pointed_at_the_model():
    return {name: value for name, value in os.environ.items() if not name.startswith("MODAL_")}


@pytest.mark.parametrize("backend", ["codex", "claude"])
def test_a_real_cli_with_a_repair(model, service, backend):
    wrong = [{"text": "Not JSON"}] * (2 if backend == "claude" else 1)
    model.reply({"write": "b.txt", "content": "b"}, *wrong, {"structured": {"value": 7}})
    options = {"modal": True, "modal_env": pointed_at_the_model(), "allow": "yolo"}
    chat = Chat(ExecAgent("A", "Works", backend=backend, output_schema=int, **options))

    assert json.loads(chat.say("Go")) == 7

    assert chat.events[-1].custom_metadata["adk_exec"]["attempts"] == 2
    assert Path("b.txt").read_text().strip() == "b"
    assert "Not JSON" in model.requests[-1]["raw"]  # The session was resumed.
    assert len(service.sandboxes) == 1
    # Its transcript was never on this machine, and the one such file is the run's record.
    assert [path.parts[-3] for path in Path.home().rglob("*.jsonl")] == ["history"]


def test_a_real_gemini_loses_none_of_a_long_answer(model, service):
    answer = " ".join(map(str, range(60_000)))  # It takes repeated words for a loop.
    model.reply({"text": answer})

    result = ExecRunner(backend="gemini", modal=True, modal_env=pointed_at_the_model()).run("Go")

    assert result.final_message == answer


def test_a_real_codex_counts_each_attempt_once(model, service):
    model.reply({"text": "Not JSON"}, {"structured": {"value": 7}})
    options = {"modal": True, "modal_env": pointed_at_the_model(), "output_schema": int}

    first, repair = ExecRunner(backend="codex", **options).run("Go").attempts

    assert first.usage.tokens.total == repair.usage.tokens.total > 0
