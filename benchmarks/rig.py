"""What the benchmarks share: the programs, a scripted world, a clock and a report."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from adk_exec.testing import ScriptedModel

ROOT = Path(__file__).resolve().parents[1]
CLI_BIN = ROOT / ".clis/node_modules/.bin"
ADK_EXEC = str(Path(sys.executable).with_name("adk-exec"))
HEADLESS = str(ROOT / ".peers/node_modules/.bin/headless")
REAL_CLIS = ["codex", "claude", "gemini", "opencode", "pi"]

missed: list[str] = []


@contextlib.contextmanager
def world() -> Iterator[ScriptedModel]:
    """An empty directory and HOME, with the real CLIs on PATH and pointed at a scripted model."""
    with tempfile.TemporaryDirectory() as root, ScriptedModel() as model:
        Path(root, "work").mkdir()
        path = os.pathsep.join([f"{root}/bin", str(CLI_BIN), "/usr/bin", "/bin"])
        environment = model.environment(Path(root, "home"), path)
        with mock.patch.dict(os.environ, environment, clear=True), contextlib.chdir(f"{root}/work"):
            yield model


def program(name: str, script: str) -> str:
    """Put a shell script first on the world's PATH."""
    path = Path(os.environ["PATH"].partition(os.pathsep)[0], name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def call(*argv: str) -> str:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{argv[0]} exited with {done.returncode}: {done.stderr[-2000:]}")
    return done.stdout


def medians(rounds: int, *actions: Callable[[], object]) -> list[float]:
    """Seconds for each action, after one unmeasured go. They alternate, to share any noise."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds + 1):
        for taken, action in zip(times, actions, strict=True):
            began = time.perf_counter()
            action()
            taken.append(time.perf_counter() - began)
    return [statistics.median(taken[1:]) for taken in times]


def report(measure: str, figures: str, target: str, holds: bool) -> None:
    print(f"| {measure} | {figures} | {target} | {'holds' if holds else 'MISSED'} |", flush=True)
    if not holds:
        missed.append(measure)
