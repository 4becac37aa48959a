"""Delivering a node's messages, in a worker."""

from __future__ import annotations

import asyncio

import sqlalchemy as sa

from ... import settings
from ..._sync import in_thread
from ...errors import CrashError
from ...files import locked
from ...options import Options
from .. import stored
from ..context import MOST_STARTS, JobContext
from ..database import Row
from . import transactions
from .api import POLL_SECONDS, Caller, environment_key
from .log import log_path
from .records import message_table
from .turns import NodeTurn


async def deliver(context: JobContext, run: str, name: str, number: int) -> None:
    """Run the node's messages up to `number`, oldest first, whatever order jobs recover in."""
    db, log = context.db, log_path(run, name)

    def begin(connection: sa.Connection) -> tuple[Row, Row | None]:
        node = transactions.lock_existing(connection, run, name)
        message = transactions.oldest_open(connection, run, name)
        if message is None or message.number > number:
            return node, None
        if message.pid is None:
            taken = {"state": "running", "worker": context.worker, "starts": message.starts + 1}
            connection.execute(
                message_table.update().where(message_table.c.id == message.id).values(taken)
            )
            context.check_lease(connection)
            transactions.update_node(db, connection, run, name, status="busy", log=str(log))
        return node, message

    # A cancelled job frees its partition before its agent has ended.
    async with locked(log.with_suffix(".lock")):
        while True:
            node, message = await db.arun(begin)
            if message is None:
                return
            if message.pid is None:
                await _run_turn(context, node, message)
            else:  # The node is having a turn in the foreground.
                await asyncio.sleep(POLL_SECONDS)
                await in_thread(transactions.fail_abandoned, db)


async def fail_message(context: JobContext, cause: str, run: str, name: str, number: int) -> None:
    """Fail a message for which `deliver` has raised, so that its sender stops waiting."""
    error = {"kind": "error", "message": stored.storable(cause)}
    query = message_table.select().where(
        transactions.is_message_to(run, name), message_table.c.number == number
    )

    def fail(connection: sa.Connection) -> None:
        transactions.record_outcome(
            context.db, connection, connection.execute(query).one(), error=error
        )

    await context.db.arun(fail)


async def _run_turn(context: JobContext, node: Row, message: Row) -> None:
    db = context.db
    async with context.job_environment(environment_key(node.run, message.sender), node.job):
        turn = NodeTurn(node, message)
        try:
            if message.starts >= MOST_STARTS:
                raise CrashError(f"its worker stopped under it {MOST_STARTS} times")
            options = Options().updated(**stored.restore(node.job))
            if node.coordination == "tmux":
                await turn.run_in_tmux(options, message.prompt)
            else:
                if node.leads:
                    context.environments[environment_key(node.run, node.name)] = (
                        settings.environment()
                    )
                caller = Caller(db, node.run, node.name, is_in_worker=True)
                await turn.run(caller, options, message.prompt)
        except Exception as error:
            turn.fail(error)
    is_ours = message_table.c.worker == context.worker
    await db.arun(
        lambda connection: transactions.record_outcome(
            db, connection, message, is_ours, **turn.outcome
        )
    )
