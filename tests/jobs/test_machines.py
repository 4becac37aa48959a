"""Jobs on hosts that share only the database."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
from support import cli, eventually, git

from adk_exec import ConfigError, ExecRunner
from adk_exec.changes import list_changes
from adk_exec.jobs import batches, cron, teams, workers
from adk_exec.jobs.database import database
from adk_exec.jobs.transfer import storage

# It adds a file that is named by its row, and answers with what it found.
AGENT = """#!/bin/sh
row=$(tr -dc 0-9 < "$ADK_EXEC_INPUT")
attached=$(cat $(grep '/notes.md$') /dev/null)
touch "$HOME/began"
while [ -e "$HOME/hold" ]; do sleep 0.05; done
seen=$(echo $(cat a.txt new.txt ignored.env 2>/dev/null) $(ls row*) $attached)
echo "$row" > "row$row"
echo "\\"$seen\\"" > "$ADK_EXEC_OUTPUT"
"""
TASK = {"output_schema": {}, "use_tty": False}


@pytest.fixture(autouse=True)
def agent(repository):
    Path("agent.sh").write_text(AGENT)
    Path("agent.sh").chmod(0o755)


def start_workers(hosts, **options):
    started = [host.start_worker(**options) for host in hosts]
    eventually(lambda: {host.name for host in hosts} <= {w.host for w in workers.list_all()})
    return started


def stop(worker):
    worker.terminate()
    worker.wait()


def stored_objects():
    return {id for (id,) in database().rows(sa.select(storage.objects.c.id))}


def mirrored_objects(host):
    [mirror] = (host.home / ".adk-exec/jobs/mirrors").iterdir()
    return {path: path.stat().st_ino for path in mirror.glob(".git/objects/??/*")}


def test_items_start_from_the_submitter_s_files_and_come_back_through_a_cut_link(cluster, spawn):
    git("clone", "-q", ".", cluster[0].work)
    Path("a.txt").write_text("two\n")
    git("commit", "-qam", "The clone lacks this")
    Path("new.txt").write_text("untracked\n")
    Path("ignored.env").write_text("secret\n")
    (notes := Path.home() / "notes.md").write_text("attached\n")
    (rows := Path.home() / "rows.jsonl").write_text("".join(f"{n}\n" for n in range(6)))
    for host in cluster:
        (host.home / "hold").touch()
    start_workers(cluster[:1], ADK_EXEC_LEASE_SECONDS="6")
    start_workers(cluster[1:])
    before = git("status", "--porcelain")

    task = ["exec", "--tty=false", "--output-schema={}", "--worktree", "--file", notes]
    task += ["--verify", "test ! -e row5", "./agent.sh"]
    out = Path.home() / "out.jsonl"
    client = spawn("batch", "run", rows, "--out", out, "--name", "b", "--", *task)
    eventually(lambda: all((host.home / "began").exists() for host in cluster))
    Path("a.txt").write_text("edited meanwhile\n")
    cluster[0].set_link("down")
    eventually(lambda: "lease lost" in cluster[0].log.read_text())
    (cluster[0].home / "began").unlink()
    cluster[0].set_link("up")
    eventually((cluster[0].home / "began").exists)
    for host in cluster:
        (host.home / "hold").unlink()

    assert client.wait() == 1
    *good, bad = results = [json.loads(line) for line in out.read_text().splitlines()]
    assert {row["output"] for row in good} == {"two untracked attached"}
    assert {row["host"] for row in results} == {host.name for host in cluster}
    assert (bad["error_kind"], bad["error"][-10:]) == ("verification", f"(on {bad['host']})")
    verdicts = {summary.branch: summary.checks for summary in list_changes(".")}
    assert verdicts == {row["branch"]: "failed" if row is bad else "passed" for row in results}
    Path("a.txt").write_text("two\n")
    assert git("status", "--porcelain") == before
    assert cli("changes", "apply", good[3]["branch"]).returncode == 0
    assert [path.name for path in Path().glob("row*")] == ["row3"]
    assert git("-C", cluster[0].work, "branch", "--list", "adk-exec/*") == ""
    assert not list((cluster[1].home / ".adk-exec/worktrees").glob("exec-*"))
    git("fsck", "--strict")

    assert cli("batch", "rm", "b").returncode == 0
    assert (stored_objects(), git("for-each-ref", "refs/adk-exec/jobs")) == (set(), "")
    assert cli("changes", "apply", good[0]["branch"]).returncode == 0


@pytest.mark.thorough
def test_only_what_is_missing_travels_and_ignored_files_never_do(cluster):
    Path("ignored.env").write_text("the submitter's\n")
    (cluster[0].work / "ignored.env").write_text("host1s\n")
    runner = ExecRunner(["./agent.sh"], worktree=True, workspace_copy=["ignored.env"], **TASK)
    start_workers(cluster[:2])
    first = batches.run(runner, [1, 2], name="first")
    stored, mirrored = stored_objects(), mirrored_objects(cluster[0])
    Path("a.txt").write_text("two\n")

    second = batches.run(runner, [3], name="second")

    outputs = [(item.host, item.output) for item in (*first.items(), *second.items())]
    assert outputs == [("host1", "one host1s")] * 2 + [("host1", "two host1s")]
    assert len(stored_objects() - stored) == 6  # A file, a tree and a commit, each way.
    assert mirrored.items() <= mirrored_objects(cluster[0]).items()
    assert git("hash-object", "ignored.env").strip() not in stored_objects()


@pytest.mark.thorough
def test_a_workspace_goes_on_from_host_to_host_and_ends_in_the_submitter_s(cluster, spawn):
    runner = ExecRunner(["./agent.sh"], workspace="fix", **TASK)
    folder = Path(runner.run("0").changes.worktree)
    (folder / "ignored.txt").write_text("mine")
    cron.add(runner, "1", every="1h", name="j")
    [worker] = start_workers(cluster[:1])
    cron.run("j")
    stop(worker)

    elsewhere = start_workers(cluster[1:])
    seen = [set(item.output.split()) for item in batches.run(runner, [2, 3, 4], name="b").items()]
    for worker in elsewhere:
        stop(worker)
    spawn("worker")
    [last] = batches.run(runner, [5], name="here").items()

    assert sorted(map(len, seen)) == [3, 4, 5]
    assert last.output == "one row0 row1 row2 row3 row4"
    assert (folder / "ignored.txt").read_text() == "mine"
    assert [summary.branch for summary in list_changes(".")] == [last.branch]
    assert cli("changes", "apply", "fix").returncode == 0
    assert len(list(Path().glob("row*"))) == 6


@pytest.mark.thorough
def test_work_in_a_workspace_that_has_changed_here_too_gets_its_own_branch(cluster, spawn):
    runner = ExecRunner(["./agent.sh"], workspace="fix", **TASK)
    (rows := Path.home() / "rows.jsonl").write_text("1\n")
    task = ["exec", "--tty=false", "--output-schema={}", "--workspace", "fix", "./agent.sh"]
    batch = ["batch", "run", rows, "--out", Path.home() / "out", "--name", "b"]
    client = spawn(*batch, "--", *task, stderr=subprocess.PIPE, text=True)
    eventually(batches.list_all)
    runner.run("2")

    start_workers(cluster[:1])

    said = client.communicate()[1]
    branch = json.loads((Path.home() / "out").read_text())["branch"]
    assert f"as it has changed meanwhile; that is on the branch {branch}" in said
    assert git("show", f"{branch}:row1") == "1\n"
    for summary in list_changes("."):
        assert cli("changes", "apply", summary.id).returncode == 0
    assert sorted(path.name for path in Path().glob("row*")) == ["row1", "row2"]


@pytest.mark.thorough
def test_a_job_waits_for_a_worker_that_has_what_it_needs(cluster, spawn, work):
    def install(host):
        (host.home / "bin/tool").write_text('#!/bin/sh\necho "\\"$TARGET\\"" > $ADK_EXEC_OUTPUT')
        (host.home / "bin/tool").chmod(0o755)

    for folder in (work, cluster[0].work, cluster[2].work):
        (folder / "sub").mkdir()
    install(cluster[1])
    install(cluster[2])
    start_workers(cluster[:2], TARGET="staging")
    start_workers(cluster[2:], TARGET="production")
    os.environ["TARGET"] = "staging"
    Path("rows.jsonl").write_text("1\n" * 20)
    task = ["exec", "--tty=false", "--output-schema={}", "--work-dir=sub", "--env=TARGET", "tool"]

    batch = ["batch", "run", "rows.jsonl", "--out", "out", "--name", "b", "--concurrency", 20]
    client = spawn(*batch, "--", *task, stderr=subprocess.PIPE, text=True)

    causes = [
        "host1 lacks the program tool",
        f"host2 lacks the directory {work}/sub",
        "host3 lacks the variable TARGET with the value that the job was given",
    ]
    assert "; ".join(causes) in client.stderr.readline()
    assert "; ".join(causes) in cli("batch", "status", "b").stdout
    other = batches.run(ExecRunner(["./agent.sh"], worktree=True, **TASK), [1], name="other")
    assert other.ok == 1
    install(cluster[0])
    assert client.wait() == 0
    assert {(i.host, i.output) for i in batches.status("b").items()} == {("host1", "staging")}


# A worker, with a scripted model on its own host's loopback.
WITH_MODEL = """
import os, signal, subprocess, sys
from adk_exec.testing import ScriptedModel

