"""The life of a kept process. tests/backends/real runs every behaviour warm on the real CLIs."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest
from adk_support import Chat
from google.adk.sessions import InMemorySessionService
from support import eventually, fake, fake_codex, is_alive, notes, survivors

from adk_exec import ConfigError, ExecAgent, ExecRunner, RunTimeoutError

# Speaks pi's RPC mode, and answers with its own pid.
RPC = """
import uuid
flags = dict(zip(sys.argv, sys.argv[1:]))
session = flags.get("--session") or str(uuid.uuid4())
for line in sys.stdin:
    asked = json.loads(line)
    if os.path.exists("die"):
        os.remove("die")
        sys.exit(1)
    say({"id": asked["id"], "type": "response", "success": True, "data": {"sessionId": session}})
    if asked.get("message") == "hang":
        sleeper(); hang()
    if asked["type"] == "prompt":
        said = {"role": "assistant", "content": str(os.getpid())}
        say({"type": "agent_start"}, {"type": "message_end", "message": said})
        say({"type": "agent_end"})
"""


@pytest.fixture(autouse=True)
def pi():
    fake(RPC, name="pi", reads=False)


def turn(session, text="Go", **options):
    result = session.run(text, **options)
    return int(result.final_message), result.session_id


def session():
    return ExecRunner(backend="pi", allow="yolo").session()


def test_one_process_serves_the_turns_and_ends_with_the_block():
    with session() as talk:
        first = turn(talk)
        assert turn(talk, timeout=60, prompt="Be brief.") == first == (first[0], talk.session_id)

    assert not survivors()
    with pytest.raises(ConfigError, match="needs `with runner"):
        talk.run("Go")


def test_async_turns_queue_up():
    async def talk():
        async with session() as both:
            return await asyncio.gather(both.arun("One"), both.arun("Two"))

    assert len({result.final_message for result in asyncio.run(talk())}) == 1
    assert not survivors()


@pytest.mark.parametrize("mishap", ["killed", "dies at the prompt", "timeout", "other options"])
def test_a_process_that_cannot_go_on_is_replaced_by_a_resume(work, mishap):
    with session() as talk:
        pid, thread = turn(talk)
        if mishap == "killed":
            os.kill(pid, signal.SIGKILL)
        elif mishap == "dies at the prompt":
            (work / "die").touch()
        elif mishap == "timeout":
            with pytest.raises(RunTimeoutError):
                talk.run("hang", timeout=0.5)
            assert not survivors()

        later_pid, later_thread = turn(talk, model="m" if mishap == "other options" else None)

        assert (later_pid != pid, later_thread, is_alive(pid)) == (True, thread, False)


def test_a_turn_that_another_process_took_is_not_missed():
    runner = ExecRunner(backend="pi", allow="yolo", session="shared")
    with runner.session() as one, runner.session() as other:
        first = turn(one)
        assert turn(one) == first
        assert turn(other)[1] == first[1]
        assert turn(one)[0] != first[0]


def test_a_backend_with_no_warm_mode_resumes_cold():
    fake_codex("begin(); finish(thread)")
    with ExecRunner(backend="codex", extra_args=["--ephemeral"]).session() as talk:
        assert talk.run("One").final_message == talk.run("Two").final_message


def test_none_outlives_a_killed_owner():
    program = (
        "import time, adk_exec\n"
        "with adk_exec.ExecRunner(backend='pi', allow='yolo').session() as s:\n"
        "    print(s.run('Go').final_message, flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as owner:
        assert is_alive(int(owner.stdout.readline()))
        owner.kill()

    eventually(lambda: not survivors())


def warm_agent(**options):
    return ExecAgent("A", "Chats", backend="pi", allow="yolo", **{"keep_warm": 60} | options)


def test_each_adk_session_has_its_own_process_up_to_a_cap():
    async def talk():
        agent = warm_agent(max_warm=2)
        chats = [Chat(agent, session=name) for name in "abc"]
        pids = [int(await chat.asay("Hi")) for chat in chats]
        assert [is_alive(pid) for pid in pids] == [False, True, True]
        assert int(await chats[2].asay("Again")) == pids[2]
        await chats[0].asay("Again")

    asyncio.run(talk())

    assert "--session" in notes("calls")[-1]["argv"]
    assert not survivors()


def test_an_idle_process_is_ended():
    async def talk():
        pid = int(await Chat(warm_agent(keep_warm=0.2)).asay("Hi"))
        async with asyncio.timeout(30):
            while is_alive(pid):
                await asyncio.sleep(0.05)

    asyncio.run(talk())
    assert not survivors()


def test_a_turn_that_another_server_took_is_not_missed():
    async def talk():
        shared, agent = InMemorySessionService(), warm_agent()
        here, there = Chat(agent, sessions=shared), Chat(warm_agent(), sessions=shared)
        first = await here.asay("Hi")
        await there.asay("Hi")
        later = await here.asay("Hi")
        await agent.aclose()
        return first != later, is_alive(int(first)), is_alive(int(later))

    assert asyncio.run(talk()) == (True, False, False)
