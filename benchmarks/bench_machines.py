"""Workers on hosts that share only PostgreSQL: how their throughput adds up."""

import sys
import time
from pathlib import Path

import rig

from adk_exec import ExecRunner
from adk_exec.jobs import batches, workers

sys.path.append(str(rig.ROOT / "tests"))
import servers

SLOTS, NAP_SECONDS, ROUNDS = 4, 2, 15
AGENT = ["sh", "-c", f'sleep {NAP_SECONDS}; echo 1 > "$ADK_EXEC_OUTPUT"']


def items_per_second(hosts: int) -> float:
    with rig.world(), servers.three_hosts(servers.find_programs(), Path.cwd().parent) as cluster:
        for host in cluster[:hosts]:
            host.start_worker(SLOTS)
        runner = ExecRunner(AGENT, output_schema={}, use_tty=False)
        while len(workers.list_all()) < hosts:
            time.sleep(0.1)
        batches.run(runner, range(SLOTS * hosts), name="first", concurrency=32)  # Their start.
        count, began = SLOTS * hosts * ROUNDS, time.perf_counter()
        batch = batches.run(runner, range(count), name="timed", concurrency=32)
        taken = time.perf_counter() - began
        if batch.ok != count:
            raise RuntimeError(next(item.error for item in batch.items() if item.error))
    return count / taken


def main() -> None:
    one, three = items_per_second(1), items_per_second(3)
    figures = f"{three:.2f} items/s against {one:.2f}: {three / one:.2f} times"
    rig.report("Three workers against one", figures, "2.7 times", three / one >= 2.7)
