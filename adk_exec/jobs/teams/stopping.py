"""Stopping a team run, and deleting one."""

from __future__ import annotations

import logging
import shutil

import sqlalchemy as sa

from ... import settings, tmux
from ..._sync import run_blocking, threaded
from ...errors import ConfigError, unknown
from ...tmux.session import full_name
from .. import transfer
from ..database import Row, database
from ..machine import host_name
from ..submission import Start, Submission
from . import transactions
from .api import view
from .membership import tmux_name
from .records import IS_OPEN, TeamRun, dependencies, message_table, nodes, owner_of

_log = logging.getLogger("adk_exec")


def cancel(run: str, node: str | None = None) -> TeamRun:
    """Stop the turns of a run's nodes, or of one, and withdraw their unanswered messages.

    The agents end within a few seconds. The nodes can be sent messages again.
    """
    db = database()
    team = {row.name: row for row in db.run(lambda c: transactions.team_nodes(c, run))}
    if node is not None and node not in team:
        raise ConfigError(unknown("node", node, team))
    which = message_table.c.run == run if node is None else transactions.is_message_to(run, node)
    cancelled = transactions.cancel_messages(db, which, "it was cancelled by `adk-exec run cancel`")
    for name in {message.node for message in cancelled if message.state == "running"}:
        _end_tmux_session(team[name])
    return view(run)


def remove(run: str, *, force: bool = False) -> None:
    """Delete a run with its messages and logs, and end its tmux sessions. Its branches stay.

    Without `force`, it refuses a run that is at work, or has changes with no branch yet.
    """
    db = database()
    transactions.fail_abandoned(db)
    if force:
        cancel(run)
    team = db.run(lambda connection: transactions.team_nodes(connection, run))
    for node in team:
        owner = owner_of(run, node.name)
        run_blocking(transfer.collect_before_removal(db, owner, None, force=force))
    starts = db.run(lambda connection: _delete(connection, run, team, force=force))
    for node in team:
        _end_tmux_session(node)
        if node.job.get("worktree"):
            run_blocking(transfer.forget(db, owner_of(run, node.name), starts.get(node.name)))
    shutil.rmtree(settings.state_directory("teams") / run, ignore_errors=True)


acancel, aremove = threaded(cancel), threaded(remove)


def _delete(
    connection: sa.Connection, run: str, team: list[Row], *, force: bool
) -> dict[str, Start]:
    """Returns a snapshot of each node whose messages have carried any."""
    for node in team:
        transactions.lock_node(connection, run, node.name)
    ours = message_table.c.run == run
    if not force and connection.execute(sa.select(message_table.c.id).where(ours, IS_OPEN)).first():
        raise ConfigError(f"the run {run} is at work; --force stops and removes it")
    sent = connection.execute(sa.select(*message_table.c["node", "submission"]).where(ours)).all()
    connection.execute(message_table.delete().where(ours))
    connection.execute(dependencies.delete().where(dependencies.c.run == run))
    connection.execute(nodes.delete().where(nodes.c.run == run))
    starts = ((node, Submission.from_json(submission).start) for node, submission in sent)
    return {node: start for node, start in starts if start}


def _end_tmux_session(node: Row) -> None:
    if node.coordination != "tmux" or not node.received:
        return
    bound_to, name = Submission.from_json(node.submission).bound_to, tmux_name(node.run, node.name)
    if bound_to and bound_to[1] != host_name():
        _log.warning("the tmux session of %s goes on, on %s; end it there", node.name, bound_to[1])
        return
    for session in tmux.list_sessions():
        if session.name == full_name(node.job["backend"], name):
            session.kill()
