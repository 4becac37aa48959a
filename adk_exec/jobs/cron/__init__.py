"""Tasks that run again and again, at an interval or on a five-field schedule."""

from .api import (
    aadd,
    add,
    aexecutions,
    akill,
    alist_all,
    apause,
    aremove,
    aresume,
    astart,
    astatus,
    astop,
    executions,
    kill,
    list_all,
    pause,
    remove,
    resume,
    start,
    status,
    stop,
)
from .records import CronExecution, CronJob
from .running_now import arun, run

# The names that were released first.
Execution = CronExecution
Job = CronJob

__all__ = [
    "CronExecution",
    "CronJob",
    "Execution",
    "Job",
    "aadd",
    "add",
    "aexecutions",
    "akill",
    "alist_all",
    "apause",
    "aremove",
    "aresume",
    "arun",
    "astart",
    "astatus",
    "astop",
    "executions",
    "kill",
    "list_all",
    "pause",
    "remove",
    "resume",
    "run",
    "start",
    "status",
    "stop",
]
