"""Ending a node's turn when another command has cancelled its message."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator

import sqlalchemy as sa

from ..._sync import in_detached_thread
from ...errors import DatabaseError, RunInterruptedError
from ..database import Database, Row
from . import transactions
from .records import message_table

_POLL_SECONDS = 1


@contextlib.asynccontextmanager
async def until_cancelled(db: Database, message: Row) -> AsyncIterator[None]:
    """Then the block is cancelled, and raises RunInterruptedError."""
    query = sa.select(message_table.c.error).where(message_table.c.id == message.id)

    async def watch() -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with contextlib.suppress(DatabaseError):
                found = await db.arows(query)
                if not found or (found[0].error or {}).get("kind") == "cancelled":
                    return scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            watching = asyncio.create_task(watch())
            try:
                yield
            finally:
                watching.cancel()
    except TimeoutError:
        if not scope.expired():
            raise
        # A lead may have sent more before it was stopped.
        await in_detached_thread(
            transactions.cancel_messages, db, sent_by(message.run, message.node)
        )
        raise RunInterruptedError(f"the turn of {message.node} was cancelled") from None


def sent_by(run: str, node: str) -> sa.ColumnElement[bool]:
    return (message_table.c.run == run) & (message_table.c.sender == node)
