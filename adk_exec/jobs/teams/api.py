"""Viewing a team run, sending messages to its nodes, and waiting for them."""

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
from ..._sync import blocking, in_thread, threaded
from ...errors import ConfigError, ExecError, InputError, RunError, RunTimeoutError, unknown
from ...options import Options, check_option
from .. import stored, transfer, workers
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
    """Every team run, the most recently active first."""
    db = database()
    transactions.fail_abandoned(db)
    query = sa.select(nodes.c.run).group_by(nodes.c.run)
    return [
        _read_run(db, row.run)
        for row in db.rows(query.order_by(sa.func.max(nodes.c.updated).desc()))
    ]


def view(run: str) -> TeamRun:
    """The team run of this name, with the status of each node."""
    db = database()
    transactions.fail_abandoned(db)
    return _read_run(db, run)


def messages(run: str, node: str) -> list[Message]:
    """All the messages that a node has been sent, in order, with its replies."""
    db, query = database(), message_table.select().where(transactions.is_message_to(run, node))
    if node not in (known := view(run).nodes):
        raise ConfigError(unknown("node", node, known))
    return [Message.of(row) for row in db.rows(query.order_by(message_table.c.number))]


def mark(run: str, node: str, status: Status) -> Node:
    """Set a node's status by hand. It lasts until a message to it is sent, begun or answered."""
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
    """Queue a prompt for a node and, unless `wait` is False, return its reply or raise its error.

        print(teams.message("auth", "worker-1", "Add token refresh").reply)

    Ctrl-C or cancellation withdraws the message. After a timeout it is still delivered.
    """
    caller, id = await Caller.of_this_process(run), os.urandom(8).hex()
    try:
        return await caller.message(node, prompt, wait=wait, timeout=timeout, id=id)
    except asyncio.CancelledError:
        await in_thread(transactions.cancel_messages, caller.db, message_table.c.id == id)
        raise


async def wait_async(run: str, *, timeout: Timeout = None) -> TeamRun:
    """Wait until no node is starting or busy, and return the nodes that were waited for.

    Called from inside a node, it leaves out that node and its lead.
    """
    return await (await Caller.of_this_process(run)).wait(timeout)


message, wait = blocking(amessage), blocking(wait_async, "wait")
alist_all, aview = threaded(list_all), threaded(view)
amessages, amark = threaded(messages), threaded(mark)


def environment_key(run: str, sender: str | None) -> str:
    """The key under which a worker keeps a sender's environment, in which its messages run."""
    return f"team/{run}/{sender or ''}"


@dataclass
class Caller:
    """Whoever sends messages and waits: a node of the run, or the user if `name` is None."""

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
        return cls(await in_thread(database), run, name)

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

        await in_thread(transfer.refresh, self.db, f"team/{self.run}/{node}")
        await self._ensure_worker()
        sending = asyncio.ensure_future(self.db.arun(send))
        try:
            sent = Message.of(await asyncio.shield(sending))
        finally:
            await asyncio.wait([sending])  # So that a cancellation finds the message stored.
        query = message_table.select().where(message_table.c.id == id)
        async with _time_limit(seconds, f"{node} has not replied yet, and keeps the message"):
            while wait and sent.state in ("queued", "running"):
                await asyncio.sleep(POLL_SECONDS)
                await self._ensure_worker()
                sent = Message.of((await in_thread(self.db.rows, query))[0])
        await in_thread(transfer.collect, self.db, f"team/{self.run}/{node}")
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
        """The nodes whose turn may be waiting for this call: the caller and its lead."""
        itself = team.get(self.name or "")
        return {itself.name, itself.lead} if itself else set()

    async def _ensure_worker(self) -> None:
        if self.is_in_worker or (
            self._worker_checked and time.monotonic() - self._worker_checked < 1
        ):
            return
        await in_thread(ensure_worker, self.db, environment_key(self.run, self.name), self.options)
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
