"""Batches on SQLite: how full the slots stay, and whether a long batch costs more for each item."""

import contextlib
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
import rig

from adk_exec import ExecRunner
from adk_exec.jobs import batches, workers

SLOTS, NAP_SECONDS, ROUNDS = 32, 2, 20
ANSWER = """echo '{"output": "done"}' > "$ADK_EXEC_OUTPUT\""""


@dataclass
class Figures:
    seconds: float
    """For each item, like `cpu_seconds`, which counts the command, the worker and the agents."""
    cpu_seconds: float
    megabytes: float
    """The worker's peak."""


@contextlib.contextmanager
def started_worker(runner: ExecRunner) -> Iterator[psutil.Process]:
    """Its start is left out, as that would flatter the longer batch."""
    batches.run(runner, [{}], name="first")
    worker = psutil.Process(workers.list_all()[0].pid)
    try:
        yield worker
    finally:
        worker.terminate()
        worker.wait()


def cpu_seconds(worker: psutil.Process) -> float:
    return sum(worker.cpu_times()[:4]) + sum(resource.getrusage(resource.RUSAGE_SELF)[:2])


def measure(script: str, count: int) -> Figures:
    with rig.world():
        runner = ExecRunner([rig.program("agent", script)], use_tty=False)
        Path("in.jsonl").write_text("".join(f'{{"n": {n}}}\n' for n in range(count)))
        with started_worker(runner) as worker:
            sizes: list[int] = []
            began, used = time.perf_counter(), cpu_seconds(worker)
            batch = batches.run(
                runner,
                "in.jsonl",
                out="out.jsonl",
                concurrency=SLOTS,
                on_progress=lambda _: sizes.append(worker.memory_info().rss),
            )
            taken, used = time.perf_counter() - began, cpu_seconds(worker) - used
        if batch.ok != count:
            raise RuntimeError(next(item.error for item in batch.items() if item.error))
    return Figures(taken / count, used / count, max(sizes) / 1e6)


def report_growth(subject: str, few: float, many: float, unit: str) -> None:
    growth = many / few - 1
    figures = f"{few:.1f} {unit}, then {many:.1f} {unit}: {growth:+.0%}"
    rig.report(f"{subject}, 1,000 to 10,000 items", figures, "under +20%", growth < 0.2)


def main() -> None:
    napping = measure(f"sleep {NAP_SECONDS}; {ANSWER}", SLOTS * ROUNDS)
    share = NAP_SECONDS / SLOTS / napping.seconds
    figures = f"{1 / napping.seconds:.1f} items/s: {share:.0%} of ideal"
    rig.report(f"Batch, {SLOTS} slots, {NAP_SECONDS} s agent", figures, "80%", share >= 0.8)

    few, many = measure(ANSWER, 1_000), measure(ANSWER, 10_000)
    report_growth("Time per item", few.seconds * 1000, many.seconds * 1000, "ms")
    report_growth("CPU time per item", few.cpu_seconds * 1000, many.cpu_seconds * 1000, "ms")
    report_growth("Worker's memory", few.megabytes, many.megabytes, "MB")
