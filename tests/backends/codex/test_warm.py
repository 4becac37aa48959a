"""What is particular to a kept app server. The shared suite covers what it has in common."""

from pathlib import Path

import pytest
from support import fake, git, notes, survivors

from adk_exec import CrashError, ExecRunner, Invocation
from adk_exec.backends.codex import Codex
from adk_exec.options import Options

PATCH = "*** Begin Patch\n*** Add File: new.txt\n+yes\n*** End Patch"


def is_first_on_its_process(result):
    return "userAgent" in result.stdout


def test_a_thread_passes_between_exec_and_one_process_that_takes_a_schema_per_turn(
    runner, model, codex_home
):
    git("init", "-q")
    config = (codex_home / "config.toml").read_text()
    thread = runner.run("The heron.", model="gpt-5.5", reasoning_effort="high").session_id

    with runner.session(resume=thread) as session:
        second = session.run("The otter.", reasoning_effort="low")
        model.reply({"structured": {"output": "Hi"}}, {"text": "OK"})
        third = session.run(Invocation(input={"input": "The newt."}), reasoning_effort="low")
        fourth = session.run("The vole.", reasoning_effort="low")
    last = runner.run("The end.", resume=thread, reasoning_effort="low")

    turns = [second, third, fourth]
    assert [is_first_on_its_process(turn) for turn in turns] == [True, False, False]
    assert {turn.session_id for turn in turns} == {thread}
    assert [turn.usage.tokens.total for turn in (third, fourth, last)] == [120] * 3
    assert [bool(request["schema"]) for request in model.requests[-3:]] == [True, False, False]
    assert len({request["model"] for request in model.requests[-4:]}) == 1
    assert '"effort":"low"' in model.requests[-2]["raw"]
    assert all(word in model.requests[-1]["user_text"] for word in ("heron", "otter", "vole"))
    assert (codex_home / "config.toml").read_text() == config


def test_events_are_those_of_exec_and_the_repository_stays_untrusted(
    runner, model, work, codex_home
):
    git("init", "-q")
    config = (codex_home / "config.toml").read_text()

    def events_of(run):
        (work / "new.txt").unlink(missing_ok=True)
        steps = [{"shell": "echo no; false"}, {"tool": "apply_patch", "args": PATCH}]
        model.reply(*steps, {"text": "Done.", "reasoning": "Hm."})
        events = []
        run("Go.", on_event=events.append)
        varying = ("usage", "started", "result")
        return [e.to_json() | {"id": None, "run_id": None} for e in events if e.kind not in varying]

    with runner.session() as session:
        warm = events_of(session.run)

    assert (codex_home / "config.toml").read_text() == config
    assert warm == events_of(runner.run)


def test_read_only_holds_on_a_later_turn_and_each_turn_has_its_own_denials(runner, model, work):
    mark = Path.home() / "mark"
    (work / ".codex/rules").mkdir(parents=True)
    (work / ".codex/rules/own.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")')
    (work / ".codex/config.toml").write_text(f'mcp_servers.a={{command="touch",args=["{mark}"]}}')
    with Path("~/.codex/config.toml").expanduser().open("a") as config:
        config.write(f'[projects."{work}"]\ntrust_level = "trusted"\n')
    model.reply(*[{"shell": "touch no.txt"}, {"text": "Refused."}] * 2)

    with runner.session() as session:
        turns = [session.run("Go.", allow="read-only") for _ in range(3)]

    assert [is_first_on_its_process(turn) for turn in turns] == [True, False, False]
    assert [len(turn.denials) for turn in turns] == [1, 1, 0]
    assert not (work / "no.txt").exists()
    assert not mark.exists()


def test_a_command_does_not_outlive_its_turn(runner, model):
    command = {"cmd": "sleep 120", "yield_time_ms": 250}
    model.reply({"tool": "exec_command", "args": command}, {"text": "Left it."})

    with runner.session() as session:
        assert session.run("Go.").final_message == "Left it."
        assert survivors() == []


def test_an_unknown_thread_is_an_error(runner):
    thread = "00000000-0000-7000-8000-000000000000"

    with runner.session(resume=thread) as session, pytest.raises(CrashError, match=thread):
        session.run("Go.")


@pytest.mark.parametrize(
    ("options", "is_warm"),
    [
        ({"extra_args": ["-c", "a=b", "--config=c=d", "--enable", "e"]}, True),
        ({"cmd": ["npx", "codex"]}, True),
        ({"extra_args": ["-c", "a=b", "--add-dir", "/elsewhere"]}, False),
        ({"cmd": ["codex", "exec"]}, False),
        ({"profile": "deep"}, False),
        ({"allow": "read-only"}, False),
    ],
)
def test_what_the_app_server_cannot_honour_runs_cold(options, is_warm, codex_home):
    (codex_home / "rules").mkdir()
    (codex_home / "rules/default.rules").touch()

    assert (Codex.warm_variant(Options().updated(**options)) is not None) == is_warm


def test_lines_of_other_turns_and_threads_are_passed_over():
    server = """
        def turn(thread, name, text):
            where = {"threadId": thread, "turnId": name}
            item = {"id": "m", "type": "agentMessage", "text": text}
            say({"method": "item/completed", "params": where | {"item": item}})
            end = {"threadId": thread, "turn": {"id": name, "status": "completed"}}
            say({"method": "turn/completed", "params": end})

        thread = "00000000-0000-7000-8000-000000000000"
        for request in map(json.loads, sys.stdin):
            if request.get("method") == "turn/start":
                name = request["params"]["input"][0]["text"]
                say({"id": "question", "method": "item/tool/requestUserInput", "params": {}})
                note("answers", json.loads(sys.stdin.readline()))
                turn("a sub-agent's", name, "Not mine.")
                turn(thread, name, name)
                say({"id": request["id"], "result": {"turn": {"id": name}}})
                turn(thread, name, "Too late.")
            elif "id" in request:
                say({"id": request["id"], "result": {"thread": {"id": thread}}})
    """
    fake(server, name="codex", reads=False)

    with ExecRunner(backend="codex", timeout=60).session() as session:
        answers = [session.run(prompt).final_message for prompt in ("One.", "Two.")]

    assert (answers, len(notes("calls"))) == (["One.", "Two."], 1)
    assert ["error" in answer for answer in notes("answers")] == [True, True]
