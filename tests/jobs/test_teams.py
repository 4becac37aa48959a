"""Runs, nodes and messages, with a fake codex."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import ADK_EXEC, cli, eventually, fake_codex, flag_value, is_alive, notes

from adk_exec import ConfigError, ContextLimitError, CrashError, ExecRunner, RunTimeoutError
from adk_exec.events import Text, ToolCall
from adk_exec.jobs import teams, workers
from adk_exec.testing import FakeBackend

# It acts on the last line of its prompt. After "$ ", that is a script for the shell.
AGENT = """
task, node = prompt.strip().splitlines()[-1], os.environ["ADK_EXEC_NODE"]
begin(); tool()
note("turns", {"node": node, "task": task, "thread": thread, "argv": sys.argv, "prompt": prompt})
while os.path.exists(f"hold-{task}"[:50]): time.sleep(0.02)
if task == "fail": fail("out of luck")
if task.startswith("$ "):
    program = next((l.split()[0] for l in prompt.splitlines() if " run wait " in l), "")
    done = subprocess.run(task[2:], shell=True, env=os.environ | {"X": program}, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    finish(done.stdout)
else:
    finish(f"did {task}")
"""


@pytest.fixture(autouse=True)
def codex():
    fake_codex(AGENT)


def start(task="plan", team=("worker",), coordination=None, node=None, **options):
    runner = ExecRunner(backend="codex", **options)
    return teams.start(runner, task, run="r", node=node, team=team, coordination=coordination)


def turns(node):
    return [turn for turn in notes("turns") if turn["node"] == node]


def configure(text):
    (Path.home() / ".adk-exec").mkdir(exist_ok=True)
    (Path.home() / ".adk-exec/config.toml").write_text(text)


def test_a_lead_is_told_its_team_and_delegates():
    os.environ["ADK_EXEC_RUN_STATUS_INTERVAL_MS"] = "50"
    script = "$ $X run message r worker-1 -p a --async; $X run message r explorer -p b; "
    team = ["--team", "explorer", "--team", "worker=2", "--team", "claude/reviewer"]

    done = cli("codex", "--run", "r", *team, "--usage", "-p", script + "adk-exec run wait r")

    assert done.stdout.startswith("message 1 is queued for worker-1\ndid b\nexplorer: idle\n")
    assert "worker-1: idle\n  did a\nworker-2: planned" in done.stdout
    assert json.loads(done.stdout.splitlines()[-1])["usage"]["totalTokens"] == 1100
    assert "worker-1: idle" in done.stderr
    assert "- reviewer: reviewer, run by claude, read-only" in turns("orchestrator")[0]["prompt"]
    assert flag_value(turns("explorer")[0]["argv"], "--sandbox") == "read-only"
    log = teams.view("r").nodes["worker-1"].log
    assert json.loads(log.read_text().splitlines()[-1])["final_message"] == "did a"
    assert (
        "   ├─ worker-1  idle  (codex/worker, edit)\n   │    last: did a\n"
        f"   │    usage: 1,100 tokens\n   │    log: {log}\n"
    ) in cli("run", "view", "r").stdout
    assert "3 idle, 2 planned" in cli("run", "list").stdout
    assert not list(Path(os.environ["TMPDIR"]).glob("*mailbox*"))


@pytest.mark.thorough
def test_messages_keep_their_order_through_the_death_of_sender_and_worker(work):
    start()
    (work / "hold-1").touch()
    teams.message("r", "worker", "0")
    with subprocess.Popen([ADK_EXEC, "run", "message", "r", "worker", "-p", "1"]) as sender:
        eventually(lambda: len(turns("worker")) == 2)
        sender.kill()
    for n in range(2, 6):
        teams.message("r", "worker", str(n), wait=False)
    with pytest.raises(RunTimeoutError):
        teams.wait("r", timeout=0.3)
    assert len(turns("worker")) == 2

    agent = notes("pids")[-1]
    os.kill(workers.list_all()[0].pid, signal.SIGKILL)
    eventually(lambda: not is_alive(agent))
    (work / "hold-1").unlink()

    assert teams.wait("r").nodes["worker"].last_message == "did 5"
    assert [turn["task"] for turn in turns("worker")] == list("0112345")
    assert len({turn["thread"] for turn in turns("worker")}) == 1
    assert [m.reply for m in teams.messages("r", "worker")] == [f"did {n}" for n in range(6)]


def test_a_failure_is_named_and_the_next_message_still_runs():
    configure('[general]\ncoordination = "oneshot"')
    start()

    with pytest.raises(CrashError, match=r"worker: .*out of luck"):
        teams.message("r", "worker", "fail")
    assert cli("run", "wait", "r").returncode == 1
    assert cli("run", "message", "r", "worker", stdin="\x1b[2Jx").stdout == "did \ufffd[2Jx\n"

    assert teams.view("r").nodes["worker"].status == "done"
    assert len({turn["thread"] for turn in turns("worker")}) == 2
    assert cli("run", "mark", "r", "worker", "--status", "unknown").stdout == "worker: unknown\n"
    assert "\x1b" not in teams.draw(teams.view("r")) + cli("run", "view", "r", "worker").stdout


def test_a_message_waits_for_a_foreground_turn_even_one_that_is_killed(work):
    (work / "hold-first").touch()
    with subprocess.Popen([ADK_EXEC, "codex", "--run", "r", "-p", "first"]) as command:
        eventually(lambda: turns("codex"))
        teams.message("r", "codex", "second", wait=False)
        with pytest.raises(ConfigError, match="codex is at work"):
            start(team=())
        assert len(turns("codex")) == 1
        command.kill()

    teams.wait("r")

    outcomes = [(m.error_kind, m.reply) for m in teams.messages("r", "codex")]
    assert outcomes == [("crash", None), (None, "did second")]


def test_stopping_a_lead_stops_its_team(work):
    (work / "hold-a").touch()
    script = "$ $X run message r worker -p a --async; $X run message r worker -p b"
    with subprocess.Popen([ADK_EXEC, "codex", "--run=r", "--team=worker", "-p", script]) as lead:
        eventually(lambda: turns("worker") and len(teams.messages("r", "worker")) == 2)
        lead.terminate()

    eventually(lambda: not any(map(is_alive, notes("pids"))))
    assert [m.error_kind for m in teams.messages("r", "worker")] == ["cancelled"] * 2
    assert len(turns("worker")) == 1


def test_a_reply_is_never_masked_and_its_log_is():
    os.environ |= (env := {"STAGE": "production", "MINE": 'pass"word-1'})
    start(env=env)
    assert teams.message("r", "orchestrator", "production").reply == "did production"

    pieces = [Text('It is pass"'), Text("word-1, p"), ToolCall("1", "sh", {"c": env["MINE"]})]
    with FakeBackend(*pieces, "production", name="codex"):
        start(node="solo", team=(), env=env)

    assert teams.messages("r", "solo")[-1].reply == "production"
    log = Path(teams.view("r").nodes["solo"].log).read_text()
    records = [json.loads(line) for line in log.splitlines()]
    assert "".join(r["text"] for r in records if r["type"] == "text") == "It is ***, p***"
    assert [r["input"] for r in records if r["type"] == "tool_call"] == [{"c": "***"}]


@pytest.mark.parametrize("is_lost", [True, False])
def test_a_node_forgets_only_a_session_that_cannot_go_on(is_lost):
    full = ContextLimitError("too long")
    full.session_lost = is_lost
    with FakeBackend("Hello", Text("Well"), full, "Again", name="codex") as backend:
        first = start(node="solo", team=())
        with pytest.raises(ContextLimitError):
            start(node="solo", team=())
        start(node="solo", team=())

    assert backend.turns[-1].session_id == (None if is_lost else first.session_id)


def test_a_lead_leads_in_a_worker_too_and_no_wait_waits_for_its_caller():
    start(env={"TOKEN": "a-secret-value"})
    script = "$ $X run message r worker -p '$ adk-exec run wait r --timeout 60; echo $? ${#TOKEN}'"
    os.environ["TOKEN"] = "a-secret-value"

    assert teams.message("r", "orchestrator", script).reply.split() == ["0", "14"]

    files = [path for path in (Path.home() / ".adk-exec").rglob("*") if path.is_file()]
    assert not [path for path in files if b"a-secret-value" in path.read_bytes()]


def test_the_mailbox_serves_only_its_own_run_and_follows_no_link():
    start(team=(), node="mighty", allow="yolo")
    (Path.home() / "kept").write_text("kept")
    attempts = {
        "$X run view other": "only its own run",
        "$X run list": "only these commands",
        "$X codex -p hi": "only these commands",
        "$X run message r worker -p hi --allow yolo": "No such option",
        "$X run message r worker --prompt-file ~/kept": "a lead gives --prompt",
        "$X run message r mighty -p hi": "not in its team",
        "$X run message r orchestrator -p hi": "name a teammate",
        "cd $ADK_EXEC_MAILBOX; ln -s ~/kept 0.reply; ln -s ~/kept 0.request; mkfifo 1.request; "
        "$X run mark r worker --status done": "worker: done",
    }

    said = start("$ " + "; echo @@; ".join(attempts)).final_message.split("@@")

    for expected, answer in zip(attempts.values(), said, strict=True):
        assert expected in answer
    assert (Path.home() / "kept").read_text() == "kept"
    assert len(notes("turns")) == 2


@pytest.mark.parametrize(
    ("config", "lead", "worker"),
    [
        ("", "read-only", "read-only"),
        ("", "yolo", "edit"),
        ('[agents.codex]\nallow = "yolo"', "edit", "edit"),
        ('[roles.worker]\nallow = "edit"', "read-only", "edit"),
    ],
)
def test_only_its_role_lets_a_teammate_do_more_than_its_lead(config, lead, worker):
    configure(config)
    start(allow=lead)
    assert teams.view("r").nodes["worker"].allow == worker


def test_a_role_is_numbered_across_specs():
    start(team=["worker", "claude/worker=2", "reviewer=1"])
    found = [f"{node.backend}/{name}" for name, node in teams.view("r").nodes.items()]
    assert found[1:] == ["codex/worker-1", "claude/worker-2", "claude/worker-3", "codex/reviewer"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("codex --team worker", "--team needs --run"),
        ("codex --run ../r", "run must be"),
        ("codex --run r --team worker=0", "[AGENT/]ROLE[=COUNT]"),
        ("codex --run r --team wroker", "did you mean 'worker'"),
        ("codex --run r --team orchestrator", "two nodes would be named"),
        ("codex --run r --coordination mail", "session, tmux or oneshot"),
        ("codex --run r --team worker --worktree", "cannot have a team"),
        ("cursor --run r --team worker", "--team cursor/worker"),
        ("codex --run r --team pi/worker", 'allow = "edit" in [roles.worker]'),
        ("run message r worker", "there are no runs"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(words, complaint):
    done = cli(*words.split(), "-p", "hi")
    assert (done.returncode, notes("calls")) == (2, [])
    assert complaint in done.stderr


def test_a_command_in_no_run_imports_no_jobs():
    os.environ["ADK_EXEC_NODE"] = "none"
    done = cli("codex", "-p", "hi", program=(sys.executable, "-X", "importtime", ADK_EXEC))
    assert done.stdout == "did hi\n"
    assert "adk_exec.jobs" not in done.stderr


def test_a_dependency_and_the_status_waiting_are_recorded_and_shown():
    started = cli("codex", "--run", "r", "--role", "worker", "--depends-on", "scout", "-p", "a")
    start(team=["explorer"])
    marked = cli("run", "mark", "r", "worker", "--status", "waiting")

    assert (started.stdout, marked.stdout) == ("did a\n", "worker: waiting\n")
    assert "depends on: scout" in teams.render(teams.wait("r"))
    assert "codex, edit, depends on scout" in turns("orchestrator")[0]["prompt"]
    node = json.loads(cli("run", "view", "r", "--sdk-format=json").stdout)["data"]["run"]["nodes"]
    assert (node["worker"]["dependsOn"], node["worker"]["status"]) == (["scout"], "waiting")
    [run] = json.loads(cli("run", "list", "--sdk-format=json").stdout)["data"]["runs"]
    assert run["statusCounts"] == {"idle": 1, "planned": 1, "waiting": 1}
    with pytest.raises(ConfigError, match="cannot depend on itself"):
        teams.start(ExecRunner(backend="codex"), "a", run="r", node="x", depends_on=["x"])

    teams.remove("r")
    start(team=(), role="worker")
    assert teams.view("r").nodes["worker"].depends_on == ()


def test_a_printed_message_is_not_sent_and_would_continue_the_node_s_session():
    session = start(team=(), role="explorer").session_id

    printed = cli("run", "message", "r", "explorer", "-p", "it's b", "--print-command").stdout

    assert len(teams.messages("r", "explorer")) == 1
    subprocess.run(printed, shell=True, check=True, env=os.environ | {"ADK_EXEC_NODE": "shell"})
    assert [(turn["task"], turn["thread"]) for turn in turns("shell")] == [("it's b", session)]
