"""The worker. It needs a process of its own, as DBOS takes over the event loop's executor."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import pkgutil
import signal
import time
from typing import Any, Literal

import dbos
from dbos import DBOS, DBOSPortableJSONSerializer

from .. import settings
from . import leases
from .database import APPLICATION, APPLICATION_VERSION, QUEUE, WORKFLOW, Database
from .seat import seated
from .shift import HANDLERS, Shift
from .twins import threaded
from .workers import MOST_SLOTS

Ending = Literal["stopped", "idle", "lease lost"]

_POLL_SECONDS = 0.1
_UNFINISHED = ["ENQUEUED", "PENDING", "DELAYED"]
_log = logging.getLogger("adk_exec.worker")


class Worker:
    def __init__(
        self, db: Database, slots: int, *, is_seated: bool, leaves_when_idle: bool
    ) -> None:
        self._db, self._slots, self._is_seated = db, slots, is_seated
        self._idle_limit = settings.seconds("IDLE_SECONDS", 20) if leaves_when_idle else None
        self._lease = leases.Lease(db, slots, is_seated=is_seated)
        self._shift = Shift(db, self._lease.id)
        self._jobs: set[asyncio.Task[None]] = set()
        self._renewed = self._wanted = time.monotonic()
        self._ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()

    async def run(self) -> Ending:
        """Afterwards the process must end at once, so that DBOS records nothing more."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._end, "stopped")
        async with contextlib.AsyncExitStack() as stack:
            if self._is_seated:
                await stack.enter_async_context(seated(self._shift.environments, self._note_demand))
            await self._db.arun(self._lease.take)
            self._renewed = time.monotonic()
            chores = [asyncio.create_task(self._keep_lease())]
            await self._launch()
            _log.info("worker %s is ready, with %d slots", self._lease.id, self._slots)
            chores += [
                asyncio.create_task(chore()) for chore in (self._watch_lease, self._keep_house)
            ]
            ending = await self._ending
        _log.info("worker %s is leaving: %s", self._lease.id, ending)
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        with contextlib.suppress(Exception):  # It lets another worker take over with no wait.
            await asyncio.wait_for(self._db.arun(self._lease.give_up), 2)
        return ending

    async def _launch(self) -> None:
        step = DBOS.step(name="handle", preemptible=True)(self._handler())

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
        # DBOS keeps one limit for all of a queue's workers. Ours is met by counting the slots
        # that this worker lacks as taken, for which it has no public hook.
        active: Any = engine._active_workflows_set
        taken = active.count_for_queue
        active.count_for_queue = lambda queue: taken(queue) + MOST_SLOTS - self._open_slots()
        await self._db.arun(lambda _: None)
        await threaded(self._db.client.register_queue)(
            QUEUE,
            worker_concurrency=MOST_SLOTS,
            partition_concurrency=1,
            polling_interval_sec=_POLL_SECONDS,
        )
        DBOS.launch()

    def _handler(self) -> Any:
        async def handle(kind: str, arguments: list[Any]) -> None:
            if self._open_slots():
                handler = pkgutil.resolve_name(f"{__package__}.{HANDLERS[kind]}")
                self._jobs.add(task := asyncio.create_task(handler(self._shift, *arguments)))
                task.add_done_callback(self._jobs.discard)
                try:
                    await task
                    return
                except asyncio.CancelledError:
                    if not self._ending.done():
                        raise
                except Exception:  # Handlers record an agent's failures, so this is one of ours.
                    _log.exception("a job of the kind %s could not be recorded", kind)
                    await asyncio.sleep(1)
            self._end("lease lost")
            await asyncio.Future()  # The job stays pending, for the next worker.

        return handle

    def _open_slots(self) -> int:
        is_fit = not self._ending.done() and time.monotonic() - self._renewed < self._lease.seconds
        return self._slots if is_fit else 0

    async def _keep_lease(self) -> None:
        while True:
            asked = time.monotonic()
            with contextlib.suppress(Exception):  # If it goes on failing, the lease lapses.
                if not await self._db.arun(self._lease.renew):
                    self._end("lease lost")
                self._renewed = asked
            await asyncio.sleep(self._lease.seconds / 6)

    async def _watch_lease(self) -> None:
        """Others may be running our jobs by now, and DBOS would let both copies go on."""
        while self._open_slots():
            await asyncio.sleep(0.2)
        self._end("lease lost")

    async def _keep_house(self) -> None:
        while True:
            try:
                if await threaded(self._tidy)():
                    self._note_demand()
            except Exception as error:
                _log.warning("cannot look after the queue: %s", error)
            if (
                self._idle_limit
                and not self._jobs
                and time.monotonic() - self._wanted > self._idle_limit
            ):
                self._end("idle")
            await asyncio.sleep(1)

    def _tidy(self) -> bool:
        """Take back the jobs of dead workers, drop finished ones, and say if any is left."""

        def listed(status: list[str], limit: int | None = None) -> list[dbos.WorkflowStatus]:
            return DBOS.list_workflows(
                name=WORKFLOW, status=status, limit=limit, load_input=False, load_output=False
            )

        # In this order, as a worker has its lease before it has any job.
        holders = {job.executor_id for job in listed(["PENDING"]) if job.executor_id}
        if dead := holders - self._db.run(leases.living):
            _log.info("taking over from %s", ", ".join(dead))
            DBOS.recover_workflows(list(dead))
        # Our tables hold the outcomes. A cancelled job's row stays until its worker has seen it.
        long_ago = (time.time() - 600) * 1000
        over = listed(["SUCCESS"], 500)
        over += [job for job in listed(["CANCELLED"], 500) if (job.updated_at or 0) < long_ago]
        if over:
            DBOS.delete_workflows([job.workflow_id for job in over])
        return bool(listed(_UNFINISHED, 1))

    def _note_demand(self) -> None:
        self._wanted = time.monotonic()

    def _end(self, ending: Ending) -> None:
        if not self._ending.done():
            self._ending.set_result(ending)
