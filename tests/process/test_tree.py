"""However a run ends, nothing that it started is left."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest
from support import eventually, fake, is_alive, notes, survivors

from adk_exec import CrashError, ExecRunner, Invocation, RunTimeoutError

ADA = Invocation(input={"input": "Ada"})

# A child in the agent's group, one in a session of its own, and a daemon that has no parent.
# All of them hold the agent's stdout and stderr. Without a subreaper, the guard knows a session
# only by seeing it, so there the agent lets it look before any parent goes.
FAMILY = """
sleeper()
sleeper(start_new_session=True)
shell = ["sh", "-c", "sleep 120 & cat"]
with subprocess.Popen(shell, stdin=-1, start_new_session=True, env={"HOME": NOTES}):
    if looks := os.environ.get("GUARD_LOOKS"):
        before = os.path.getsize(looks)
        while os.path.getsize(looks) < before + 2:
            time.sleep(0.02)
"""
STUBBORN = "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"  # Its children inherit this.

in_both_modes = pytest.mark.parametrize("tty", [False, True], ids=["pipes", "terminal"])


async def hanging(runner):
    task = asyncio.create_task(runner.arun(ADA))
    await asyncio.to_thread(eventually, lambda: notes("hanging") or task.done())
    return task


def caller(agent, before=""):
    program = f"from adk_exec import ExecRunner\n{before}\nExecRunner([{agent!r}]).run('Go')"
    return subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL)


@in_both_modes
@pytest.mark.parametrize("temper", ["", STUBBORN], ids=["meek", "stubborn"])
def test_children_that_hold_the_pipes_end_with_the_agent(temper, tty):
    result = ExecRunner([fake(f"{temper}{FAMILY}greet()")], use_tty=tty).run(ADA)
    assert result.output == {"output": "Hello, Ada!"}
    assert survivors() == []


@pytest.mark.parametrize("system", ["linux", "macos"], indirect=True)
@pytest.mark.parametrize("start", ["", "set -m;", "trap '' TERM;"])
def test_an_orphan_with_another_environment_ends_with_the_agent(start, system):
    script = f'{start} env -i HOME="$HOME" sleep 120 & echo $!'

    orphan = ExecRunner(["bash", "-c", script]).run("Go").final_message

    assert not is_alive(int(orphan))


@pytest.mark.parametrize("system", ["without ctypes"], indirect=True)
def test_without_a_subreaper_a_daemon_is_known_by_its_environment(system):
    daemon = 'subprocess.run(["sh", "-c", "sleep 120 &"], start_new_session=True); greet()'

    ExecRunner([fake(daemon)]).run(ADA)

    assert survivors() == []


@pytest.mark.parametrize("system", ["macos"], indirect=True)
def test_without_a_subreaper_a_stranger_is_spared(system):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        ExecRunner([fake(f"{FAMILY}greet()")]).run(ADA)

        assert stranger.poll() is None
    assert survivors() == []


@in_both_modes
@pytest.mark.parametrize("temper", ["", STUBBORN], ids=["meek", "stubborn"])
def test_cancelling_ends_the_tree(temper, tty):
    async def main():
        task = await hanging(ExecRunner([fake(f"{temper}{FAMILY}hang()")], use_tty=tty))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert survivors() == []

    asyncio.run(main())


def test_cancelling_again_and_again_still_ends_the_tree():
    async def main():
        task = await hanging(ExecRunner([fake(f"{STUBBORN}{FAMILY}hang()")]))
        while task.cancel():
            await asyncio.sleep(0)
        assert survivors() == []

    asyncio.run(main())


def test_a_timeout_ends_the_tree_and_spares_our_own_children():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={}) as bystander:
        with pytest.raises(RunTimeoutError, match=r"timed out after 0\.5 s") as caught:
            ExecRunner(["sh", "-c", "sleep 120 & wait"], timeout=0.5).run(ADA)
        assert bystander.poll() is None
    assert caught.value.exit_code is None
    assert survivors() == []


@pytest.mark.parametrize("variables", [0, 10], ids=["small", "larger than a socket's buffer"])
def test_a_timeout_during_the_launch(variables):
    env = {f"BIG_{number}": "x" * 80_000 for number in range(variables)}
    with pytest.raises(RunTimeoutError):
        ExecRunner(["sleep", "120"], env=env, timeout="1ns").run("Go")
    assert survivors() == []


@in_both_modes
def test_an_agent_may_tidy_up_before_it_is_killed(tty):
    body = """
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(note("tidied", True)))
        hang()
    """

    async def main():
        task = await hanging(ExecRunner([fake(body)], use_tty=tty))
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert notes("tidied") == [True]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_the_tree_dies_with_the_caller(number):
    interruptible = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with caller(fake(f"{FAMILY}hang()"), interruptible) as host:
        eventually(lambda: notes("hanging"))
        host.send_signal(number)
    assert host.returncode == -number
    eventually(lambda: not survivors())


def test_the_tree_dies_with_a_caller_whose_fork_lives_on():
    fork_on_request = """
import os, signal, time
def fork(*_):
    if (pid := os.fork()) == 0:
        time.sleep(120)
    os.symlink(str(pid), "fork")
signal.signal(signal.SIGUSR1, fork)
"""
    with caller(fake("hang()"), fork_on_request) as host:
        [agent] = eventually(lambda: notes("hanging"))
        host.send_signal(signal.SIGUSR1)
        eventually(lambda: os.path.lexists("fork"))
        host.kill()
    try:
        eventually(lambda: not is_alive(agent))
    finally:
        os.kill(int(os.readlink("fork")), signal.SIGKILL)  # noqa: PTH115
    assert host.returncode == -signal.SIGKILL


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_losing_the_guard_fails_the_run_and_ends_the_agent(name):
    body = (
        f"sleeper(); sleeper(start_new_session=True); os.kill(os.getppid(), signal.{name}); hang()"
    )
    with pytest.raises(CrashError):
        ExecRunner([fake(body)]).run(ADA)
    eventually(lambda: not survivors())


def test_an_agent_that_signals_its_own_group_does_not_reach_us():
    with pytest.raises(CrashError, match="killed by signal 9") as caught:
        ExecRunner(["sh", "-c", "kill -9 0"]).run(ADA)
    assert caught.value.exit_code == 137
