"""A job runs as the command that made it would have: with its values, umask and limits."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from support import ADK_EXEC, cli, eventually, fake, fake_codex, notes

from adk_exec import ConfigError, ExecRunner
from adk_exec.jobs import batches, cron, teams, workers

TARGET = 'sys.exit(1) if os.path.exists("fail") else answer(os.environ["TARGET"])'
ATTRIBUTES = """
import resource
answer([os.umask(0), os.nice(0), resource.getrlimit(resource.RLIMIT_FSIZE)[0]])
"""


def with_target(value):
    return ExecRunner([fake(TARGET)], env={"TARGET": value}, output_schema={})


def test_a_retried_item_has_the_same_value_or_is_refused():
    os.environ["TARGET"] = "production"
    Path("fail").touch()
    batches.run(with_target("staging"), [0], name="b")
    Path("fail").unlink()

    with pytest.raises(ConfigError, match="begun with another value of TARGET"):
        batches.retry("b")
    with pytest.raises(ConfigError, match="begun with another value of TARGET"):
        batches.run(with_target("production"), [0], name="b")
    del os.environ["TARGET"]
    with pytest.raises(ConfigError, match="needs TARGET, not set here"):
        batches.retry("b")
    os.environ["TARGET"] = "staging"
    assert [item.output for item in batches.retry("b").items()] == ["staging"]

    Path("fail").touch()
    batches.run(with_target("old key"), [0], name="rotated")
    Path("fail").unlink()
    os.environ["TARGET"] = "new key"
    assert cli("batch", "retry", "rotated", "--update-env").returncode == 0
    assert [item.output for item in batches.status("rotated").items()] == ["new key"]


def test_one_variable_cannot_have_two_values():
    runner = ExecRunner(["true"], docker=True, env={"A": "1"}, docker_env={"A": "2"})
    with pytest.raises(ConfigError, match="A is given two"):
        batches.run(runner, [0], name="b")


@pytest.mark.thorough
def test_a_cron_job_gets_another_value_only_when_asked(caplog):
    os.environ["TARGET"] = "staging"
    cron.add(with_target("staging"), "0", every="1h", name="j")
    os.environ["TARGET"] = "production"

    cron.start()
    kept = cron.run("j")
    os.kill(eventually(workers.list_all)[0].pid, signal.SIGKILL)
    refused = cron.run("j")
    cron.start(update_env=True)

    assert "was added with another value of TARGET" in caplog.text
    assert (kept.output_json, cron.run("j").output_json) == ('"staging"', '"production"')
    assert refused.error == "the job was given another value of TARGET than its worker has"


@pytest.mark.thorough
def test_a_message_with_another_value_is_refused():
    fake_codex("begin(); finish(os.environ['TARGET'])")
    teams.start(ExecRunner(backend="codex", env={"TARGET": "staging"}), "Go", run="r", node="n")
    os.environ["TARGET"] = "production"

    with pytest.raises(ConfigError, match="n was started with a value of TARGET"):
        teams.message("r", "n", "Again")

    os.environ["TARGET"] = "staging"
    teams.message("r", "n", "Again", wait=False)
    os.environ["TARGET"] = "production"
    assert teams.wait("r").nodes["n"].last_message == "staging"


@pytest.mark.thorough
def test_a_worker_that_restarts_itself_keeps_the_environments():
    os.environ["ADK_EXEC_LEASE_SECONDS"] = "3"
    cron.add(ExecRunner(["true"]), "0", every="1h", name="starts-the-worker")
    os.environ["TARGET"] = "staging"
    cron.add(with_target("staging"), "0", every="1h", name="j")
    del os.environ["TARGET"]
    [worker] = eventually(workers.list_all)

    os.kill(worker.pid, signal.SIGSTOP)
    eventually(lambda: not workers.list_all())
    os.kill(worker.pid, signal.SIGCONT)

    eventually(lambda: "lease lost" in (Path.home() / ".adk-exec/jobs/worker.log").read_text())
    assert eventually(workers.list_all) == [worker]
    assert cron.run("j").output_json == '"staging"'


def attributes_under(shell_words):
    Path("in.jsonl").write_text("0\n")
    batch = ["batch", "run", "in.jsonl", "--out", "out", "--restart", "--", "exec", "--tty=false"]
    program = ("sh", "-c", f'{shell_words} "$@"', "sh", ADK_EXEC)
    done = cli(*batch, "--output-schema={}", fake(ATTRIBUTES), program=program)
    return json.loads(Path("out").read_text())["output"], done.stderr


@pytest.mark.thorough
def test_each_job_has_its_own_command_s_umask_niceness_and_limits():
    strict, free = "umask 077; ulimit -f 200000; exec nice -n 5", "umask 002; exec"
    own = os.nice(0)

    seen = [attributes_under(words)[0] for words in (strict, free, strict)]

    assert seen == [limited := [0o077, min(own + 5, 19), 102_400_000], [0o002, own, -1], limited]
    assert all("ADK_EXEC_PROCESS" not in call["env"] for call in notes("calls"))


@pytest.mark.thorough
def test_a_stricter_worker_that_must_stay_is_named(spawn):
    spawn("worker", preexec_fn=lambda: os.nice(3))
    eventually(workers.list_all)

    assert "started with a stricter niceness" in attributes_under("exec")[1]


@pytest.mark.parametrize("removed", ["socket", "worker.json", "worker.lock"])
@pytest.mark.thorough(removed=["worker.json", "worker.lock"])
def test_the_worker_makes_its_files_again(removed):
    os.environ["TARGET"] = "staging"
    cron.add(with_target("staging"), "0", every="1h")
    [worker], folder = eventually(workers.list_all), Path.home() / ".adk-exec/jobs"

    if removed == "socket":
        shutil.rmtree(Path(json.loads((folder / "worker.json").read_text())["socket"]).parent)
    else:
        (folder / removed).unlink()
        eventually((folder / removed).exists)

    assert batches.run(with_target("other"), [0], name="b").ok == 1
    assert workers.list_all() == [worker]