def script(request):
    if "Write the note" in request["user_text"] and not request["tool_results"]:
        return {"write": "note.txt", "content": "Hi"}
    return {"text": f"I remember {request['user_text'].count('Count this')}"}

with ScriptedModel() as model:
    model.script = script
    env = os.environ | model.environment(os.environ["HOME"], os.environ["PATH"])
    worker = subprocess.Popen([sys.executable, "-m", "adk_exec", *sys.argv[1:]], env=env)
    signal.signal(signal.SIGTERM, lambda *_: worker.terminate())
    worker.wait()
"""


def start_with_claude(hosts):
    return start_workers(hosts, program=[sys.executable, "-c", WITH_MODEL])


@pytest.mark.thorough
def test_the_real_claude_runs_under_cron_on_the_host_that_has_it(cluster, model):
    (prompt := Path.home() / "task.md").write_text("Write the note.")
    start_workers(cluster[:1], PATH="/usr/bin:/bin")
    runner = ExecRunner(backend="claude", worktree=True, verify="test -e note.txt")
    cron.add(runner, prompt_file=prompt, every="1s", name="j")
    eventually(lambda: "host1 lacks the CLI claude" in (cron.status("j").obstacle or ""))
    assert "host1 lacks the CLI claude" in cli("cron", "list").stderr

    start_with_claude(cluster[1:2])

    done = eventually(lambda: [one for one in cron.executions("j") if one.ended])[-1]
    cron.kill("j")
    assert (done.status, done.host, done.final_message) == ("ok", "host2", "I remember 0")
    assert "the job's files are as they were on" in done.log
    assert cli("changes", "apply", done.branch).returncode == 0
    assert Path("note.txt").read_text().strip() == "Hi"


@pytest.mark.thorough
def test_a_teammate_stays_with_its_conversation_and_a_worktree_node_travels(cluster, model):
    model.script = lambda request: {"text": "Ready"}
    teams.start(ExecRunner(backend="claude"), "Lead", run="r", team=["worker"])
    teams.start(ExecRunner(backend="claude", worktree=True), "Wait", run="r", node="solo")
    for _ in range(4):
        teams.message("r", "worker", "Count this", wait=False)
    started = start_with_claude(cluster)

    teams.wait("r")
    reply = teams.message("r", "solo", "Write the note.")

    sent = teams.messages("r", "worker")
    assert [message.reply for message in sent] == [f"I remember {n}" for n in (1, 2, 3, 4)]
    [host] = {message.host for message in sent}
    assert reply.host.startswith("host")
    assert cli("changes", "apply").returncode == 0
    assert Path("note.txt").exists()
    stop(started[int(host[-1]) - 1])
    teams.message("r", "worker", "Count this", wait=False)
    eventually(lambda: f"only a worker on {host} has" in cli("run", "view", "r").stdout)
    teams.remove("r", force=True)
    assert (teams.list_all(), stored_objects()) == ([], set())


def shell(script, **options):
    return ExecRunner(["sh", "-c", f'{script} && echo 1 > "$ADK_EXEC_OUTPUT"'], **TASK, **options)


@pytest.mark.thorough
def test_work_that_comes_back_replaces_no_ignored_file_and_revives_no_workspace(cluster, caplog):
    Path(".git/info/exclude").write_text("local.env\n")
    folder = Path(shell("true", workspace="w").run("").changes.worktree)
    (folder / "local.env").write_text("mine")
    start_workers(cluster[:1])

    [item] = batches.run(shell("echo agent > local.env", workspace="w"), [1], name="b").items()

    assert (folder / "local.env").read_text() == "mine"
    assert "the ignored file 'local.env' is in the way" in caplog.text
    assert git("show", f"{item.branch}:local.env") == "agent\n"

    cron.add(shell("echo x >> made", workspace="v"), "1", every="1s", name="j")
    cron.stop()
    assert cli("changes", "discard", "v").returncode == 0
    cron.add(shell("true"), "1", every="1h", name="other")  # It undoes `stop`, with no snapshot.
    done = eventually(lambda: [one for one in cron.executions("j") if one.ended])
    cron.kill("j")
    assert (done[0].status, "as it has been discarded" in caplog.text) == ("ok", True)
    assert cli("changes", "apply", "v").returncode


@pytest.mark.thorough
def test_the_snapshot_s_program_runs_and_a_retry_has_the_mended_one(cluster, work):
    def write(script):
        Path("agent.sh").write_text(f"#!/bin/sh\n{script} > $ADK_EXEC_OUTPUT\n")

    write("echo 1")
    git("add", ".")
    git("commit", "-qm", "Old")
    git("clone", "-q", ".", cluster[0].work)
    Path("sub").mkdir()
    write("false")
    start_workers(cluster[:1])
    runner = ExecRunner([str(work / "agent.sh")], worktree=True, run_dir="sub", **TASK)

    assert batches.run(runner, [1], name="b").failed == 1
    write("echo 2")

    assert [item.output for item in batches.retry("b").items()] == [2]


@pytest.mark.thorough
def test_work_that_stays_on_its_host_is_named(cluster, caplog):
    commit = "git -c user.name=A -c user.email=a@example.com commit -qam Fix"
    aside = f"git checkout -qb mine && echo two > a.txt && {commit} && git checkout -q -"
    start_workers(cluster[:1])

    batches.run(shell(aside, worktree=True), [1], name="b")

    assert "on host1: the agent committed to the branch mine" in caplog.text


@pytest.mark.thorough
def test_a_cron_job_follows_a_new_clone_and_then_stays_with_a_filter(cluster, spawn):
    cron.add(ExecRunner(["./agent.sh"], worktree=True, **TASK), "1", every="1h", name="j")
    [worker] = start_workers(cluster[:1])
    cron.run("j")
    git("clone", "-q", ".", Path.home() / "clone")
    shutil.rmtree(".git")
    (Path.home() / "clone/.git").rename(".git")
    Path("a.txt").write_text("two\n")

    assert cron.run("j").output_json.strip() == '"two"'
    git("config", "filter.same.clean", "cat")
    Path(".gitattributes").write_text("a.txt filter=same\n")
    Path("a.txt").write_text("three\n")
    spawn("worker")

    done = cron.run("j")
    assert (done.output_json.strip(), done.host == "host1") == ('"three"', False)
    assert (cli("cron", "rm", "j").returncode, worker.poll()) == (0, None)


@pytest.mark.thorough
def test_a_wait_for_a_workspace_shows_its_cause(either_database, spawn):
    (hold := Path.home() / "hold").touch()
    task = ["exec", "--tty=false", "--output-schema={}", "--workspace=w"]
    spawn(*task, "--input=0", "./agent.sh")
    eventually((Path.home() / "began").exists)
    spawn("worker")
    (rows := Path.home() / "rows.jsonl").write_text("1\n2\n")

    batch = ["batch", "run", rows, "--out", Path.home() / "out", "--", *task, "./agent.sh"]
    client = spawn(*batch, stderr=subprocess.PIPE, text=True)

    assert "run is using the workspace w" in client.stderr.readline()
    hold.unlink()
    assert client.wait() == 0


def test_too_much_is_refused_before_anything_is_discarded(postgres, spawn):
    runner = ExecRunner(["./agent.sh"], worktree=True, **TASK)
    spawn("worker")
    [item] = batches.run(runner, [1], name="b").items()
    Path("big.bin").write_bytes(os.urandom(1_500_000))
    os.environ["ADK_EXEC_TRANSFER_MB"] = "1"

    with pytest.raises(ConfigError, match=r"come to 1\.\d MB, and at most 1 MB travel"):
        batches.run(runner, [1], name="b", restart=True)

    assert list(batches.status("b").items()) == [item]
    assert cli("changes", "apply", item.branch).returncode == 0


@pytest.mark.thorough
def test_changes_that_are_too_large_fail_their_item_and_stay_on_its_host(cluster):
    start_workers(cluster[:1], ADK_EXEC_TRANSFER_MB="1")
    agent = ["sh", "-c", 'head -c 2000000 /dev/urandom > big; echo 1 > "$ADK_EXEC_OUTPUT"']

    [item] = batches.run(ExecRunner(agent, worktree=True, **TASK), [1], name="b").items()

    assert (item.status, item.branch) == ("failed", None)
    assert "cannot be sent back" in item.error
    assert list((cluster[0].home / ".adk-exec/worktrees").glob("exec-*/big"))


def test_files_that_need_a_git_filter_keep_their_job_on_this_machine(postgres, caplog):
    git("config", "filter.upper.clean", "tr a-z A-Z")
    Path(".gitattributes").write_text("a.txt filter=upper\n")

    cron.add(ExecRunner(["./agent.sh"], worktree=True, **TASK), "1", every="1h")

    assert "need the git filter upper" in caplog.text
    assert stored_objects() == set()
