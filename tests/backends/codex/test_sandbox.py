"""A sandbox that cannot start is refused, and one that is killed leaves no folders."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from support import ADK_EXEC, cli, eventually, survivors

from adk_exec import ExecRunner

CLOSED = ["-c", "sandbox_workspace_write.exclude_slash_tmp=true"]  # Other tests share /tmp.
PROTECTED = {".git", ".codex", ".agents", ".aws"}
WITHOUT_NAMESPACES = (
    *("unshare", "--map-root-user", "sh", "-c"),
    "echo 1 >/proc/sys/user/max_user_namespaces && "
    'exec unshare --map-user=1000 --map-group=1000 "$@"',
    *("sh", ADK_EXEC),
)


def protected_in(folder):
    return PROTECTED & {path.name for path in Path(folder).iterdir()}


@contextlib.contextmanager
def in_a_command(model, name, *flags, **variables):
    """A run that has reached its command, and is over after the block."""
    model.reply({"shell": f"touch {name}; sleep 100"})
    argv = [ADK_EXEC, "codex", "-p", "Go.", *(f"--extra-args={w}" for w in (*CLOSED, *flags))]
    with subprocess.Popen(argv, env=os.environ | variables) as caller:
        try:
            eventually(Path(name).exists)
            yield caller
        finally:
            caller.terminate()


def test_even_the_caller_s_sigkill_leaves_only_the_folders_that_were_there(model, work):
    (work / ".agents").mkdir()
    (added := Path.home() / "added").mkdir()

    with in_a_command(model, "began", "--add-dir", str(added)) as caller:
        assert protected_in(work) == protected_in(added) == PROTECTED
        (work / ".aws/config").touch()
        caller.kill()
    eventually(lambda: not survivors())

    assert protected_in(work) == {".agents", ".aws"}
    assert protected_in(os.environ["TMPDIR"]) == protected_in(added) == set()


def test_a_command_that_a_warm_turn_leaves_running_leaves_no_folders(model, work):
    command = {"cmd": "sleep 100", "yield_time_ms": 250}

    def script(request):
        if not request["tool_results"]:
            return {"tool": "exec_command", "args": command}
        eventually(lambda: protected_in(work) == PROTECTED)
        return {"text": "Left it."}

    model.script = script

    with ExecRunner(backend="codex", timeout=120, extra_args=CLOSED).session() as session:
        session.run("Go.")
        assert protected_in(work) == protected_in(os.environ["TMPDIR"]) == set()


@pytest.mark.thorough
@pytest.mark.parametrize("shares_registry", [True, False])
def test_the_folders_stay_while_another_codex_needs_them(shares_registry, model, work):
    (other := Path.home() / "other").mkdir()
    variables = {} if shares_registry else {"TMPDIR": str(other)}

    with in_a_command(model, "one") as first, in_a_command(model, "two", **variables):
        first.terminate()
        first.wait()
        assert protected_in(work) == PROTECTED

    if shares_registry:
        assert protected_in(work) == set()


@pytest.mark.parametrize("allow", ["edit", "read-only", "yolo"])
@pytest.mark.thorough(allow=["read-only", "yolo"])
def test_without_user_namespaces_only_yolo_runs(allow, model):
    done = cli("codex", "-p", "Go.", "--allow", allow, program=WITHOUT_NAMESPACES)

    if allow == "yolo":
        assert (done.returncode, done.stdout) == (0, "OK\n")
    else:
        assert (done.returncode, model.requests) == (2, [])
        assert "--allow yolo" in done.stderr
