"""pi's queue of steers, and our extension's questions."""

import threading

import pytest
from support import eventually

from adk_exec import ConfigError, CrashError, ExecRunner, RunInterruptedError
from adk_exec.backends.pi import permissions

pytestmark = pytest.mark.thorough
newer_only = pytest.mark.parametrize("release", ["pi"])


def test_a_steer_that_an_interrupt_leaves_in_the_queue_comes_once(runner, model):
    model.reply({"text": "Late.", "delay": 60}, {"text": "Next."})
    is_queued = threading.Event()

    class Watch:
        def write(self, data):
            if "otter" in str(data):
                is_queued.set()

        def flush(self):
            pass

    with runner.session() as session:
        turn = session.start("Remember the heron.", stdout=Watch())
        eventually(lambda: model.requests)
        turn.steer("Mind the otter.")
        assert is_queued.wait(30)
        turn.interrupt()
        with pytest.raises(RunInterruptedError):
            turn.result()

        assert session.run("Go on.").final_message == "Next."

    text = model.requests[-1]["user_text"]
    assert (text.count("heron"), text.count("otter"), len(model.requests)) == (1, 1, 2)


@newer_only
def test_a_steer_is_no_command_and_comes_once_though_an_extension_changes_it(
    runner, model, work, extend
):
    extend("""
        pi.registerCommand("tidy", { handler: async () => {} });
        pi.on("input", ({ text }) => {
          if (text.includes("otter")) pi.exec("touch", ["go"]);
          return { action: "transform", text: text.replace("otter", "stoat") };
        });
    """)
    model.reply({"shell": "until [ -e go ]; do sleep 0.05; done"}, {"text": "Done."})
    with runner.session(allow="yolo") as session:
        turn = session.start("Wait.")
        turn.steer("/tidy the otter")

        assert [attempt.reason for attempt in turn.result().attempts] == ["start"]

    assert model.requests[-1]["user_text"].count("/tidy the stoat") == 1


@newer_only
def test_each_call_of_a_script_is_asked_about_with_the_path_behind_a_link(runner, model, work):
    asked = []
    (outside := work.with_name("outside")).mkdir()
    (work / "link").symlink_to(outside)
    script = "await tools.bash({command: 'touch coded.txt'})"
    write = {"write": "link/a.txt", "content": "A"}
    model.reply({"tool": "codemode", "args": {"code": script}}, write, {"text": "Done."})

    result = runner.run(
        "Go.", allow="yolo", extra_args=["--tools", "+codemode"], on_permission=asked.append
    )

    assert [(r.tool, r.paths) for r in asked] == [("bash", ()), ("write", (f"{outside}/a.txt",))]
    assert len(result.denials) == 2
    assert [path.name for path in (*work.iterdir(), *outside.iterdir())] == ["link"]


@pytest.mark.parametrize(
    ("release", "code"),
    [("pi", "throw new Error('Broken');"), ("older-pi", "export default () => {};")],
)
def test_the_model_is_not_asked_unless_our_extension_works(runner, model, monkeypatch, code):
    monkeypatch.setattr(permissions, "_GUARD", code)

    with pytest.raises(CrashError, match="extension"):
        runner.run("Go.", on_permission=lambda _: False)

    assert model.requests == []


@newer_only
def test_allowed_commands_fail_where_the_user_s_flags_leave_out_the_shell(runner):
    with pytest.raises(CrashError, match="allowed_commands needs pi's bash tool"):
        runner.run("Go.", allowed_commands=["ls"], extra_args=["--tools", "read"])


def test_print_mode_cannot_ask():
    with pytest.raises(ConfigError, match=r"on_permission here: .*--print"):
        ExecRunner(backend="pi", extra_args=["--print"]).run("Go.", on_permission=print)
