"""What the history adds to a whole command, and how `history list` grows with it."""

import os
import time
from pathlib import Path

import rig
from bench_command import PRINT_TURN, TEXT

from adk_exec import history
from adk_exec.history.ids import first_id_at

ROUNDS = 200
"""Enough for the mean to include the indexing that every hundredth run does."""
LISTS = {"": [], " --status failed": ["--status", "failed"], " --agent pi": ["--agent", "pi"]}


def call_with(variable: str, value: str, *argv: str) -> None:
    os.environ[variable] = value
    rig.call(*argv)


def overhead() -> None:
    totals = {"on": 0.0, "off": 0.0}
    rig.call(*TEXT)
    for round in range(ROUNDS):
        for switch in sorted(totals, reverse=bool(round % 2)):
            began = time.perf_counter()
            call_with("ADK_EXEC_HISTORY", switch, *TEXT)
            totals[switch] += (time.perf_counter() - began) * 1000 / ROUNDS
    on, off = totals.values()
    figures = f"{on:.0f} ms against {off:.0f} ms: {on / off:.3f}"
    rig.report("Whole command, history on against off", figures, "at most 1.05", on / off <= 1.05)


def filled(sample: history.RunRecord, count: int) -> str:
    """A state directory with this many copies of a record, spread over 25 days."""
    home, text, now = Path(f"home-{count}").absolute(), sample.path.read_text(), time.time()
    for number in range(count):
        id = f"{first_id_at(now - number * 25 * 86400 / count)}{number:07x}"
        (folder := home / "history" / id[:8]).mkdir(parents=True, exist_ok=True)
        (folder / f"{id}.jsonl").write_text(text.replace(sample.id, id))
    os.environ["ADK_EXEC_HOME"] = str(home)
    if history.total_costs(None)[0].runs != count:
        raise RuntimeError("some of the records were pruned")
    return str(home)


def listing() -> None:
    sample = history.find_run()
    homes = [filled(sample, count) for count in (1000, 100_000)]
    for label, flags in LISTS.items():
        argv = [rig.ADK_EXEC, "history", "list", *flags]
        small, large = rig.medians(
            15, *(lambda h=h, argv=argv: call_with("ADK_EXEC_HOME", h, *argv) for h in homes)
        )
        figures = f"{large * 1000:.0f} ms against {small * 1000:.0f} ms: {large / small:.2f}"
        measure = f"history list{label}, 100,000 runs against 1,000"
        rig.report(measure, figures, "at most 2", large / small <= 2)


def main() -> None:
    with rig.world():
        rig.program("codex", f"cat >/dev/null; {PRINT_TURN}")
        overhead()
        listing()
