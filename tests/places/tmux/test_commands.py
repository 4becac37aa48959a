"""The commands, on real tmux, with a small program that behaves as a TUI does."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest
from support import ADK_EXEC, cli, eventually, fake, fake_codex, is_alive, notes

from adk_exec import ExecRunner, RunTimeoutError, history
from adk_exec import tmux as sessions
from adk_exec.jobs import teams

TUI = r"""
import tty
tty.setraw(0)
is_cursor = sys.argv[0].endswith("agent")
path = Path(NOTES, f".cursor/projects/p/agent-transcripts/{os.getpid()}.jsonl" if is_cursor
    else f".gemini/antigravity-cli/brain/{os.getpid()}/transcript.jsonl")
path.parent.mkdir(parents=True, exist_ok=True)

def record(role, kind, text):
    cursor = {"role": role, "message": {"content": [{"type": "text", "text": text}]}}
    with path.open("a") as file:
        other = {"type": kind, "status": "DONE", "content": text}
        print(json.dumps(cursor if is_cursor else other), file=file)

def read_until(end):
    data = b""
    while not data.endswith(end):
        data += os.read(0, 1)
    return data.decode()

while True:
    print("\x1b[?2004h" + "─" * 20 + "\r\n> → Add a follow-up\r", flush=True)
    text = read_until(b"\x1b[201~")[6:-6].strip()
    print("[Pasted]\r", flush=True)
    read_until(b"\r")
    note("prompts", text)
    record("user", "USER_INPUT", text)
    if text == "die":
        sys.exit("last words")
    if text == "hang":
        sleeper(start_new_session=True)
        hang()
    record("assistant", "PLANNER_RESPONSE", text.upper())
