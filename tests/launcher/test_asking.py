"""`--on-permission ask`."""

import os
import subprocess
import sys

import pexpect
import pytest
from support import ADK_EXEC

ASKING = ["claude", "--on-permission", "ask", "-p", "Go"]
AGENT = (
    "from adk_exec import ExecAgent\nfrom adk_exec.launcher import launch\n"
    "launch(ExecAgent('Coder', 'Codes', backend='claude', on_permission='ask'))"
)


def creating(name):
    return {"shell": f"python3 -c \"open('{name}', 'w')\" # \u202ehidden"}


@pytest.mark.thorough(way=["agent"])
@pytest.mark.parametrize("way", ["flag", "agent"])
def test_it_asks_on_the_terminal_and_shows_all_of_the_call(model, work, way):
    model.reply(creating("yes.txt"), creating("no.txt"), {"text": "Done."})
    argv = [ADK_EXEC, *ASKING] if way == "flag" else [sys.executable, "-c", AGENT, "--input", "Go"]

    with pexpect.spawn(argv[0], argv[1:], env=os.environ, encoding="utf-8", timeout=90) as run:
        for answer in ("y", ""):
            run.expect_exact("Allow? [y/N] ")
            assert "\\u202ehidden" in run.before
            run.sendline(answer)
        run.expect(pexpect.EOF)

    assert (run.exitstatus, [path.name for path in work.glob("*.txt")]) == (0, ["yes.txt"])
    assert "Done." in run.before


def test_with_no_terminal_it_is_refused():
    done = subprocess.run(
        [ADK_EXEC, *ASKING], capture_output=True, text=True, start_new_session=True, input=""
    )
    assert (done.returncode, "no terminal to ask on" in done.stderr) == (2, True)
