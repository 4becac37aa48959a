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

import sqlalchemy as sa
from dbos import DBOS, DBOSPortableJSONSerializer

from .. import settings
from .._sync import in_thread
from ..errors import ConfigError
from ..places.location import waiting_runs
from . import dbos_private, leases, needs
from .context import JobContext
from .database import APPLICATION, QUEUE, WORKFLOW, Database
from .dispatch import run_job
from .local_worker import Environments
from .queue_upkeep import QueueUpkeep
from .worker_socket import WorkerLock, WorkerSocket
from .workers import MOST_SLOTS

StopReason = Literal["stopped", "idle", "lease lost", "database removed"]

_POLL_SECONDS = 0.1
_log = logging.getLogger("adk_exec.worker")


class Worker:
    def __init__(
        self,
        db: Database,
        slots: int,
        lock: WorkerLock | None,
        environments: Environments,
        *,
        exits_when_idle: bool,
    ) -> None:
        """With a `lock`, it is the local worker."""
        self._db, self._slots, self._lock = db, slots, lock
        self._idle_limit = settings.seconds("IDLE_SECONDS", 20) if exits_when_idle else None
        self._lease = leases.Lease(db, slots, is_local=bool(lock))
        self._context = JobContext(db, self._lease.id, environments, bool(lock))
        self._engine: DBOS
        self._unmet: dict[str, list[needs.Need]] = {}
        self._lacks: list[needs.Need] = []
        self._jobs: set[asyncio.Task[None]] = set()
        self._renewed = self._last_needed = time.monotonic()
        self._was_signalled = False
        self._stop_reason: asyncio.Future[StopReason] = asyncio.get_running_loop().create_future()

    async def run(self) -> StopReason:
        """Work until stopped. The process must then end at once, before DBOS records more."""
        loop = asyncio.get_running_loop()
        background = []
        with contextlib.ExitStack() as stack:
            if self._lock:
                socket = stack.enter_context(contextlib.closing(WorkerSocket(self._answer)))
                await socket.keep_open()
                background.append(asyncio.create_task(self._keep_files(self._lock, socket)))
                stack.callback(background[0].cancel)
            await self._db.arun(self._lease.acquire)
            self._renewed = time.monotonic()
            background.append(asyncio.create_task(self._renew_lease()))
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
            while True:
                try:
                    return await step(kind, arguments)
                except sa.exc.DBAPIError as error:  # From DBOS, which waits out no full disk.
                    _log.warning("cannot record a job: %s", error.orig)
                    await asyncio.sleep(1)

        self._engine = engine = DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self._db.address,
                "system_database_engine": self._db.engine,
                "application_version": needs.NO_NEEDS,
                "executor_id": self._lease.id,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "max_executor_threads": 16,
                "log_level": "ERROR",
            }
        )
        dbos_private.reserve_slots(engine, lambda: MOST_SLOTS - self._usable_slots())
        await self._db.arun(lambda _: None)  # Wait out any outage before DBOS starts.
        await in_thread(
            self._db.client.register_queue,
            QUEUE,
            worker_concurrency=MOST_SLOTS,
            partition_concurrency=1,
            polling_interval_sec=_POLL_SECONDS,
        )
        DBOS.launch()
        dbos_private.claim_by_version(engine, lambda version: not self._unmet_needs(version))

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
            is_full = len(self._jobs) >= self._slots
            lacks = [*self._lacks, *(("turn", *wanted) for wanted in waiting_runs.copy())]
            return asked if self._lease.renew(connection, lacks, is_full=is_full) else None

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
        while self._usable_slots() and not self._db.is_removed:
            await asyncio.sleep(0.2)
        self._stop("lease lost")

    async def _maintain_queue(self) -> None:
        upkeep = QueueUpkeep(self._db, self._engine, self._lease.id)
        while True:
            try:
                if await in_thread(upkeep.run):
                    self._reset_idle_time()
                await in_thread(self._review_needs)
            except Exception as error:
                _log.warning("cannot look after the queue: %s", error)
            if (
                self._idle_limit
                and not self._jobs
                and time.monotonic() - self._last_needed > self._idle_limit
            ):
                self._stop("idle")
            await asyncio.sleep(1)

    def _unmet_needs(self, version: str) -> list[needs.Need]:
        if (unmet := self._unmet.get(version)) is None:
            self._unmet[version] = unmet = self._context.lacks(needs.from_version(version))
        return unmet

    def _review_needs(self) -> None:
        """Programs get installed, and disks get mounted."""
        self._unmet = {}
        if not self._lock:
            unmet = map(self._unmet_needs, dbos_private.waiting_versions(self._engine))
            self._lacks = sorted({need for lacking in unmet for need in lacking})

    async def _keep_files(self, lock: WorkerLock, socket: WorkerSocket) -> None:
        while not self._db.is_removed:
            try:
                if not lock.hold():
                    self._stop("lease lost")
                    return
                await socket.keep_open()
            except (OSError, ConfigError) as error:
                _log.warning("commands cannot reach this worker: %s", error)
            await asyncio.sleep(0.5)

    def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        """A worker that is leaving gives back the environments, for the next one."""
        self._context.environments.update(request["environments"])
        self._reset_idle_time()
        if request["is_unfit"] and self._idle_limit and not self._jobs:
            self._stop("idle")
        return {"environments": self._context.environments} if self._stop_reason.done() else {}

    def _reset_idle_time(self) -> None:
        self._last_needed = time.monotonic()

    def _on_signal(self) -> None:
        self._was_signalled = True
        self._stop("stopped")

    def _stop(self, reason: StopReason) -> None:
        if not self._stop_reason.done():
            self._stop_reason.set_result("database removed" if self._db.is_removed else reason)
