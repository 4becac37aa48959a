"""The worker: it holds a lease, runs jobs from the queue, and recovers those of dead workers.

It needs a process of its own, as DBOS takes over the event loop's executor.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import dbos
import sqlalchemy as sa
from dbos import DBOS, DBOSPortableJSONSerializer

from .. import settings
from .._sync import in_thread
from . import leases
from .context import JobContext
from .database import APPLICATION, APPLICATION_VERSION, QUEUE, WORKFLOW, Database
from .dbos_private import reserve_slots
from .dispatch import run_job
from .local_worker import listening
from .workers import MOST_SLOTS

StopReason = Literal["stopped", "idle", "lease lost"]

_POLL_SECONDS = 0.1
_UNFINISHED = ["ENQUEUED", "PENDING", "DELAYED"]
# Our tables hold the outcomes. A cancelled job's row stays until its worker has seen it.
_RETENTION_SECONDS = {"SUCCESS": 0, "CANCELLED": 600, "ERROR": 30 * 86400}
_log = logging.getLogger("adk_exec.worker")


class Worker:
    def __init__(self, db: Database, slots: int, *, is_local: bool, exits_when_idle: bool) -> None:
        self._db, self._slots, self._is_local = db, slots, is_local
        self._idle_limit = settings.seconds("IDLE_SECONDS", 20) if exits_when_idle else None
        self._lease = leases.Lease(db, slots, is_local=is_local)
        self._context = JobContext(db, self._lease.id)
        self._jobs: set[asyncio.Task[None]] = set()
        self._renewed = self._last_needed = time.monotonic()
        self._was_signalled = False
        self._stop_reason: asyncio.Future[StopReason] = asyncio.get_running_loop().create_future()

    async def run(self) -> StopReason:
        """Work until stopped. The process must then end at once, before DBOS records more."""
        loop = asyncio.get_running_loop()
        async with contextlib.AsyncExitStack() as stack:
            if self._is_local:
                await stack.enter_async_context(
                    listening(self._context.environments, self._reset_idle_time)
                )
            await self._db.arun(self._lease.acquire)
            self._renewed = time.monotonic()
            background = [asyncio.create_task(self._renew_lease())]
            await self._launch()
            # Only now, so that until it has jobs a signal ends it even during an outage.
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(number, self._on_signal)
            _log.info("worker %s is ready, with %d slots", self._lease.id, self._slots)
            background += [
                asyncio.create_task(routine())
                for routine in (self._watch_lease, self._maintain_queue)
            ]
            reason = await self._stop_reason
        _log.info("worker %s is leaving: %s", self._lease.id, reason)
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        await self._context.pool.aclose()
        with contextlib.suppress(Exception):  # It lets another worker take over with no wait.
            await asyncio.wait_for(self._db.arun(self._lease.release), 2)
        return "stopped" if self._was_signalled else reason

    async def _launch(self) -> None:
        @DBOS.step(name="handle", preemptible=True)
        async def step(kind: str, arguments: list[Any]) -> None:
            await self._handle(kind, arguments)

        @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
        async def job(kind: str, arguments: list[Any]) -> None:
            await step(kind, arguments)

        engine = DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self._db.address,
                "system_database_engine": self._db.engine,
                "application_version": APPLICATION_VERSION,
                "executor_id": self._lease.id,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "max_executor_threads": 16,
                "log_level": "ERROR",
            }
        )
        reserve_slots(engine, lambda: MOST_SLOTS - self._usable_slots())
        await self._db.arun(lambda _: None)  # Wait out any outage before DBOS starts.
        await in_thread(
            self._db.client.register_queue,
            QUEUE,
            worker_concurrency=MOST_SLOTS,
            partition_concurrency=1,
            polling_interval_sec=_POLL_SECONDS,
        )
        DBOS.launch()

    async def _handle(self, kind: str, arguments: list[Any]) -> None:
        if self._usable_slots():
            self._jobs.add(task := asyncio.create_task(run_job(self._context, kind, arguments)))
            task.add_done_callback(self._jobs.discard)
            try:
                await task
                return
            except leases.LeaseLost:
                pass
            except (Exception, asyncio.CancelledError):
                if self._usable_slots():
                    raise
        self._stop("lease lost")
        await asyncio.Future()  # The job stays pending, for the next worker.

    def _usable_slots(self) -> int:
        """Zero once the worker is stopping or its lease has expired."""
        is_healthy = (
            not self._stop_reason.done() and time.monotonic() - self._renewed < self._lease.seconds
        )
        return self._slots if is_healthy else 0

    async def _renew_lease(self) -> None:
        def renew(connection: sa.Connection) -> float | None:
            asked = time.monotonic()
            return asked if self._lease.renew(connection) else None

        # A thread of its own, as the shared ones may all be waiting for locked rows.
        loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1)
        while True:
            try:
                if (renewed := await loop.run_in_executor(thread, self._db.run, renew)) is None:
                    return self._stop("lease lost")
                self._renewed = renewed
            except Exception as error:  # If it goes on failing, the lease lapses.
                _log.warning("cannot renew the lease: %s", error)
            # At most 2 s, as renewing also deletes expired leases, which may be shorter than ours.
            await asyncio.sleep(min(self._lease.seconds / 6, 2))

    async def _watch_lease(self) -> None:
        """Stop once the lease has expired: others may have our jobs, and DBOS would run both."""
        while self._usable_slots():
            await asyncio.sleep(0.2)
        self._stop("lease lost")

    async def _maintain_queue(self) -> None:
        while True:
            try:
                if await in_thread(self._recover_and_prune):
                    self._reset_idle_time()
            except Exception as error:
                _log.warning("cannot look after the queue: %s", error)
            if (
                self._idle_limit
                and not self._jobs
                and time.monotonic() - self._last_needed > self._idle_limit
            ):
                self._stop("idle")
            await asyncio.sleep(1)

    def _recover_and_prune(self) -> bool:
        """Requeue the jobs of dead workers, delete finished ones, and say whether any is left."""

        def listed(status: list[str], limit: int | None = None) -> list[dbos.WorkflowStatus]:
            return DBOS.list_workflows(
                name=WORKFLOW, status=status, limit=limit, load_input=False, load_output=False
            )

        # In this order, as a worker has its lease before it has any job.
        holders = {job.executor_id for job in listed(["PENDING"]) if job.executor_id}
        if dead := holders - self._db.run(leases.live_workers):
            _log.info("taking over from %s", ", ".join(dead))
            DBOS.recover_workflows(list(dead))
        finished = [
            job
            for status, seconds in _RETENTION_SECONDS.items()
            for job in listed([status], 500)
            if not seconds or (job.updated_at or 0) / 1000 < time.time() - seconds
        ]
        if finished:
            DBOS.delete_workflows([job.workflow_id for job in finished])
        return bool(listed(_UNFINISHED, 1))

    def _reset_idle_time(self) -> None:
        self._last_needed = time.monotonic()

    def _on_signal(self) -> None:
        self._was_signalled = True
        self._stop("stopped")

    def _stop(self, reason: StopReason) -> None:
        if not self._stop_reason.done():
            self._stop_reason.set_result(reason)
