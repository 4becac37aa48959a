"""Starting a node, with its team, and running its turn in this process."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
from collections.abc import Callable, Sequence
from typing import Unpack

import sqlalchemy as sa

from ... import settings
from ..._sync import blocking, ends_within, in_detached_thread
from ...config import Config
from ...contract import time_limit
from ...errors import ConfigError, DatabaseError, shorten
from ...options.keywords import RunOptions
from ...results import Result
from ...runner import ExecRunner, Invocation
from .. import stored
from ..database import Database, Row, database
from ..machine import host_name
from ..stored import checked_name
from ..watching import CLEAN_UP_SECONDS
from . import transactions
from .api import Caller, aview
from .lead_access import access_method
from .log import log_path
from .membership import plan_nodes, register_nodes
from .records import Coordination, Node, message_table
from .turns import NodeTurn
from .withdrawal import sent_by, until_cancelled

OnStatus = Callable[[Node], object]

_STATUS_INTERVAL_MS = 1000


async def astart(
    runner: ExecRunner,
    task: Invocation | str,
    *,
    run: str,
    node: str | None = None,
    team: Sequence[str] = (),
    depends_on: Sequence[str] = (),
    coordination: Coordination | None = None,
    on_status: OnStatus | None = None,
    **keywords: Unpack[RunOptions],
) -> Result:
    """Run a task as `runner` would, but as a node of the team run `run`.

        teams.start(ExecRunner(backend="codex"), "Build auth", run="auth", team=["worker=2"])

    `team` names the teammates for it to lead, such as "codex/worker=3", and `keywords` are options
    for this run. `depends_on` records the nodes whose work it builds on, and waits for none.
    While a lead runs, `on_status` is called with each node whose status has changed.
    Ctrl-C or cancellation also withdraws the messages that the node has sent.
    """
    run, team = checked_name("run", run), [team] if isinstance(team, str) else team
    options = runner.options.updated(**keywords)
    options = options.updated(
        role="orchestrator" if team and not options.role else None,
        run_dir=task.run_dir if isinstance(task, Invocation) else None,
    )
    if team and options.backend:
        access_method(options, has_team=True)
    members = plan_nodes(run, options, node, team, coordination)
    name, interval = members[0].name, _status_interval()
    named = [depends_on] if isinstance(depends_on, str) else depends_on
    if name in (needed := {checked_name("depends_on", other) for other in named}):
        raise ConfigError(f"{name} cannot depend on itself")
    await time_limit.off_loop(lambda: ExecRunner(**options.given()).check(task))
    db, id = await in_detached_thread(database), os.urandom(8).hex()
    lease = db.lease_seconds
    await in_detached_thread(transactions.fail_abandoned, db)
    variables = stored.variables_of(options)
    environment = {**settings.environment(), **variables}

    def begin(connection: sa.Connection) -> tuple[Row, Row]:
        if not connection.scalar(sa.select(message_table.c.id).where(message_table.c.id == id)):
            register_nodes(db, connection, run, members, variables)
        if needed:
            transactions.set_dependencies(connection, run, name, needed)
        transactions.update_node(db, connection, run, name, log=str(log_path(run, name)))
        row = transactions.lock_existing(connection, run, name)
        prompt = task if isinstance(task, str) else task.system_prompt or "a typed task"
        where = {"host": host_name(), "pid": os.getpid(), "expires": db.now + lease}
        fields = {"prompt": stored.storable(prompt), "state": "running", **where}
        return row, transactions.add_message(db, connection, row, id, **fields)

    try:
        row, message = await db.arun(begin)
    except sa.exc.IntegrityError:  # Another command has just made one of its nodes.
        row, message = await db.arun(begin)
    watch = _StatusWatcher(run, on_status if row.leads else None)
    background = [
        asyncio.create_task(_renew_lease(db, id, lease)),
        asyncio.create_task(watch.poll_every(interval)),
    ]
    with settings.using_environment(environment):  # So that the variables' values are masked.
        turn = NodeTurn(db, row, message)

        def record(connection: sa.Connection) -> None:
            transactions.record_outcome(db, connection, message, **turn.outcome)

        def withdraw() -> None:
            transactions.cancel_messages(db, sent_by(run, name))
            db.run(record)

        failure = None
        try:
            try:
                async with until_cancelled(db, message):
                    result = await turn.run(Caller(db, run, name, variables), options, task)
            except Exception as error:
                turn.fail(failure := error)
            finally:
                for routine in background:
                    routine.cancel()
            await db.arun(record)
        except BaseException as error:
            if not turn.has_ended:
                turn.fail(error)
            await ends_within(CLEAN_UP_SECONDS, withdraw)
            raise
    await watch.poll()
    if failure:
        raise failure
    return result


start = blocking(astart)


class _StatusWatcher:
    def __init__(self, run: str, on_status: OnStatus | None) -> None:
        self._run, self._on_status = run, on_status
        self._seen: dict[str, tuple[str, int]] = {}

    async def poll_every(self, seconds: float) -> None:
        while self._on_status:
            await self.poll()
            await asyncio.sleep(seconds)

    async def poll(self) -> None:
        if not self._on_status:
            return
        with contextlib.suppress(DatabaseError):
            for node in (await aview(self._run)).nodes.values():
                # With the count, a turn that fell between two polls still shows.
                if self._seen.get(node.name) != (now := (node.status, node.received)):
                    self._seen[node.name] = now
                    self._on_status(node)


async def _renew_lease(db: Database, id: str, lease: float) -> None:
    """Show other machines that this command is still running."""
    renewal = message_table.update().where(message_table.c.id == id).values(expires=db.now + lease)
    while True:
        await asyncio.sleep(lease / 6)
        with contextlib.suppress(DatabaseError):
            await db.arun(lambda connection: connection.execute(renewal).close())


def _status_interval() -> float:
    default = Config.load().general.get("run_status_interval_ms", _STATUS_INTERVAL_MS)
    variable, value = settings.setting("RUN_STATUS_INTERVAL_MS") or ("", str(default))
    if not re.fullmatch(r"[0-9]{1,15}", value):
        raise ConfigError(f"{variable} must be milliseconds, not {shorten(value, 40)!r}")
    return max(int(value), 20) / 1000
