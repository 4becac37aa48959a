import contextlib
import os
import signal

import psutil
import pytest
from support import eventually, survivors


@pytest.fixture(autouse=True)
def no_worker_is_left():
    """End this test's workers, and see that they take their agents with them."""
    yield
    for process in psutil.process_iter(["environ", "cmdline"]):
        is_ours = (process.info["environ"] or {}).get("HOME") == os.environ["HOME"]
        if is_ours and "adk_exec.jobs.worker_main" in (process.info["cmdline"] or ()):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGCONT)
                process.terminate()
    eventually(lambda: not survivors())
