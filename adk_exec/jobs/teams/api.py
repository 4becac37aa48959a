"""Viewing a team run, sending messages to its nodes, and waiting for them."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import threading
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

import sqlalchemy as sa

from ... import errors, settings
from ..._sync import blocking, ends_within, in_detached_thread, run_blocking, threaded
from ...errors import ConfigError, ExecError, InputError, RunError, RunTimeoutError, unknown
from ...options import check_option
from ...process import attributes
from .. import stored, transfer
from ..database import Database, Row, database
from ..local_worker import Environments, ensure_worker, environment_with
from ..obstacles import Obstacles
from ..submission import Submission
from ..watching import CLEAN_UP_SECONDS, POLL_SECONDS, ObstacleReporter, keeping_worker
from . import transactions
from .records import STATUSES, Message, Node, Status, TeamRun, message_table, nodes, owner_of

Timeout = float | str | timedelta | None

RUN_VARIABLE, NODE_VARIABLE = "ADK_EXEC_RUN", "ADK_EXEC_NODE"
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
    found = _read_run(db, run)
    if not (db.is_local or db.is_in_worker):
        for row in db.rows(nodes.select().where(nodes.c.run == run)):
            if row.job.get("worktree") and Submission.from_json(row.submission).is_from_here:
                run_blocking(transfer.collect_or_warn(db, owner_of(run, row.name)))
    return found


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

    def write(connection: sa.Connection) -> Node:
        transactions.update_node(db, connection, run, node, status=status)
        row = transactions.lock_existing(connection, run, node)
        return Node.of(row, None, transactions.dependencies_of(connection, run).get(node, ()))

    return db.run(write)


async def amessage(
    run: str, node: str, prompt: str, *, wait: bool = True, timeout: Timeout = None
) -> Message:
    """Queue a prompt for a node and, unless `wait` is False, return its reply or raise its error.

        print(teams.message("auth", "worker-1", "Add token refresh").reply)

    Ctrl-C or cancellation withdraws the message. After a timeout it is still delivered.
    """
    caller, id = await Caller.of_this_process(run), os.urandom(8).hex()
    is_withdrawn = threading.Event()

    def withdraw() -> None:
        # By the node's lock, this comes after a transaction that is storing the message.
        caller.db.run(lambda connection: transactions.lock_node(connection, run, node))
        transactions.cancel_messages(caller.db, message_table.c.id == id)

    try:
        return await caller.message(
            node, prompt, wait=wait, timeout=timeout, id=id, is_withdrawn=is_withdrawn
        )
    except asyncio.CancelledError:
        is_withdrawn.set()
        if not await ends_within(CLEAN_UP_SECONDS, withdraw):
            _log.warning("the database does not answer, so the message may still be delivered")
        raise


async def wait_async(run: str, *, timeout: Timeout = None) -> TeamRun:
    """Wait until no node is starting or busy, and return the nodes that were waited for.

    Called from inside a node, it leaves out that node and its lead.
    """
    return await (await Caller.of_this_process(run)).wait(timeout)


message, wait = blocking(amessage), blocking(wait_async, "wait")
alist_all, aview = threaded(list_all), threaded(view)
amessages, amark = threaded(messages), threaded(mark)


def check_message(prompt: object) -> None:
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError("there is nothing to send: the prompt must be text that is not blank")


def environment_key(run: str, sender: str | None) -> str:
    """The key under which a worker keeps a sender's environment, in which its messages run."""
    return f"team/{run}/{sender or ''}"


