"""The runs of batches, cron jobs and teams are in the history, under their job's name."""

import json
import os

from support import fake, fake_codex

from adk_exec import ExecRunner, history
from adk_exec.jobs import batches, cron, teams
from adk_exec.settings import home


def asked(run_id):
    origin = (run := history.find_run(run_id)).origin
    return origin.via, origin.job, origin.item, run.status


def test_a_batch_s_items_and_a_cron_job_s_executions_name_their_records(work):
    runner = ExecRunner([fake("sys.exit(3) if given()['input'] == 'bad' else greet()")])
    inputs = [{"input": "Ada"}, {"input": "bad"}]

    items = list(batches.run(runner, inputs, name="greetings", out="out.jsonl").items())
    fake_codex()
    cron.add(ExecRunner(backend="codex"), "Look", every="1h", name="nightly")
    execution = cron.run("nightly")
    cron.remove("nightly")

    assert [asked(item.run_id) for item in items] == [
        ("batch", "greetings", "0", "ok"),
        ("batch", "greetings", "1", "failed"),
    ]
    lines = (work / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["run_id"] for line in lines] == [item.run_id for item in items]
    assert asked(execution.run_id) == ("cron", "nightly", "1", "ok")


def test_a_team_s_names_are_not_taken_for_secrets():
    fake_codex()

    teams.start(ExecRunner(backend="codex"), "Be the reviewer", run="upgrades", node="reviewer")

    [run] = history.list_runs(job="upgrades")
    assert (run.origin.item, run.task) == ("reviewer", "Be the reviewer")


def test_a_node_s_log_is_the_record_of_its_latest_turn():
    fake_codex()
    (folder := home() / "teams/r").mkdir(parents=True)
    (folder / "solo.log").write_text(released := '{"type": "message", "from": null}\n')

    teams.start(ExecRunner(backend="codex"), "First", run="r", node="solo")
    teams.message("r", "solo", "Second")

    second, first = history.list_runs(job="r")
    assert [(run.task, run.origin.item) for run in (first, second)] == [
        ("First", "solo"),
        ("Second", "solo"),
    ]
    assert teams.view("r").nodes["solo"].log.samefile(second.path)
    assert (folder / "solo.log.old").read_text() == released

    os.environ["ADK_EXEC_HISTORY"] = "off"
    teams.start(ExecRunner(backend="codex"), "Third", run="r", node="solo")

    assert "log:" not in teams.render(teams.view("r"))
