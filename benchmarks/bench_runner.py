"""What ExecRunner itself costs: for one run, for 200 at once, and for a long stream."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import rig
from bench_command import PRINT_TURN

from adk_exec import ExecRunner, Invocation

ECHO = 'cat >/dev/null; cp "${ADK_EXEC_INPUT:-input.json}" "${ADK_EXEC_OUTPUT:-output.json}"'
ANY = {"input_schema": {"type": "integer"}, "output_schema": {"type": "integer"}}
STREAM_ONCE = """
import re, time, adk_exec
began = time.perf_counter()
adk_exec.ExecRunner(backend="codex").run("Go")
# Not ru_maxrss, which starts at the size of the parent.
peak = re.search("VmHWM:(.*) kB", open("/proc/self/status").read())[1]
print(time.perf_counter() - began, int(peak) / 1000)
"""


def overhead() -> None:
    agent = rig.program("agent", ECHO)
    Path("ours").mkdir()  # Or each run would save the bare call's output.json as a user's file.
    Path("input.json").write_text("1")
    runner = ExecRunner([agent], run_dir="ours", **ANY)
    ours, bare, python = rig.medians(
        50,
        lambda: runner.run(Invocation(input=1)),
        lambda: subprocess.run([agent], input=b"Go", capture_output=True, check=True),
        lambda: rig.call(sys.executable, "-IS", "-c", ""),
    )
    ratio = (ours - bare) / python
    figures = f"adds {(ours - bare) * 1000:.0f} ms; an empty Python {python * 1000:.0f} ms"
    rig.report("`run` over a bare subprocess", f"{figures}: {ratio:.2f}", "at most 2", ratio <= 2)


def held() -> tuple[int, int, int]:
    process = psutil.Process()
    return process.num_fds(), threading.active_count(), len(process.children(recursive=True))


async def crowd() -> None:
    runner = ExecRunner([rig.program("agent", f"sleep 1; {ECHO}")], private_io=True, **ANY)
    await runner.arun(Invocation(input=0))
    before, longest = held(), 0.0
    runs = asyncio.gather(*(runner.arun(Invocation(input=n)) for n in range(200)))
    while not runs.done():
        asked = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - asked)
    correct = sum(result.output == n for n, result in enumerate(runs.result()))
    left = sum(max(0, now - then) for now, then in zip(held(), before, strict=True))
    figures = f"{correct} correct; longest stall {longest * 1000:.0f} ms; {left} left behind"
    holds = correct == 200 and longest < 0.1 and not left
    rig.report("200 runs at once", figures, "all correct; under 100 ms; none", holds)


def stream() -> None:
    item = {"id": "r", "type": "reasoning", "text": "Thinking it over. " * 50}
    line = json.dumps({"type": "item.completed", "item": item})
    figures = []
    for megabytes in (30, 300):
        lines = megabytes * 1_000_000 // len(line)
        rig.program("codex", f"cat >/dev/null; yes '{line}' | head -n {lines}; {PRINT_TURN}")
        figures.append([float(n) for n in rig.call(sys.executable, "-c", STREAM_ONCE).split()])
    (short, small), (long, large) = figures
    shown = f"{short:.1f} s, then {long:.1f} s; {small:.0f} MB, then {large:.0f} MB"
    holds = long / short <= 12 and large / small <= 1.2
    rig.report("A stream of 30 MB, then 300 MB", shown, "linear time, flat memory", holds)


def main() -> None:
    with rig.world():
        overhead()
        asyncio.run(crowd())
        stream()