@dataclass
class Caller:
    """Whoever sends messages and waits: a node of the run, or the user if `name` is None."""

    db: Database
    run: str
    name: str | None
    variables: Mapping[str, str] = field(default_factory=dict)
    """Those that a lead in the foreground was given."""

    @classmethod
    async def of_this_process(cls, run: str) -> Caller:
        is_inside = os.environ.get(RUN_VARIABLE) == run
        name = os.environ.get(NODE_VARIABLE) if is_inside else None
        return cls(await in_detached_thread(database), run, name)

    async def message(
        self,
        node: str,
        prompt: str,
        *,
        wait: bool,
        timeout: Timeout = None,
        id: str | None = None,
        is_withdrawn: threading.Event | None = None,
    ) -> Message:
        check_message(prompt)
        db, seconds, id = self.db, check_option("timeout", timeout), id or os.urandom(8).hex()
        if node not in (known := (await aview(self.run)).nodes):
            raise ConfigError(unknown("node", node, known))
        if wait and node in self._blocked_nodes(known):
            raise ConfigError(f"{node} cannot reply until {self.name}'s turn is over; use --async")
        environments = self._environments(id)
        submission, upload = await self._submission_for(node, environments[id])

        def send(connection: sa.Connection) -> Row:
            fields = {"sender": self.name, "prompt": stored.storable(prompt), "state": "queued"}
            receiver = transactions.lock_existing(connection, self.run, node)
            if is_withdrawn and is_withdrawn.is_set():  # Its thread has outlasted a cancellation.
                raise ConfigError("the message is withdrawn")
            upload.record(connection)
            return transactions.add_message(
                db, connection, receiver, id, submission=submission.to_json(), **fields
            )

        await in_detached_thread(ensure_worker, db, environments)
        sent = Message.of(await db.arun(send))
        if not wait:
            return sent
        query, reporter = (
            message_table.select().where(message_table.c.id == id),
            ObstacleReporter(node),
        )
        async with (
            _time_limit(seconds, f"{node} has not replied yet, and keeps the message"),
            keeping_worker(db, environments),
        ):
            while sent.state in ("queued", "running"):
                await asyncio.sleep(POLL_SECONDS)
                if not (found := await db.arows(query)):
                    raise ConfigError(f"the run {self.run} has been removed")
                sent = Message.of(found[0])
                reporter.see(
                    await in_detached_thread(_obstacle_of, db, self.run, node, Obstacles(db))
                )
        await transfer.collect(db, owner_of(self.run, node))
        if sent.state == "failed":
            raise _ERRORS.get(sent.error_kind or "", RunError)(f"{node}: {sent.error}")
        return sent

    async def wait(self, timeout: Timeout = None) -> TeamRun:
        reporters: dict[str, ObstacleReporter] = {}
        async with (
            _time_limit(check_option("timeout", timeout), f"{self.run} is still at work"),
            contextlib.AsyncExitStack() as stack,
        ):
            while True:
                team = (await aview(self.run)).nodes
                blocked = self._blocked_nodes(team)
                others = {name: node for name, node in team.items() if name not in blocked}
                if not any(node.is_active for node in others.values()):
                    return TeamRun(self.run, others)
                if not reporters:
                    await stack.enter_async_context(keeping_worker(self.db, self._environments()))
                for name, node in others.items():
                    reporters.setdefault(name, ObstacleReporter(name)).see(node.obstacle)
                await asyncio.sleep(POLL_SECONDS)

    def _blocked_nodes(self, team: dict[str, Node]) -> set[str | None]:
        """The nodes whose turn may be waiting for this call: the caller and its lead."""
        itself = team.get(self.name or "")
        return {itself.name, itself.lead} if itself else set()

    def _environments(self, *message_ids: str) -> Environments:
        environment = environment_with(self.db, self.variables)
        return dict.fromkeys([environment_key(self.run, self.name), *message_ids], environment)

    async def _submission_for(
        self, node: str, environment: Mapping[str, str]
    ) -> tuple[Submission, transfer.Upload]:
        db = self.db
        if db.is_in_worker:
            process = settings.environment().get(attributes.VARIABLE)
            return Submission(process=process), transfer.Upload(db)
        [row] = await db.arows(nodes.select().where(transactions.is_node(self.run, node)))
        defined = Submission.from_json(row.submission)
        if db.is_local and (differing := defined.differing(environment)):
            raise ConfigError(
                f"{node} was started with a value of {', '.join(differing)} that this command "
                "does not have; export that value, or start the node again with another"
            )
        submission = Submission.of_this_process({}, is_local=db.is_local)
        if row.job.get("worktree") and defined.is_from_here:
            return await transfer.send(db, owner_of(self.run, node), row.job, submission)
        return submission, transfer.Upload(db)


def _read_run(db: Database, run: str) -> TeamRun:
    rows, obstacles = db.run(lambda c: transactions.team_nodes(c, run)), Obstacles(db)
    waiting = (row.name for row in rows if row.status in ("starting", "busy"))
    causes = {name: _obstacle_of(db, run, name, obstacles) for name in waiting}
    needed = db.run(lambda connection: transactions.dependencies_of(connection, run))
    team = (Node.of(row, causes.get(row.name), needed.get(row.name, ())) for row in rows)
    return TeamRun(run, {node.name: node for node in team})


def _obstacle_of(db: Database, run: str, name: str, obstacles: Obstacles) -> str | None:
    message = db.run(lambda connection: transactions.oldest_open(connection, run, name))
    if message is None or message.pid is not None:
        return None
    for node in db.rows(nodes.select().where(transactions.is_node(run, name))):
        needed = transactions.needs_of_message(node, message)
        return obstacles.of([transactions.job_id(message)], [message.worker], needed, node.job)
    return None


@contextlib.asynccontextmanager
async def _time_limit(seconds: float | None, state: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds or None):
            yield
    except TimeoutError:
        raise RunTimeoutError(f"timed out after {seconds:g} s: {state}") from None
