"""The private members of DBOS that we use still do what we need."""

import subprocess
import sys

# In a process of its own, as DBOS is a singleton that takes over the process.
PROBE = """
import os, threading
from dbos import DBOS, DBOSClient
from adk_exec.jobs.dbos_private import *

engine = DBOS(config={"name": "probe", "system_database_url": "sqlite:///probe.sqlite"})
polls, reserved = threading.Semaphore(0), 1

@DBOS.workflow()
def job():
    return "ran"

def count_reserved():
    polls.release()
    return reserved

reserve_slots(engine, count_reserved)
DBOS.launch()
queue = DBOS.register_queue("q", worker_concurrency=1, polling_interval_sec=0.05)
handle = queue.enqueue(job)
while polls.acquire(blocking=False):
    pass
was_asked = all(polls.acquire(timeout=60) for _ in range(3))
status, reserved = handle.get_status().status, 0
print(was_asked, status, handle.get_result(polling_interval_sec=0.05), flush=True)

wanted = set()
claim_by_version(engine, wanted.__contains__)
options = {"queue_name": "parts", "workflow_name": "job", "queue_partition_key": "a"}
DBOS.register_queue("parts", partition_concurrency=1, polling_interval_sec=0.05)
client = DBOSClient(system_database_url="sqlite:///probe.sqlite")
handle = client.enqueue(options | {"app_version": "other"})
print(*waiting_versions(engine), is_running_here(engine, handle.workflow_id))
requeue(engine, handle.workflow_id, "nobody", "parts")
wanted.add("other")
print(handle.get_result(polling_interval_sec=0.05), flush=True)
os._exit(0)
"""


def test_a_worker_takes_only_the_jobs_that_it_has_room_for_and_wants():
    done = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True)

    assert done.stdout.split() == ["True", "ENQUEUED", "ran", "other", "False", "ran"], (
        "DBOS has changed `_active_workflows_set` or `_sys_db`; "
        f"update adk_exec/jobs/dbos_private.py\n{done.stderr}"
    )
