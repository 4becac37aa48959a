"""A change that the project's own tests have passed. With no AGENT, it needs no account.

    python examples/demo/verified_change.py [AGENT]

An agent repairs a copy of project/. The task names one of its two bugs, so the bundled agent's
first answer fails the tests, and their output tells it of the other.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from adk_exec import ExecError, ExecRunner, events
from adk_exec.changes import find_changes, list_changes

HERE = Path(__file__).resolve().parent
TASK = "dates.py says that 2024 is no leap year, so test_leap_years in tests.py fails. Fix it."
TESTS = shlex.join([sys.executable, "-B", "-m", "unittest", "tests"])


def copy_project(folder: str) -> None:
    shutil.copytree(HERE / "project", folder, dirs_exist_ok=True)
    Path(folder, ".gitignore").write_text("__pycache__/\n")
    subprocess.run(["git", "init", "--quiet", folder], check=True)


def show(event: events.Event) -> None:
    match event:
        case events.ToolCall(name=name):
            print(f"  The agent calls {name}.")
        case events.CheckStarted():
            print("  The agent has answered, so adk-exec runs the project's tests.")
        case events.CheckFinished(check) if check.passed:
            print("  They pass.")
        case events.CheckFinished(check):
            failed = ", ".join(re.findall(r"^(?:FAIL|ERROR): (\w+)", check.output, re.MULTILINE))
            print(f"  They fail: {failed}. Their output goes back to the agent.")


def main(backend: str | None) -> None:
    with tempfile.TemporaryDirectory(prefix="adk-exec-demo-") as folder:
        copy_project(folder)
        runner = ExecRunner(
            cmd=None if backend else [sys.executable, HERE / "repair.py"],
            backend=backend,
            run_dir=folder,
            verify=TESTS,
            protect=["tests.py"],
            max_fixes=3,
        )
        print(f"Task for {backend or 'repair.py, which tries small mutations'}:\n  {TASK}\n")
        try:
            result = runner.run(TASK, on_event=show)
        finally:  # The record of the changes would outlast the copy.
            for summary in list_changes(folder):
                find_changes(summary.id).discard(force=True)
        print(f"\nThe agent's last answer:\n  {result.final_message.strip()}\n")
        print(f"The verified change:\n\n{result.changes.diff if result.changes else 'None.'}")


if __name__ == "__main__":
    if not shutil.which("git"):
        sys.exit("The demo needs git.")
    try:
        main(sys.argv[1] if sys.argv[1:] else None)
    except ExecError as error:
        sys.exit(f"The demo failed: {error}")
