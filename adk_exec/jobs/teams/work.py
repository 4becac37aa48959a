"""Delivering a node's messages, in a worker.

A node is `planned` until it has a message, `starting` while that is queued, and then `busy`. It
ends `idle`, `done` under `oneshot`, or `failed`. `run mark` sets any status until the node's next
message is sent, begun or answered, and stops nothing. A lead's command looks for changes of status
every second, or as `run_status_interval_ms` in config.toml or `ADK_EXEC_RUN_STATUS_INTERVAL_MS`
says.

A failure does not hold up the next message. If the conversation cannot go on, that message starts a
new one. A foreground turn that is killed is recorded as failed.

Ctrl-C withdraws the command's unanswered messages and stops their turns, except in a TUI. After a
timeout, or when a lead ends by itself, they are still delivered. A lead that is itself sent a
message holds a worker's slot while it waits, so its team needs another. Inside a node, `run wait`
leaves out that node and its lead.

Under `tmux` coordination, the TUI opens at the first message and stays until `adk-exec kill`. No
usage is reported, a foreground turn is not part of it, and a lead uses `session`.
"""

from __future__ import annotations

import asyncio
import os

import sqlalchemy as sa

from ... import settings
from ..._sync import in_thread
from ...files import locked
from ...options import Options
from .. import stored, transfer
from ..context import JobContext, check_starts
from ..database import Row
from ..needs import Need
from ..watching import POLL_SECONDS
from . import transactions
from .api import Caller, environment_key
from .log import log_path
from .records import message_table, owner_of
from .turns import NodeTurn
from .withdrawal import until_cancelled


async def deliver(context: JobContext, run: str, name: str, number: int) -> None:
    """Run the node's messages up to `number`, oldest first, whatever order jobs recover in."""
    db, log = context.db, log_path(run, name)

    def begin(connection: sa.Connection) -> tuple[Row, Row] | None:
        node = transactions.lock_node(connection, run, name)
        message = transactions.oldest_open(connection, run, name)
        if node is None or message is None or message.number > number:
            return None
        if message.pid is None:
            if context.lacks(needed := transactions.needs_of_message(node, message)):
                _pass_on(context, connection, message, number, needed)
                return None
            taken = {"state": "running", "worker": context.worker, "starts": message.starts + 1}
            connection.execute(
                message_table.update().where(message_table.c.id == message.id).values(taken)
            )
            context.check_lease(connection)
            transactions.update_node(db, connection, run, name, status="busy", log=str(log))
        return node, message

    # A cancelled job frees its partition before its agent has ended.
    async with locked(log.with_suffix(".lock")):
        while begun := await db.arun(begin):
            node, message = begun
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
        for message in connection.execute(query).all():
            transactions.record_outcome(context.db, connection, message, error=error)

    await context.db.arun(fail)


def _pass_on(
    context: JobContext, connection: sa.Connection, oldest: Row, number: int, needed: list[Need]
) -> None:
    """Leave the job to the worker where the node's conversation has begun since it was queued."""
    is_ours = transactions.is_message_to(oldest.run, oldest.node) & (
        message_table.c.number == number
    )
    for message in connection.execute(message_table.select().where(is_ours)).all():
        id = f"{transactions.job_id(message)}/{os.urandom(4).hex()}"
        transactions.enqueue(context.db, connection, message, id, needed)


async def _run_turn(context: JobContext, node: Row, message: Row) -> None:
    db, submission = context.db, transactions.submission_of(node, message)
    files = transfer.JobFiles(db, owner_of(node.run, node.name), submission)
    keys = (message.id, environment_key(node.run, message.sender))
    async with context.job_environment(node.job, submission, *keys):
        turn = NodeTurn(db, node, message)
        try:
            check_starts(message.starts + 1)
            options = Options().updated(**stored.restore(node.job, submission))
            async with until_cancelled(db, message):
                if node.coordination == "tmux":
                    await turn.run_in_tmux(options, message.prompt)
                else:
                    if node.leads:
                        key = environment_key(node.run, node.name)
                        context.environments[key] = settings.environment()
                    await turn.run(Caller(db, node.run, node.name), options, message.prompt, files)
        except Exception as error:
            turn.fail(error)
    is_ours = message_table.c.worker == context.worker

    def finish(connection: sa.Connection) -> None:
        if transactions.record_outcome(db, connection, message, is_ours, **turn.outcome):
            files.upload.record(connection)

    await db.arun(finish)
    context.environments.pop(message.id, None)
