"""Checks and set-up commands run in the sandbox, on the files as they were put back."""

from pathlib import Path

import pytest
from support import git

from adk_exec import ConfigError, ExecRunner, Invocation

ADA = Invocation(input={"input": "Ada"})
AGENT = """
echo '{"output": "ok"}' > "$ADK_EXEC_OUTPUT"
if grep -q 'Failed checks'; then touch done; else echo true > tests/run.sh; touch tests/a.log; fi
"""


def test_the_check_sees_the_sandbox_with_its_protected_files_put_back(service):
    git("init", "-q")
    Path(".gitignore").write_text("*.log\n")
    Path("tests").mkdir()
    Path("tests/run.sh").write_text(test := "ls tests; echo $WHERE; test -e done\n")
    seen = []

    result = ExecRunner(["sh", "-c", AGENT], modal=True, modal_env={"WHERE": "there"}).run(
        ADA, verify="sh tests/run.sh", protect="tests", max_fixes=1, on_event=seen.append
    )

    checks = [event.check for event in seen if event.kind == "check_finished"]
    assert [(c.passed, c.output) for c in checks] == [(p, "run.sh\nthere\n") for p in (False, True)]
    assert (result.output, result.changes.files) == ({"output": "ok"}, ("done",))
    assert Path("tests/run.sh").read_text() == test
    assert len(service.sandboxes) == 1


def test_a_program_that_the_image_lacks_is_refused_before_the_agent_runs(service):
    with pytest.raises(ConfigError, match="no-such-tool was not found in the image"):
        ExecRunner(["touch", "ran"], modal=True, verify="no-such-tool").run("Go")
    assert not Path("ran").exists()


@pytest.mark.thorough
def test_each_sandbox_of_a_workspace_is_set_up_and_gets_the_earlier_work(service):
    git("init", "-q")
    Path(".gitignore").write_text("installed\n")
    options = {"workspace": "fix", "workspace_setup": "touch installed", "verify": "ls installed"}
    runner = ExecRunner(["sh", "-c", "echo ran >> runs; echo Done"], modal=True, **options)

    runner.run("Go")
    changes = runner.run("Go").changes

    assert changes.apply() == ("runs",)
    assert Path("runs").read_text() == "ran\nran\n"
