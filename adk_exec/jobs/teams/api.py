"""The run commands."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from ... import errors
from ..._sync import blocking, threaded
from ...errors import ConfigError, ExecError, InputError, RunError, RunTimeoutError, unknown
from ...options import Options, check_option
from .. import stored, workers
from ..database import Database, Row, database
from ..local_worker import ensure_worker
from . import transactions
from .records import STATUSES, Message, Node, Status, TeamRun, message_table, nodes

Timeout = float | str | timedelta | None

RUN_VARIABLE, NODE_VARIABLE = "ADK_EXEC_RUN", "ADK_EXEC_NODE"
POLL_SECONDS = 0.2
_ERRORS = {
    error.kind: error
    for error in vars(errors).values()
    if isinstance(error, type) and issubclass(error, ExecError)
}
_log = logging.getLogger("adk_exec")


def list_all() -> list[TeamRun]:
    """The most recently active first."""
    db = database()
    transactions.fail_abandoned(db)
    query = sa.select(nodes.c.run).group_by(nodes.c.run)
    return [
        _read_run(db, row.run)
        for row in db.rows(query.order_by(sa.func.max(nodes.c.updated).desc()))
    ]


def view(run: str) -> TeamRun:
    db = database()
    transactions.fail_abandoned(db)
    return _read_run(db, run)


def messages(run: str, node: str) -> list[Message]:
    """All that a node has been sent, in order, with its replies."""
    db, query = database(), message_table.select().where(transactions.is_message_to(run, node))
    if node not in (known := view(run).nodes):
        raise ConfigError(unknown("node", node, known))
    return [Message.of(row) for row in db.rows(query.order_by(message_table.c.number))]


def mark(run: str, node: str, status: Status) -> Node:
    """Set a status by hand. It stands until a message to the node is sent, begun or answered."""
    if status not in STATUSES:
        raise ConfigError(unknown("status", str(status), STATUSES))
    db = database()

    def write(connection: sa.Connection) -> Row:
        transactions.update_node(db, connection, run, node, status=status)
        return transactions.lock_existing(connection, run, node)

    return Node.of(db.run(write))


async def amessage(
    run: str, node: str, prompt: str, *, wait: bool = True, timeout: Timeout = None
) -> Message:
    """Queue a prompt for a node and, unless `wait` is False, give its reply or raise its error.

    Cancelling this call withdraws the message. After a timeout it is still delivered.
    """
    caller, id = await Caller.of_this_process(run), os.urandom(8).hex()
    try:
        return await caller.message(node, prompt, wait=wait, timeout=timeout, id=id)
    except asyncio.CancelledError:
        await threaded(transactions.cancel_messages)(caller.db, message_table.c.id == id)
        raise


async def wait_async(run: str, *, timeout: Timeout = None) -> TeamRun:
    """Wait until no node is starting or busy, and give the nodes that were waited for.

    Called from inside a node, it leaves out that node and its lead.
    """
    return await (await Caller.of_this_process(run)).wait(timeout)


message, wait = blocking(amessage), blocking(wait_async)
alist_all, aview = threaded(list_all), threaded(view)
amessages, amark = threaded(messages), threaded(mark)


def environment_key(run: str, sender: str | None) -> str:
    """A message runs in its sender's environment, which a worker keeps under this name."""
    return f"team/{run}/{sender or ''}"


@dataclass
class Caller:
    """Whoever sends messages and waits: a node of the run, or with no name the user."""

    db: Database
    run: str
    name: str | None
    options: Options | None = None
    is_in_worker: bool = False
    _worker_checked: float | None = None
    _has_warned: bool = False

    @classmethod
    async def of_this_process(cls, run: str) -> Caller:
        is_inside = os.environ.get(RUN_VARIABLE) == run
        name = os.environ.get(NODE_VARIABLE) if is_inside else None
        return cls(await threaded(database)(), run, name)

    async def message(
        self, node: str, prompt: str, *, wait: bool, timeout: Timeout = None, id: str | None = None
    ) -> Message:
        if not isinstance(prompt, str) or not prompt.strip():
            raise InputError("there is nothing to send: the prompt must be text that is not blank")
        seconds, id = check_option("timeout", timeout), id or os.urandom(8).hex()
        if node not in (known := (await aview(self.run)).nodes):
            raise ConfigError(unknown("node", node, known))
        if wait and node in self._blocked_nodes(known):
            raise ConfigError(f"{node} cannot reply until {self.name}'s turn is over; use --async")

        def send(connection: sa.Connection) -> Row:
            fields = {"sender": self.name, "prompt": stored.storable(prompt), "state": "queued"}
            receiver = transactions.lock_existing(connection, self.run, node)
            return transactions.add_message(self.db, connection, receiver, id, **fields)

        await self._ensure_worker()
        sending = asyncio.ensure_future(self.db.arun(send))
        try:
            sent = Message.of(await asyncio.shield(sending))
        finally:
            await asyncio.wait([sending])  # Or a withdrawal could come before the message.
        query = message_table.select().where(message_table.c.id == id)
        async with _time_limit(seconds, f"{node} has not replied yet, and keeps the message"):
            while wait and sent.state in ("queued", "running"):
                await asyncio.sleep(POLL_SECONDS)
                await self._ensure_worker()
                sent = Message.of((await threaded(self.db.rows)(query))[0])
        if sent.state == "failed":
            raise _ERRORS.get(sent.error_kind or "", RunError)(f"{node}: {sent.error}")
        return sent

    async def wait(self, timeout: Timeout = None) -> TeamRun:
        async with _time_limit(check_option("timeout", timeout), f"{self.run} is still at work"):
            while True:
                team = (await aview(self.run)).nodes
                blocked = self._blocked_nodes(team)
                others = {name: node for name, node in team.items() if name not in blocked}
                if not any(node.is_active for node in others.values()):
                    return TeamRun(self.run, others)
                await self._ensure_worker()
                await asyncio.sleep(POLL_SECONDS)

    def _blocked_nodes(self, team: dict[str, Node]) -> set[str | None]:
        """Those whose turn may be waiting for this call."""
        itself = team.get(self.name or "")
        return {itself.name, itself.lead} if itself else set()

    async def _ensure_worker(self) -> None:
        if self.is_in_worker or (
            self._worker_checked and time.monotonic() - self._worker_checked < 1
        ):
            return
        await threaded(ensure_worker)(self.db, environment_key(self.run, self.name), self.options)
        self._worker_checked = time.monotonic()
        if not (self.db.is_local or self._has_warned or await workers.alist_all()):
            self._has_warned = True
            _log.warning("no worker is running; messages wait for `adk-exec worker`")


def _read_run(db: Database, run: str) -> TeamRun:
    rows = db.run(lambda connection: transactions.team_nodes(connection, run))
    return TeamRun(run, {row.name: Node.of(row) for row in rows})


@contextlib.asynccontextmanager
async def _time_limit(seconds: float | None, state: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds or None):
            yield
    except TimeoutError:
        raise RunTimeoutError(f"timed out after {seconds:g} s: {state}") from None
