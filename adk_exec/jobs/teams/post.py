"""The transactions that move a message, and its node's status, along.

Each locks the node's row first, so that they cannot deadlock or number two messages alike.
"""

from __future__ import annotations

import socket
from typing import Any

import psutil
import sqlalchemy as sa

from ...errors import ConfigError, unknown
from ...usage import Usage
from ..database import Database, Row
from .records import IS_OPEN, letters, nodes


def is_node(run: str, name: str) -> sa.ColumnElement[bool]:
    return (nodes.c.run == run) & (nodes.c.name == name)


def is_for(run: str, name: str) -> sa.ColumnElement[bool]:
    return (letters.c.run == run) & (letters.c.node == name)


def locked(connection: sa.Connection, run: str, name: str) -> Row | None:
    connection.execute(nodes.update().where(is_node(run, name)).values(status=nodes.c.status))
    return connection.execute(nodes.select().where(is_node(run, name))).first()


def members(connection: sa.Connection, run: str) -> list[Row]:
    query = nodes.select().where(nodes.c.run == run).order_by(nodes.c.position, nodes.c.name)
    if found := list(connection.execute(query)):
        return found
    known = connection.scalars(sa.select(nodes.c.run).distinct()).all()
    raise ConfigError(
        unknown("run", run, known) if known else "there are no runs; --run starts one"
    )


def named(connection: sa.Connection, run: str, name: str) -> Row:
    if node := locked(connection, run, name):
        return node
    raise ConfigError(unknown("node", name, (row.name for row in members(connection, run))))


def change(db: Database, connection: sa.Connection, run: str, name: str, **values: Any) -> None:
    connection.execute(nodes.update().where(is_node(run, name)).values(updated=db.now, **values))


def oldest_open(connection: sa.Connection, run: str, name: str) -> Row | None:
    query = letters.select().where(is_for(run, name), IS_OPEN).order_by(letters.c.number)
    return connection.execute(query.limit(1)).first()


def add(db: Database, connection: sa.Connection, node: Row, id: str, **values: Any) -> Row:
    """Give a locked node its next message. A queued one gets a job."""
    query = letters.select().where(letters.c.id == id)
    if letter := connection.execute(query).first():  # The transaction is being repeated.
        return letter
    number, is_queued = node.received + 1, values["state"] == "queued"
    is_free = oldest_open(connection, node.run, node.name) is None
    connection.execute(
        letters.insert().values(id=id, run=node.run, node=node.name, number=number, **values)
    )
    status = "starting" if is_queued and (is_free or node.status != "busy") else "busy"
    change(db, connection, node.run, node.name, received=number, status=status)
    letter = connection.execute(query).one()
    if is_queued:
        lane = f"message/{node.run}/{node.name}"
        db.enqueue(connection, _job_id(letter), "message", node.run, node.name, number, lane=lane)
    return letter


def settle(
    db: Database,
    connection: sa.Connection,
    letter: Row,
    *conditions: sa.ColumnElement[bool],
    reply: str | None = None,
    error: dict[str, str] | None = None,
    usage: Usage | None = None,
    session: str | None = None,
    session_lost: bool = False,
) -> None:
    """Record a message's outcome, unless it has one."""
    node = named(connection, letter.run, letter.node)
    outcome = {"reply": reply, "error": error, "usage": usage and usage.to_json()}
    ours = letters.update().where(letters.c.id == letter.id, IS_OPEN, *conditions)
    if not connection.execute(ours.values(state="failed" if error else "done", **outcome)).rowcount:
        return
    status = "failed" if error else "done" if node.coordination == "oneshot" else "idle"
    if following := oldest_open(connection, node.run, node.name):
        status = "busy" if following.state == "running" else "starting"
    change(
        db,
        connection,
        node.run,
        node.name,
        status=status,
        last_message=error["message"] if error else reply,
        session=None if session_lost else session or node.session,
        tokens=node.tokens + (usage.tokens.total if usage else 0),
        cost=node.cost + (usage.known_cost if usage else 0),
    )


def withdraw(db: Database, which: sa.ColumnElement[bool]) -> None:
    """Fail these messages, if they are unanswered, and stop their turns."""
    error = {"kind": "cancelled", "message": "the command that sent the message was stopped"}
    found = db.rows(letters.select().where(which, IS_OPEN).order_by(letters.c.number.desc()))
    for letter in found:
        _fail(db, letter, error)
    db.cancel([_job_id(letter) for letter in found if letter.pid is None])


def reap(db: Database) -> None:
    """Fail the foreground turns whose command has died."""
    query = sa.select(letters, (letters.c.expires < db.now).label("has_lapsed"))
    for letter in db.rows(query.where(IS_OPEN, letters.c.pid.is_not(None))):
        # On its own machine the process tells, as a lease lapses when a laptop sleeps.
        if _is_gone(letter) if letter.host == socket.gethostname() else letter.has_lapsed:
            _fail(db, letter, {"kind": "crash", "message": "the command that ran it was killed"})


def _fail(db: Database, letter: Row, error: dict[str, str]) -> None:
    db.run(lambda connection: settle(db, connection, letter, error=error))


def _is_gone(letter: Row) -> bool:
    try:
        process = psutil.Process(letter.pid)
        is_another = bool(process.create_time() > letter.expires)  # The number was used again.
        return is_another or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _job_id(letter: Row) -> str:
    return f"message/{letter.run}/{letter.node}/{letter.number:09}"
