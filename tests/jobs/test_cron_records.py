"""What is kept of executions, and what `cron add` refuses. No worker takes part."""

import asyncio
import json
import os

import pytest
from support import fake, fake_codex

from adk_exec import ConfigError, ExecRunner, Invocation
from adk_exec._secrets import Masker
from adk_exec.jobs import cron
from adk_exec.jobs.context import JobContext
from adk_exec.jobs.cron import api, log, transitions, work
from adk_exec.jobs.cron.records import jobs
from adk_exec.jobs.database import database
from adk_exec.jobs.leases import Lease
from adk_exec.launcher import main


@pytest.fixture
def by_hand(monkeypatch):
    """A job whose handlers the test calls: this gives a function that fires its next tick."""
    monkeypatch.setattr(api, "ensure_worker", lambda *_: None)
    cron.add(ExecRunner([fake()]), Invocation(input={"input": "Ada"}), every="1h", name="j")
    lease = Lease(db := database(), 1, is_local=False)
    db.run(lease.acquire)
    context = JobContext(db, lease.id, {db.rows(jobs.select())[0].id: os.environ})

    def fire(executes=True):
        [job] = context.db.rows(jobs.select())
        asyncio.run(work.tick(context, job.id, job.tick_id))
        asyncio.run(work.tick(context, job.id, job.tick_id))  # As after a crash.
        if executes:
            asyncio.run(work.execute(context, job.id, context.db.rows(jobs.select())[0].newest))

    return fire


def test_old_executions_are_pruned(by_hand, monkeypatch):
    monkeypatch.setattr(transitions, "KEPT_EXECUTIONS", 2)
    for _ in range(3):
        by_hand()
    monkeypatch.setattr(transitions, "KEPT_EXECUTIONS", 50)

    assert [(run.number, run.status) for run in cron.executions("j")] == [(3, "ok"), (2, "ok")]


def test_ticks_that_find_no_free_worker_leave_one_execution(by_hand):
    by_hand(executes=False)
    by_hand(executes=False)
    assert cron.status("j").is_pending
    by_hand()

    assert (len(cron.executions("j")), cron.status("j").is_pending) == (1, False)


def test_start_gets_past_what_a_worker_gave_up(by_hand, monkeypatch):
    by_hand(executes=False)
    [job] = database().rows(jobs.select())
    broken = {job.tick_id: "disk full", f"cron/{job.id}/{1:09}": "disk full"}
    monkeypatch.setattr(database(), "broken", lambda: broken)
    cron.start()

    assert [(run.status, run.error) for run in cron.executions("j")] == [("failed", "disk full")]
    assert database().rows(jobs.select())[0].tick_id not in (None, job.tick_id)


def test_a_worker_that_lacks_the_zone_disables_the_job_and_says_why(by_hand):
    elsewhere = jobs.update().values(timing={"schedule": "0 0 * * *", "zone": "Mars/Olympus"})
    database().run(lambda connection: connection.execute(elsewhere))
    by_hand()

    assert cron.status("j").state == "disabled"
    assert "Mars/Olympus" in cron.executions("j")[0].error


@pytest.mark.parametrize("variable", ["HEADLESS_CRON_DIR", "ADK_EXEC_CRON_DIR"])
def test_each_cron_directory_has_its_own_jobs(by_hand, variable):
    os.environ[variable] = "~/other"
    assert cron.list_all() == []
    cron.add(ExecRunner([fake()]), Invocation(input={"input": "Ada"}), every="1d", name="j")
    assert [(job.state, job.timing) for job in cron.stop()] == [("stopped", "every 1d")]

    del os.environ[variable]
    assert [(job.state, job.timing) for job in cron.list_all()] == [("active", "every 1h")]


def test_an_answer_is_kept_whole_and_only_its_log_is_masked(by_hand):
    os.environ["SOME_API_KEY"] = "production"
    fake("answer({'output': 'x' * 300_000 + ' production'})")
    by_hand()

    [run] = cron.executions("j")
    assert json.loads(run.output_json) == {"output": "x" * 300_000 + " production"}
    assert run.log.endswith(' ***"}\n')


def test_a_log_masks_secrets_however_they_are_cut_or_spelt():
    variables = {"MINE": 'pass"word-1', "SOME_API_KEY": "sk-123456789", "PLAIN": "not-a-secret"}
    kept = log.ExecutionLog(Masker([variables["MINE"]], variables))
    out, err = kept.stream(), kept.stream()
    for character in json.dumps(list(variables.values())) + " sk":
        out.write(character)
        err.write("")
        assert "sk-" not in kept.text()
    kept.end_streams()
    kept.line('pass"word-1\0')

    assert kept.text() == '["***", "***", "not-a-secret"] sk\n***\\x00\n'


def test_a_log_keeps_its_end():
    kept = log.ExecutionLog(Masker([], {}))
    kept.stream().write("x" * 3 * log.MOST_CHARACTERS + "end")

    assert len(kept.text()) == log.MOST_CHARACTERS
    assert kept.text().startswith("[the start")
    assert kept.text().endswith("xend")


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("-p x", "one of --every and --schedule"),
        ("-p x --every 1h --schedule x", "one of --every and --schedule"),
        ("-p x --every", "requires an argument"),
        ("-p x --every 1h --name a/b", "name must be"),
        ("-p x --every 1h --env A=secret", "stores no value for A"),
        ("--every 1h --prompt-file none.md", "none.md"),
        ("--every 1h --input {} --input-schema false", "input"),
        *(
            (f"-p x --every 1h {flag}", f"{flag.split()[0]} cannot be used")
            for flag in ("--tmux", "--wait", "--session s", "--resume r", "--run r", "--team w")
        ),
    ],
)
def test_add_refuses(words, problem, capsys):
    fake_codex()
    with pytest.raises(SystemExit, match="2"):
        main(["cron", "add", "codex", *words.split()])

    assert problem in capsys.readouterr().err


def test_sdk_format_shows_a_job_and_its_executions(by_hand, capsys):
    by_hand()
    shown = []
    for words in (["list"], ["view", "j"]):
        with pytest.raises(SystemExit):
            main(["cron", *words, "--sdk-format", "json"])
        shown.append(json.loads(capsys.readouterr().out)["data"])

    [job], [execution] = shown[0]["jobs"], shown[1]["executions"]
    assert job == shown[1]["job"]
    assert (job["id"], job["schedule"]) == ("j", {"kind": "every", "value": "1h"})
    assert (execution["status"], execution["exitCode"]) == ("succeeded", 0)


def test_names(by_hand):
    with pytest.raises(ConfigError, match="already a cron job named j"):
        cron.add(ExecRunner([fake()]), Invocation(input={"input": "Ada"}), every="1h", name="j")
    with pytest.raises(ConfigError, match="unknown cron job 'k'"):
        cron.pause("k")


def test_flags_mix_but_values_and_the_programs_own_stay(by_hand):
    words = ["--every=1d", "exec", "-p", "--name", "--name", "k", "--input", "Ada", "--"]
    with pytest.raises(SystemExit, match="0"):
        main(["cron", "add", *words, fake(), "--every", "--help"])

    job = cron.status("k")
    assert (job.options["prompt"], job.options["cmd"][1:]) == ("--name", ["--every", "--help"])
