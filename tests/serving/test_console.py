"""`console`."""

import io
import os
import signal
import sys

import pexpect
from adk_support import llm_agent
from google.adk.events import RequestInput
from google.adk.tools import FunctionTool
from google.adk.workflow import Workflow
from support import eventually, fake_codex, notes, survivors

from adk_exec import ExecAgent
from adk_exec.serving import console


def test_a_chat_outlives_a_failure_and_ctrl_c(agents, hanging):
    env = os.environ | {"NO_COLOR": "1", "TERM": "dumb"}
    # A shell starts a background job with Ctrl-C ignored, and the console would respect that.
    usual = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    chat = pexpect.spawn(
        sys.executable, ["agents.py", "console"], env=env, encoding="utf-8", **usual
    )

    def until_prompt():
        chat.expect_exact("\n> ", timeout=60)
        return chat.before.splitlines()[1:]

    def say(line):
        chat.sendline(line)
        return until_prompt()

    with chat:
        until_prompt()
        assert say("Go") == ["  → shell echo ***", "  ← a.txt", "[Coder] All done"]
        assert "".join(say("FAIL")).count("the disk is full") == 1

        chat.sendline("HANG")
        all_gone = hanging(1)
        chat.sendintr()
        assert until_prompt()[-1].endswith("Stopped.")
        assert all_gone()

        assert say("Again")[-1] == "[Coder] All done"
        assert "resume" in notes("calls")[-1]["argv"]
        chat.sendeof()
        chat.expect(pexpect.EOF)
    assert chat.exitstatus == 0
    assert survivors() == []


def piped(monkeypatch, capsys, agent, text, **options):
    monkeypatch.setattr(sys, "stdin", io.StringIO(text))
    console(agent, **options)
    return capsys.readouterr()


def test_piped_lines_are_turns_and_a_stored_session_continues(monkeypatch, capsys):
    fake_codex("begin(); tool(); finish('Red\\x1b[31m')")
    agent = ExecAgent("Coder", "Writes code", backend="codex")
    stored = {"session_db": "sqlite:///chat.db", "session_id": "one"}

    first = piped(monkeypatch, capsys, agent, "Go\n\n", **stored)
    piped(monkeypatch, capsys, agent, "More", **stored)

    assert first.out == "[Coder] Red[31m\n"
    assert ["resume" in call["argv"] for call in notes("calls")] == [False, True]


def test_it_asks_before_a_tool_that_needs_confirmation(monkeypatch, capsys):
    wiped = []

    def wipe(what: str):
        wiped.append(what)

    replies = [("wipe", {"what": "a"}), "Kept", ("wipe", {"what": "b"}), "Wiped"]
    boss = llm_agent(*replies, tools=[FunctionTool(wipe, require_confirmation=True)])

    shown = piped(monkeypatch, capsys, boss, "Go\nn\nGo\ny\n")

    assert 'Allow wipe {"what": "a"}?' in shown.err
    assert wiped == ["b"]


def test_it_answers_a_workflows_question(monkeypatch, capsys):
    def which():
        yield RequestInput(message="Which branch?")

    def merge(node_input):
        return f"Merged {node_input}"

    flow = Workflow(name="Flow", edges=[("START", which, merge)])

    shown = piped(monkeypatch, capsys, flow, "Go\nmain\n")

    assert "Which branch?" in shown.err
    assert shown.out.endswith("[merge] Merged main\n")


def test_on_a_terminal_it_asks_for_approval_and_a_typed_line_steers(model, work):
    (work / "app.py").write_text(
        "from adk_exec import ExecAgent, serving\n"
        "agent = ExecAgent('Coder', 'Codes', backend='claude', on_permission='ask', keep_warm=60)\n"
        "serving.console(agent)"
    )
    waits = "python3 -c \"import os\nopen('began', 'w')\nwhile not os.path.exists('go'): pass\""

    def script(request):
        if len(model.requests) == 1:
            return {"shell": waits}
        return {"text": "With tabs." if "Use tabs" in request["raw"] else "With spaces."}

    model.script = script
    env = os.environ | {"NO_COLOR": "1", "TERM": "dumb"}
    with pexpect.spawn(sys.executable, ["app.py"], env=env, encoding="utf-8", timeout=90) as chat:
        chat.expect_exact("\n> ")
        chat.sendline("Build it")
        chat.expect_exact("[y/N] ")
        chat.sendline("y")
        eventually((work / "began").exists)
        chat.sendline("Use tabs")
        chat.expect_exact("Sent to the turn")
        (work / "go").touch()
        chat.expect_exact("\n> ")
        assert [line for line in chat.before.splitlines() if "[Coder]" in line] == [
            "[Coder] With tabs."
        ]
        chat.sendeof()
        chat.expect(pexpect.EOF)
    assert (chat.exitstatus, survivors()) == (0, [])
