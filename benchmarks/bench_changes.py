"""What tracking, and a later run in a workspace, add to a run in a repository of 50,000 files."""

import time
from pathlib import Path

import rig

from adk_exec import ExecRunner

FILES = 50_000
MOST_TIMES_STATUS = 5
# Each run edits one file and adds another, so that no snapshot is the same as the last.
EDIT = 'echo "$$" >> pkg0/mod0/file0.py; echo "$$" > "pkg1/new$$.py"; echo done'


def make_repository() -> None:
    for n in range(FILES):
        folder = Path(f"pkg{n // 1000}/mod{n // 25 % 40}")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{n}.py").write_text(f"x = {n}\n" * 20)
    Path(".gitignore").write_text("*.log\n")
    Path("build.log").touch()
    time.sleep(1)  # git reads a file again while it is no older than the index.
    rig.call("git", "init")
    rig.call("git", "add", ".")
    identity = ("-c", "user.name=Bench", "-c", "user.email=bench@example.com")
    rig.call("git", *identity, "-c", "gc.auto=0", "commit", "--quiet", "-m", "Start")


def main() -> None:
    with rig.world():
        make_repository()
        runner = ExecRunner([rig.program("agent", EDIT)])

        def reporting(**options: object) -> None:
            assert "pkg0/mod0/file0.py" in runner.run("Go", **options).changes.files

        status, plain, tracked, later = rig.medians(
            15,
            lambda: rig.call("git", "status"),
            lambda: runner.run("Go"),
            lambda: reporting(track_changes=True),
            lambda: reporting(workspace="bench"),  # The unmeasured round makes it.
        )
    for measure, seconds in {
        "Tracking in place": tracked,
        "A later run in a workspace": later,
    }.items():
        ratio = (seconds - plain) / status
        figures = f"adds {(seconds - plain) * 1000:.0f} ms; git status {status * 1000:.0f} ms"
        target = f"at most {MOST_TIMES_STATUS}x"
        rig.report(measure, f"{figures}: {ratio:.1f}x", target, ratio <= MOST_TIMES_STATUS)
