"""Many small answers: the size of a request, and the time and memory of pooled processes."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
import rig
from bench_warm import MODELS

from adk_exec import ExecRunner
from adk_exec.testing import ScriptedModel

RELEASED = "1ea4997"
LABEL = {
    "type": "object",
    "properties": {"label": {"type": "string", "enum": ["bug", "idea", "question"]}},
    "required": ["label"],
    "additionalProperties": False,
}
TIMES_FASTER = {"codex": 7, "claude": 7, "pi": 12, "gemini": 20, "opencode": 20}
MEMORY_SHARES = {"codex": 0.5, "gemini": 0.25, "opencode": 0.25}
BATCH_ITEMS, RELEASED_ITEMS = 200, 16


def questions(count: int) -> list[str]:
    return [f"Ticket {n}. {'The export button does nothing. ' * 13}"[:400] for n in range(count)]


@contextlib.contextmanager
def labelling(name: str) -> Iterator[tuple[ExecRunner, ScriptedModel]]:
    with rig.world() as model:
        model.reply({"structured": {"label": "bug"}})
        options = {"allow": "none", "prompt": "Classify the ticket.", "output_schema": LABEL}
        yield ExecRunner(backend=name, model=MODELS.get(name, "mock/scripted"), **options), model


def label_all(runner: ExecRunner, count: int, concurrency: int) -> None:
    for outcome in runner.map(questions(count), concurrency=concurrency):
        if isinstance(outcome, Exception):
            raise outcome


def megabytes() -> float:
    """Of all that we have started. Pages that the processes share count once."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e6


def size(name: str) -> None:
    with labelling(name) as (runner, model):
        runner.run(*questions(1))
        label_all(runner, 3, 1)
        largest = max(len(request["raw"].encode()) for request in model.requests)
    rig.report(f"Request under none, {name}", f"{largest:,} bytes", "at most 4 KB", largest <= 4096)


def speed(name: str) -> None:
    with labelling(name) as (runner, _):
        theirs = [rig.HEADLESS, name, "--model", runner.options.model, "--prompt", *questions(1)]
        if name == "claude":  # Headless withholds the key once claude has saved any settings.
            theirs = ["env", "CLAUDE_CODE_OAUTH_TOKEN=made-up", *theirs]
        # Each of its items is a command of its own, so a few stand for a hundred.
        hundred, five = rig.medians(
            2, lambda: label_all(runner, 100, 1), lambda: [rig.call(*theirs) for _ in range(5)]
        )
    ours, each, target = hundred / 100, five / 5, TIMES_FASTER[name]
    figures = f"{ours * 1000:.0f} ms against {each * 1000:.0f} ms: {each / ours:.1f}x"
    rig.report(f"Time per item, {name}", figures, f"{target}x faster", each / ours >= target)


def sharing(name: str) -> None:
    if name not in MEMORY_SHARES:
        return
    with labelling(name) as (runner, model):
        sizes: list[float] = []
        all_asking = threading.Barrier(8, lambda: sizes.append(megabytes()))
        model.script = lambda _: {"structured": {"label": "bug"}, "place": all_asking.wait(300)}
        label_all(runner, 8, 8)
        apart = [threading.Thread(target=runner.run, args=[text]) for text in questions(8)]
        for thread in apart:
            thread.start()
        for thread in apart:
            thread.join()
    (shared, separate), most = sizes, MEMORY_SHARES[name]
    figures = f"{shared:.0f} MB against {separate:.0f} MB: {shared / separate:.2f}"
    rig.report(
        f"Memory of 8 at once, {name}", figures, f"at most {most}", shared / separate <= most
    )


def growth(name: str) -> None:
    """The peak of our own process and the CLI's, taken at every fifth request."""
    peaks = []
    for count in (100, 1000):
        with labelling(name) as (runner, model):
            sizes: list[float] = []

            def script(request: dict, sizes: list[float] = sizes) -> dict:
                if len(model.requests) == 5:
                    model.requests.clear()
                    sizes.append(megabytes() + psutil.Process().memory_full_info().pss / 1e6)
                return {"structured": {"label": "bug"}}

            model.script = script
            label_all(runner, count, 1)
            peaks.append(max(sizes))
    figures = f"{peaks[0]:.0f} MB, then {peaks[1]:.0f} MB: {peaks[1] / peaks[0]:.2f}"
    holds = peaks[1] / peaks[0] <= 1.5
    rig.report(f"Memory at 100, then 1,000 items, {name}", figures, "at most 1.5", holds)


@contextlib.contextmanager
def released_command() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "-C", rig.ROOT, "archive", RELEASED])
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        Path(folder, "launcher").rename(Path(folder, "adk_exec/launcher"))
        yield folder


def items_per_second(name: str, count: int, source: str | None) -> float:
    with labelling(name):
        os.environ |= {"ADK_EXEC_IDLE_SECONDS": "1"} | ({"PYTHONPATH": source} if source else {})
        Path("in.jsonl").write_text("".join(f'{{"input": "{q}"}}\n' for q in questions(count)))
        Path("label.json").write_text(json.dumps(LABEL))
        command = [sys.executable, "-m", "adk_exec", "batch", "run", "in.jsonl", "--out", "o.jsonl"]
        command += ["--concurrency", "4", "--", name, "--allow", "read-only"]
        began = time.perf_counter()
        rig.call(*command, "--output-schema-file", "label.json", "--prompt", "Classify.")
        taken = time.perf_counter() - began
        time.sleep(6)  # Until its worker has left.
    return count / taken


def batch(name: str) -> None:
    if name not in ("gemini", "opencode"):
        return
    with released_command() as source:
        before = items_per_second(name, RELEASED_ITEMS, source)
    now = items_per_second(name, BATCH_ITEMS, None)
    figures = f"{now:.2f} items/s against {before:.2f}: {now / before:.1f}x"
    rig.report(f"Read-only batch, {name}", figures, "10x", now / before >= 10)


def main() -> None:
    for measure in (size, speed, sharing, growth, batch):
        for name in rig.REAL_CLIS:
            measure(name)
