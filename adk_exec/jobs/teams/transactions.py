"""The transactions that change a message's state and its node's status.

Each locks the node's row first, so that they cannot deadlock or give two messages one number.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import psutil
import sqlalchemy as sa

from ...errors import ConfigError, unknown
from ...usage import Usage
from ..database import Database, Row
from ..machine import host_name
from ..needs import Need, needs_of
from ..submission import Submission
from .records import IS_OPEN, dependencies, message_table, nodes


def is_node(run: str, name: str) -> sa.ColumnElement[bool]:
    return (nodes.c.run == run) & (nodes.c.name == name)


def is_message_to(run: str, name: str) -> sa.ColumnElement[bool]:
    return (message_table.c.run == run) & (message_table.c.node == name)


def lock_node(connection: sa.Connection, run: str, name: str) -> Row | None:
    connection.execute(nodes.update().where(is_node(run, name)).values(status=nodes.c.status))
    return connection.execute(nodes.select().where(is_node(run, name))).first()


def team_nodes(connection: sa.Connection, run: str) -> list[Row]:
    query = nodes.select().where(nodes.c.run == run).order_by(nodes.c.position, nodes.c.name)
    if found := list(connection.execute(query)):
        return found
    known = connection.scalars(sa.select(nodes.c.run).distinct()).all()
    raise ConfigError(
        unknown("run", run, known) if known else "there are no runs; --run starts one"
    )


def lock_existing(connection: sa.Connection, run: str, name: str) -> Row:
    if node := lock_node(connection, run, name):
        return node
    raise ConfigError(unknown("node", name, (row.name for row in team_nodes(connection, run))))


def update_node(
    db: Database, connection: sa.Connection, run: str, name: str, **values: Any
) -> None:
    connection.execute(nodes.update().where(is_node(run, name)).values(updated=db.now, **values))


def dependencies_of(connection: sa.Connection, run: str) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    query = dependencies.select().where(dependencies.c.run == run)
    for row in connection.execute(query.order_by(dependencies.c.depends_on)):
        found[row.node] = (*found.get(row.node, ()), row.depends_on)
    return found


def set_dependencies(connection: sa.Connection, run: str, name: str, others: set[str]) -> None:
    is_ours = (dependencies.c.run == run) & (dependencies.c.node == name)
    connection.execute(dependencies.delete().where(is_ours))
    for other in others:
        connection.execute(dependencies.insert().values(run=run, node=name, depends_on=other))


def oldest_open(connection: sa.Connection, run: str, name: str) -> Row | None:
    query = (
        message_table.select()
        .where(is_message_to(run, name), IS_OPEN)
        .order_by(message_table.c.number)
    )
    return connection.execute(query.limit(1)).first()


def add_message(db: Database, connection: sa.Connection, node: Row, id: str, **values: Any) -> Row:
    """Give a locked node its next message. A queued one gets a job."""
    query = message_table.select().where(message_table.c.id == id)
    if message := connection.execute(query).first():  # The transaction is being repeated.
        return message
    number, is_queued = node.received + 1, values["state"] == "queued"
    is_free = oldest_open(connection, node.run, node.name) is None
    connection.execute(
        message_table.insert().values(id=id, run=node.run, node=node.name, number=number, **values)
    )
    status = "starting" if is_queued and (is_free or node.status != "busy") else "busy"
    update_node(db, connection, node.run, node.name, received=number, status=status)
    message = connection.execute(query).one()
    if is_queued:
        enqueue(db, connection, message, job_id(message), needs_of_message(node, message))
    return message


def enqueue(
    db: Database, connection: sa.Connection, message: Row, id: str, needed: list[Need]
) -> None:
    partition, arguments = (
        f"message/{message.run}/{message.node}",
        (message.run, message.node, message.number),
    )
    db.enqueue(connection, id, "message", *arguments, partition=partition, needed=needed)


def submission_of(node: Row, message: Row) -> Submission:
    """The node's, with the attributes of the command that sent the message, and its files."""
    defined, sent = Submission.from_json(node.submission), Submission.from_json(message.submission)
    process, bound_to = sent.process or defined.process, None if sent.start else defined.bound_to
    return dataclasses.replace(defined, process=process, start=sent.start, bound_to=bound_to)


def needs_of_message(node: Row, message: Row) -> list[Need]:
    needed = needs_of(node.job, submission := submission_of(node, message))
    if node.coordination == "tmux":  # Two hosts may share a state directory, but no tmux server.
        needed += [("host", submission.bound_to[1])] if submission.bound_to else []
        needed += [("program", "tmux", "/")]
    return needed


def record_outcome(
    db: Database,
    connection: sa.Connection,
    message: Row,
    *conditions: sa.ColumnElement[bool],
    reply: str | None = None,
    error: dict[str, str] | None = None,
    usage: Usage | None = None,
    session: str | None = None,
    session_lost: bool = False,
) -> bool:
    """Record a message's outcome. False if it has one, or if its run has been removed."""
    if not (node := lock_node(connection, message.run, message.node)):
        return False
    outcome = {"reply": reply, "error": error, "usage": usage and usage.to_json()}
    ours = message_table.update().where(message_table.c.id == message.id, IS_OPEN, *conditions)
    if not connection.execute(ours.values(state="failed" if error else "done", **outcome)).rowcount:
        return False
    if not db.is_local and (session or (reply is not None and node.job.get("session"))):
        bound = Submission.from_json(node.submission).bound_here()  # The conversation is here.
        update_node(db, connection, node.run, node.name, submission=bound.to_json())
    status = "failed" if error else "done" if node.coordination == "oneshot" else "idle"
    if following := oldest_open(connection, node.run, node.name):
        status = "busy" if following.state == "running" else "starting"
    update_node(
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
    return True


def cancel_messages(
    db: Database,
    which: sa.ColumnElement[bool],
    cause: str = "the command that sent the message was stopped",
) -> Sequence[Row]:
    """Fail those of these messages that are unanswered, stop their turns, and return them."""
    error = {"kind": "cancelled", "message": cause}
    found = db.rows(
        message_table.select().where(which, IS_OPEN).order_by(message_table.c.number.desc())
    )
    for message in found:
        _fail(db, message, error)
    db.cancel_all([job_id(message) for message in found if message.pid is None])
    return found


def fail_abandoned(db: Database) -> None:
    """Fail the foreground turns whose command has died."""
    query = sa.select(message_table, (message_table.c.expires < db.now).label("has_lapsed"))
    for message in db.rows(query.where(IS_OPEN, message_table.c.pid.is_not(None))):
        # On its own machine the process tells, as a lease lapses when a laptop sleeps.
        if _process_is_gone(message) if message.host == host_name() else message.has_lapsed:
            _fail(db, message, {"kind": "crash", "message": "the command that ran it was killed"})


def _fail(db: Database, message: Row, error: dict[str, str]) -> None:
    db.run(lambda connection: record_outcome(db, connection, message, error=error))


def _process_is_gone(message: Row) -> bool:
    try:
        process = psutil.Process(message.pid)
        is_another = bool(process.create_time() > message.expires)  # The number was used again.
        return is_another or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def job_id(message: Row) -> str:
    """That of its first job, and the start of that of any later one."""
    # A run that is removed and started again repeats the numbers. Format 1 had no such run.
    unique = f"/{message.id}" if message.submission else ""
    return f"message/{message.run}/{message.node}/{message.number:09}{unique}"