"""


@pytest.fixture(autouse=True)
def fake_tuis(isolated):
    for program in ("agent", "agy"):
        fake(TUI, name=program, reads=False)


def listed():
    return {s["name"]: s["state"] for s in json.loads(cli("--list", "--json").stdout)}


@pytest.mark.thorough
def test_start_list_rename_send_and_kill(tmux, work):
    tmux("new-session", "-d", "-s", "adk-exec-cursor-mine", "sleep 120")
    for name in ("work-long", "work"):
        done = cli("cursor", "--tmux", "--name", name, "-p", name)
        full = f"adk-exec-cursor-{name}"
        assert done.stdout == f"{full}\nattach: adk-exec attach {full}\n", done.stderr
    assert "already running" in cli("cursor", "--tmux", "--name", "work", "-p", "x").stderr
    wider = cli("cursor", "--tmux", "--session", "work", "--allow", "read-only", "-p", "x")
    assert "started with another allow" in wider.stderr
    other = cli("cursor", "--tmux", "--session", "work", "--env", "STAGE=b", "-p", "x")
    assert "started with another env" in other.stderr
    assert "already a session" in cli("rename", "work", "work-long").stderr
    assert cli("rename", "work", "play").stdout == "adk-exec-cursor-play\n"
    assert "unknown session 'work'" in cli("send", "work", "-p", "x").stderr

    tmux("copy-mode", "-t", "=adk-exec-cursor-play:")
    assert cli("send", "play", "--wait", stdin="a\x1b[201~\r\nb;").stdout == "A␛[201~\nB;\n"
    assert tmux("list-buffers") == ""
    assert str(work) in cli("--list").stdout

    state = Path(os.environ["HOME"], ".adk-exec")
    (state / "config.toml").write_text("[general]\nlist_waiting_after_ms = 0")
    assert list(listed().values()) == ["waiting", "waiting"]
    os.environ["HEADLESS_LIST_WAITING_AFTER_MS"] = "900000"
    assert list(listed().values()) == ["running", "running"]

    assert cli("kill", "play", "work-long").returncode == 0
    assert tmux("list-sessions", "-F", "#S") == "adk-exec-cursor-mine\n"
    assert list((state / "tmux").iterdir()) == []


def test_the_pane_has_the_callers_environment_and_no_secret_is_kept(tmux):
    os.environ["OF_THE_SERVER"] = "1"
    tmux("new-session", "-d", "sleep 120")
    del os.environ["OF_THE_SERVER"]
    os.environ["OF_THE_CALLER"] = "hush-1"
    flags = ("--tmux", "--env", "GIVEN=hush-2", "--role", "reviewer", "-p", "hush-3")
    preview = cli("cursor", *flags, "--print-command").stdout
    assert "agent --sandbox enabled --mode ask" in preview
    assert listed() == {}
    assert cli("cursor", *flags, "--wait").stdout.endswith("\n\nHUSH-3\n")

    env = notes("calls")[0]["env"]
    assert (env["OF_THE_CALLER"], env["GIVEN"]) == ("hush-1", "hush-2")
    assert "OF_THE_SERVER" not in env
    run = history.find_run()
    assert (run.status, run.task, run.final_message[-6:]) == ("ok", "hush-3", "HUSH-3")
    assert "hush-2" not in run.path.read_text()
    files = [p for p in Path(os.environ["HOME"], ".adk-exec").rglob("*") if p.is_file()]
    files.remove(run.path)  # Only the history keeps the prompt.
    kept = [preview, *(file.read_text("latin-1") for file in files), str(notes("calls")[0]["argv"])]
    kept += [tmux("list-panes", "-a", "-F", "#{pane_start_command}"), tmux("show-environment")]
    assert "hush" not in "".join(kept)


def test_the_library_waits_for_each_turn_and_kills_a_whole_tree():
    async def scenario():
        session = await sessions.astart(backend="antigravity")
        one, two = await session.asend("one"), await session.asend("two")
        assert [await session.await_turn(two), session.wait(one)] == ["TWO", "ONE"]
        with pytest.raises(RunTimeoutError):
            await session.await_turn(await session.asend("hang"), timeout=0.5)
        eventually(lambda: notes("hanging"))
        await session.akill()

    asyncio.run(scenario())
    assert [is_alive(pid) for pid in notes("pids")] == [False, False]


def test_a_timeout_deletes_too():
    sessions.start(backend="cursor", name="slow")
    done = cli("send", "slow", "-p", "hang", "--wait", "--delete", "--timeout", "3")
    assert (done.returncode, listed()) == (124, {})
    assert not any(map(is_alive, notes("pids")))


def test_a_tui_that_dies_is_reported_with_its_screen():
    done = cli("cursor", "--tmux", "--wait", "--delete", "-p", "die")
    assert done.returncode == 1
    assert "exited with 1" in done.stderr
    assert "| last words" in done.stderr
    assert history.find_run().status == "failed"
    fake("print('unknown flag')", name="agy", reads=False)
    assert "| unknown flag" in cli("antigravity", "--tmux", "-p", "Hi").stderr
    assert cli("pi", "--tmux", "-p", "Hi").returncode == 127
    assert listed() == {}


def test_attach_shows_one_session_or_all(tmux):
    names = [sessions.start(backend="cursor", name=name).name for name in ("a", "ab")]
    assert "needs a terminal" in cli("attach").stderr

    def attached():
        return sorted(tmux("list-clients", "-F", "#{client_session}").split())

    env = os.environ | {"TERM": "xterm"}
    with pexpect.spawn(ADK_EXEC, ["attach", "a"], env=env):
        assert eventually(attached) == names[:1]
    eventually(lambda: not attached())
    with pexpect.spawn(ADK_EXEC, ["attach", "--all"], env=env):
        eventually(lambda: len(attached()) == 3)
        assert attached()[:2] == names
    eventually(lambda: tmux("list-sessions", "-F", "#S").split() == names)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("codex --tmux --input x", "an input or a schema"),
        ("codex --tmux --json", "--json cannot"),
        ("codex --tmux --billing api", "--billing cannot"),
        ("codex --tmux --max-cost 0", "--max-cost cannot"),
        ("codex --tmux --fallback pi", "--fallback cannot"),
        ("codex --tmux --docker", "--docker cannot"),
        ("codex --tmux --worktree", "--worktree cannot"),
        ("codex --wait", "--wait needs --tmux"),
        ("codex --tmux --delete", "--delete needs --wait"),
        ("codex --tmux --timeout 5", "--timeout needs --wait"),
        ("codex --tmux --name a:b", "letters, digits"),
        ("codex --tmux --name a --session b", "give name"),
        ("pi --tmux --profile x", "no profile setting"),
        ("acp --tmux", "no terminal interface"),
        ("exec --tmux cat", "known TUI"),
    ],
)
def test_what_makes_no_sense_is_refused(words, complaint):
    done = cli(*words.split(), "-p", "Hi")
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_codex_is_not_read_only_beside_a_rule_that_allows():
    rules = Path(os.environ["HOME"], ".codex/rules/default.rules")
    rules.parent.mkdir(parents=True)
    rules.write_text('prefix_rule(pattern=["touch"])')
    assert str(rules) in cli("codex", "--tmux", "--allow", "read-only", "-p", "Hi").stderr


def test_a_one_shot_run_imports_none_of_this():
    fake_codex()
    done = cli("codex", "-p", "Hi", program=(sys.executable, "-v", "-m", "adk_exec"))
    assert done.stdout == "Hi\n"
    assert "tmux'" not in done.stderr
    assert "tui'" not in done.stderr


def test_the_skill_is_installed_and_a_changed_copy_is_kept(work):
    paths = [Path(line) for line in cli("skill", "install").stdout.splitlines()]
    assert sorted(path.parents[2].name for path in paths) == [".claude", ".codex"]
    assert cli("skill", "install").returncode == 0
    paths[0].write_text("mine")
    assert "--force" in cli("skill", "install").stderr
    assert paths[0].read_text() == "mine"
    cli("skill", "install", "--force")
    cli("skill", "install", "--dir", "skills")
    assert paths[0].read_text() == (work / "skills/adk-exec-swarm/SKILL.md").read_text()


def test_a_printed_command_does_nothing_until_a_shell_runs_it(tmux):
    sessions.start(backend="cursor", name="work")

    def printed(*words):
        return cli(*words, "--print-command").stdout

    send, rename = printed("send", "work", "-p", "it's $HOME"), printed("rename", "work", "play")
    assert printed("attach").endswith(" attach-session -t =adk-exec-cursor-work\n")
    assert printed("attach", "--all").startswith("tmux new-session -d -s adk-exec-view-")
    assert (notes("prompts"), len(tmux("list-sessions").splitlines())) == ([], 1)
    subprocess.run(send + rename, shell=True, check=True)

    assert eventually(lambda: notes("prompts")) == ["it's $HOME"]
    [found] = json.loads(cli("--list", "--sdk-format", "json").stdout)["data"]["sessions"]
    assert (found["name"], found["createdAt"][-1]) == ("adk-exec-cursor-play", "Z")


def test_a_message_to_a_tmux_node_prints_how_to_open_its_tui_or_to_type_in_it():
    fake_codex()
    team = ["cursor/explorer"]
    teams.start(ExecRunner(backend="codex"), "Go", run="r", team=team, coordination="tmux")

    assert teams.preview_message("r", "explorer", "Hi").startswith("tmux new-session")
    sessions.start(backend="cursor", name="r__explorer")
    assert teams.preview_message("r", "explorer", "Hi").startswith("printf %s 'Hi ' | tmux")
