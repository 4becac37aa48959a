"""Cron on SQLite, with real workers."""

import asyncio
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import cli, eventually, fake, fake_codex, is_alive, notes

from adk_exec import ExecRunner, Invocation
from adk_exec.jobs import batches, cron, workers
from adk_exec.jobs.cron.records import jobs
from adk_exec.jobs.database import database

ADA = Invocation(input={"input": "Ada"})
GREETING = {"output": "Hello, Ada!"}

# It notes the earlier copies of itself that still live, and waits while there is a file "hold".
HELD = """
def lives(pid):
    try: os.kill(pid, 0)
    except ProcessLookupError: return False
    return True
def linger(*_):
    time.sleep(1)
    sys.exit(1)
signal.signal(signal.SIGTERM, linger)
others = {int(line) for line in Path(NOTES, "pids.jsonl").read_text().split()} - {os.getpid()}
note("began", {"pid": os.getpid(), "beside": [pid for pid in others if lives(pid)]})
print("waiting", flush=True)
while os.path.exists("hold"): time.sleep(0.05)
greet()
"""


def change_job(**values):
    database().run(lambda connection: connection.execute(jobs.update().values(values)))


def end_ticks():
    """Let one more tick come, after which the next is an hour away."""
    change_job(timing={"every": 3600})
    eventually(lambda: cron.status("j").next_run.timestamp() > time.time() + 600)


def ended(name, condition=lambda run: True):
    def find():
        time.sleep(0.1)
        return next((run for run in cron.executions(name) if run.ended and condition(run)), None)

    return eventually(find)


def test_a_text_job_reads_its_prompt_file_each_time_and_stores_no_secret(work):
    fake_codex("""
        begin()
        if "fail" in prompt: fail("no luck with " + os.environ["MINE"])
        tool(os.environ["MINE"])
        finish(prompt.strip())
    """)
    os.environ["MINE"] = "a-made-up-value"
    (work / "task.md").write_text("first")
    line = "codex --name inbox --every 1s --prompt-file task.md --env MINE --json --usage"

    assert "inbox is active" in cli("cron", "add", *line.split()).stdout

    good = ended("inbox")
    assert (good.exit_code, good.final_message) == (0, "first")
    assert '"***"' in good.log
    trace = [json.loads(line) for line in good.log.splitlines()]
    assert (trace[0]["type"], trace[-1]) == ("thread.started", {"usage": good.usage})

    (work / "task.md").write_text("fail")
    bad = ended("inbox", lambda run: run.error_kind == "crash")
    assert (bad.exit_code, "no luck with ***" in bad.error) == (1, True)

    (work / "task.md").unlink()
    assert ended("inbox", lambda run: "prompt-file" in (run.error or "")).exit_code == 2
    cron.pause("inbox")
    shown = cli("cron", "view", "inbox", "--last", 50)
    assert "message: first" in shown.stdout
    assert "failed, exit code 1" in shown.stdout
    assert "task.md is missing" in shown.stderr
    assert cli("cron", "view", "inbox", "--log", good.number).stdout == good.log
    for path in Path.home().glob(".adk-exec/jobs/jobs.sqlite*"):
        # By another process, as closing the file here would drop SQLite's locks on it.
        assert subprocess.run(["grep", "-q", "a-made-up-value", path]).returncode == 1


def test_ticks_during_a_run_leave_one_pending(work):
    (work / "hold").touch()
    cron.add(ExecRunner([fake(HELD)]), ADA, every="1s", name="j", log_debug=True)
    due = eventually(lambda: (job := cron.status("j")).is_running and job.next_run)
    eventually(lambda: (cron.status("j").next_run - due).total_seconds() > 2.5)

    assert cron.status("j").is_pending
    assert eventually(lambda: cron.executions("j")[0].log).strip() == "waiting"
    refused = cli("cron", "rm", "j")
    assert (refused.returncode, "--force" in refused.stderr) == (2, True)
    assert cron.status("j").next_run

    end_ticks()
    (work / "hold").unlink()
    assert json.loads(ended("j", lambda run: run.number == 2).output_json) == GREETING
    job = cron.status("j")
    assert (job.is_running, job.is_pending, len(notes("began"))) == (False, False, 2)


@pytest.mark.thorough
def test_two_workers_never_overlap_even_right_after_kill(work, either_database, spawn):
    (work / "hold").touch()
    runner = ExecRunner([fake(HELD)], private_io=True)  # Or the files' lock would hide an overlap.
    cron.add(runner, ADA, every="1s", name="j")
    for _ in range(2 - len(workers.list_all())):  # With SQLite, one has started on demand.
        spawn("worker")
    eventually(lambda: notes("began") and len(workers.list_all()) == 2)

    async def kill_and_resume_at_once():
        killing = asyncio.create_task(cron.akill("j"))
        while (await cron.astatus("j")).state != "disabled":
            await asyncio.sleep(0.01)
        await cron.aresume("j")
        await killing

    asyncio.run(kill_and_resume_at_once())
    assert not is_alive(notes("began")[0]["pid"])
    eventually(lambda: len(notes("began")) == 2)
    assert notes("began")[1]["beside"] == []
    assert (ended("j").status, ended("j").exit_code) == ("killed", 143)

    assert cli("cron", "rm", "j", "--force").returncode == 0
    assert (is_alive(notes("began")[1]["pid"]), cron.list_all()) == (False, [])


@pytest.mark.thorough
def test_a_job_survives_its_worker_and_start_hands_over_this_shell(work):
    (work / "hold").touch()
    os.environ["WHO"] = "before"
    cron.add(ExecRunner([fake(HELD)]), ADA, every="1s", name="j")
    [first] = eventually(lambda: notes("began"))
    end_ticks()

    os.kill(workers.list_all()[0].pid, signal.SIGKILL)
    eventually(lambda: not is_alive(first["pid"]))
    (work / "hold").unlink()
    os.environ["WHO"] = "after"
    assert cli("cron", "start").returncode == 0

    again = ended("j", lambda run: run.number == 1)
    assert (again.status, "started again" in again.log) == ("ok", True)
    assert [call["env"]["WHO"] for call in notes("calls")[:2]] == ["before", "after"]


@pytest.mark.thorough
def test_stop_lets_the_worker_leave_and_downtime_leaves_one_run(work):
    os.environ["ADK_EXEC_IDLE_SECONDS"] = "2"
    agent = fake()
    line = ["exec", "--name", "j", "--every", "1d", "--input", "Ada", agent]
    assert cli("cron", "add", *line).returncode == 0
    assert cli("cron", "stop").stdout == "cron is stopped\n"
    assert batches.run(ExecRunner([agent]), [ADA.input], name="b").ok == 1
    eventually(lambda: not workers.list_all())
    [listed] = json.loads(cli("cron", "list", "--json").stdout)
    assert (listed["state"], listed["next_run"], listed["last_run"]) == ("stopped", None, None)

    change_job(due=time.time() - 30.5 * 86400)
    cron.start()

    assert json.loads(ended("j").output_json) == GREETING
    job = cron.status("j")
    assert (job.is_pending, job.is_running, len(cron.executions("j"))) == (False, False, 1)
    assert 0.4 < (job.next_run.timestamp() - time.time()) / 86400 < 0.5
