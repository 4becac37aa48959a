"""Starting a node, with its team, and running its turn in this process."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import socket
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from ... import settings
from ..._sync import blocking, threaded
from ...config import Config
from ...contract import time_limit
from ...errors import ConfigError, DatabaseError, shorten
from ...results import Result
from ...runner import ExecRunner, Invocation
from .. import stored
from ..database import Database, Row, database
from . import post
from .api import Caller, aview
from .leading import means_of
from .log import log_path
from .records import Coordination, Node, letters
from .roster import checked_name, enrol, roster
from .turns import Turn

OnStatus = Callable[[Node], object]

_STATUS_INTERVAL_MS = 1000


async def astart(
    runner: ExecRunner,
    task: Invocation | str,
    *,
    run: str,
    node: str | None = None,
    team: Sequence[str] = (),
    coordination: Coordination | None = None,
    on_status: OnStatus | None = None,
    **keywords: Any,
) -> Result:
    """Like `runner.arun`, as a node of a run. `team` holds specs such as "codex/worker=3".

    While a lead runs, `on_status` is called with each node whose status has changed. Cancelling
    this call also withdraws the messages that the node has sent.
    """
    run, team = checked_name("run", run), [team] if isinstance(team, str) else team
    options = runner.options.updated(**keywords)
    options = options.updated(
        role="orchestrator" if team and not options.role else None,
        run_dir=task.run_dir if isinstance(task, Invocation) else None,
    )
    if team and options.backend:
        means_of(options, has_team=True)
    members = roster(run, options, node, team, coordination)
    name, interval = members[0].name, _status_interval()
    await time_limit.off_loop(lambda: ExecRunner(**options.given()).check(task))
    db, id = await threaded(database)(), os.urandom(8).hex()
    lease = db.lease_seconds
    await threaded(post.reap)(db)
    environment = {**settings.environment(), **stored.variables_of(options)}

    def begin(connection: sa.Connection) -> tuple[Row, Row]:
        if not connection.scalar(sa.select(letters.c.id).where(letters.c.id == id)):
            enrol(db, connection, run, members)
        post.change(db, connection, run, name, log=str(log_path(run, name)))
        row = post.named(connection, run, name)
        prompt = task if isinstance(task, str) else task.system_prompt or "a typed task"
        where = {"host": socket.gethostname(), "pid": os.getpid(), "expires": db.now + lease}
        fields = {"prompt": stored.storable(prompt), "state": "running", **where}
        return row, post.add(db, connection, row, id, **fields)

    try:
        row, letter = await db.arun(begin)
    except sa.exc.IntegrityError:  # Another command has just made one of its nodes.
        row, letter = await db.arun(begin)
    watch = _Watch(run, on_status if row.leads else None)
    chores = [asyncio.create_task(_hold(db, id, lease)), asyncio.create_task(watch.every(interval))]
    with settings.using_environment(environment):  # So that the variables' values are masked.
        turn = Turn(row, letter)
        try:
            return await turn.run(Caller(db, run, name, options), options, task)
        except BaseException as error:
            turn.fail(error)
            if isinstance(error, asyncio.CancelledError):
                its_own = (letters.c.run == run) & (letters.c.sender == name)
                await threaded(post.withdraw)(db, its_own)
            raise
        finally:
            for chore in chores:
                chore.cancel()
            await asyncio.gather(*chores, return_exceptions=True)
            await db.arun(lambda connection: post.settle(db, connection, letter, **turn.outcome))
            await watch.look()


start = blocking(astart)


class _Watch:
    def __init__(self, run: str, on_status: OnStatus | None) -> None:
        self._run, self._on_status = run, on_status
        self._seen: dict[str, tuple[str, int]] = {}

    async def every(self, seconds: float) -> None:
        while self._on_status:
            await self.look()
            await asyncio.sleep(seconds)

    async def look(self) -> None:
        if not self._on_status:
            return
        with contextlib.suppress(DatabaseError):
            for node in (await aview(self._run)).nodes.values():
                # With the count, a turn that fell between two looks still shows.
                if self._seen.get(node.name) != (now := (node.status, node.received)):
                    self._seen[node.name] = now
                    self._on_status(node)


async def _hold(db: Database, id: str, lease: float) -> None:
    """Tell other machines that this command lives."""
    renewal = letters.update().where(letters.c.id == id).values(expires=db.now + lease)
    while True:
        await asyncio.sleep(lease / 6)
        with contextlib.suppress(DatabaseError):
            await db.arun(lambda connection: connection.execute(renewal).close())


def _status_interval() -> float:
    usual = Config.load().general.get("run_status_interval_ms", _STATUS_INTERVAL_MS)
    variable, value = settings.setting("RUN_STATUS_INTERVAL_MS") or ("", str(usual))
    if not re.fullmatch(r"[0-9]{1,15}", value):
        raise ConfigError(f"{variable} must be milliseconds, not {shorten(value, 40)!r}")
    return max(int(value), 20) / 1000
