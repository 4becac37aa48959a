"""Delivering a node's messages, in a worker."""

from __future__ import annotations

import asyncio

import sqlalchemy as sa

from ... import settings
from ..._sync import threaded
from ...errors import CrashError
from ...files import locked
from ...options import Options
from .. import stored
from ..database import Row
from ..shift import MOST_STARTS, Shift
from . import post
from .api import POLL_SECONDS, Caller, owner
from .log import log_path
from .records import letters
from .turns import Turn


async def deliver(shift: Shift, run: str, name: str, number: int) -> None:
    """Any earlier message goes first, so the order does not rest on how jobs are recovered."""
    db, log = shift.db, log_path(run, name)

    def begin(connection: sa.Connection) -> tuple[Row, Row | None]:
        node = post.named(connection, run, name)
        letter = post.oldest_open(connection, run, name)
        if letter is None or letter.number > number:
            return node, None
        if letter.pid is None:
            taken = {"state": "running", "worker": shift.worker, "starts": letter.starts + 1}
            connection.execute(letters.update().where(letters.c.id == letter.id).values(taken))
            shift.check_lease(connection)
            post.change(db, connection, run, name, status="busy", log=str(log))
        return node, letter

    # A cancelled job frees its lane before its agent has ended.
    async with locked(log.with_suffix(".lock")):
        while True:
            node, letter = await db.arun(begin)
            if letter is None:
                return
            if letter.pid is None:
                await _answer(shift, node, letter)
            else:  # The node is having a turn in the foreground.
                await asyncio.sleep(POLL_SECONDS)
                await threaded(post.reap)(db)


async def give_up(shift: Shift, cause: str, run: str, name: str, number: int) -> None:
    """`deliver` itself has raised, and a sender must not wait for ever."""
    error = {"kind": "error", "message": stored.storable(cause)}
    query = letters.select().where(post.is_for(run, name), letters.c.number == number)

    def fail(connection: sa.Connection) -> None:
        post.settle(shift.db, connection, connection.execute(query).one(), error=error)

    await shift.db.arun(fail)


async def _answer(shift: Shift, node: Row, letter: Row) -> None:
    db = shift.db
    async with shift.environment_of(owner(node.run, letter.sender), node.job):
        turn = Turn(node, letter)
        try:
            if letter.starts >= MOST_STARTS:
                raise CrashError(f"its worker stopped under it {MOST_STARTS} times")
            options = Options().updated(**stored.restore(node.job))
            if node.coordination == "tmux":
                await turn.run_in_tmux(options, letter.prompt)
            else:
                if node.leads:
                    shift.environments[owner(node.run, node.name)] = settings.environment()
                caller = Caller(db, node.run, node.name, is_in_worker=True)
                await turn.run(caller, options, letter.prompt)
        except Exception as error:
            turn.fail(error)
    is_ours = letters.c.worker == shift.worker
    await db.arun(lambda connection: post.settle(db, connection, letter, is_ours, **turn.outcome))
