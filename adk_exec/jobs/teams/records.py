"""A team's tables, and the public classes that describe their rows."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import sqlalchemy as sa

from ...options.declared import Allow
from ..database import Row, metadata
from ..leases import host_of

Status = Literal["planned", "starting", "busy", "waiting", "idle", "done", "failed", "unknown"]
Coordination = Literal["session", "tmux", "oneshot"]
STATUSES: tuple[Status, ...] = get_args(Status)

nodes = sa.Table(
    "adk_exec_nodes",
    metadata,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("lead", sa.Text),
    sa.Column("leads", sa.Boolean, nullable=False),
    sa.Column("job", sa.JSON, nullable=False),
    sa.Column("coordination", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False, default="planned"),
    sa.Column("session", sa.Text),
    sa.Column("received", sa.Integer, nullable=False, default=0),
    sa.Column("last_message", sa.Text),
    sa.Column("tokens", sa.BigInteger, nullable=False, default=0),
    sa.Column("cost", sa.Float, nullable=False, default=0),
    sa.Column("log", sa.Text),
    sa.Column("updated", sa.Float, nullable=False),
    sa.Column("submission", sa.JSON),
)
message_table = sa.Table(
    "adk_exec_messages",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("node", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("sender", sa.Text),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("worker", sa.Text),
    sa.Column("starts", sa.Integer, nullable=False, default=0),
    # Only for a turn in the foreground: they show whether its command has died.
    sa.Column("host", sa.Text),
    sa.Column("pid", sa.Integer),
    sa.Column("expires", sa.Float),
    sa.Column("reply", sa.Text),
    sa.Column("error", sa.JSON),
    sa.Column("usage", sa.JSON),
    sa.Column("submission", sa.JSON),
    sa.Index("adk_exec_messages_by_node", "run", "node", "number", unique=True),
)
dependencies = sa.Table(
    "adk_exec_node_dependencies",
    metadata,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("node", sa.Text, primary_key=True),
    sa.Column("depends_on", sa.Text, primary_key=True),
)

IS_OPEN = message_table.c.state.in_(("queued", "running"))


def owner_of(run: str, node: str) -> str:
    return f"team/{run}/{node}"


@dataclass(frozen=True)
class Message:
    """A prompt that was sent to a node, with its reply or error once there is one."""

    node: str
    number: int
    """Its place among the node's messages, from 1."""
    sender: str | None
    """A node, or None for the user."""
    prompt: str
    state: Literal["queued", "running", "done", "failed"]
    reply: str | None
    error: str | None
    error_kind: str | None
    usage: dict[str, Any] | None
    host: str | None = None
    """The machine that ran it."""

    @classmethod
    def of(cls, row: Row) -> Message:
        error = row.error or {}
        outcome = (row.reply, error.get("message"), error.get("kind"), row.usage)
        host = row.host or host_of(row.worker)
        return cls(row.node, row.number, row.sender, row.prompt, row.state, *outcome, host)


@dataclass(frozen=True)
class Node:
    """One agent of a team run, as it was when it was read."""

    name: str
    backend: str
    role: str | None
    allow: Allow
    coordination: Coordination
    lead: str | None
    """The node in whose team it is."""
    status: Status
    received: int
    last_message: str | None
    """Its latest reply or, after a failure, the error."""
    tokens: int
    cost: float
    session: str | None
    """The CLI's own id for its conversation, or the name of its tmux session."""
    log: Path | None
    obstacle: str | None = None
    """What keeps its queued or running message from making progress."""
    depends_on: tuple[str, ...] = ()
    """The nodes whose work it builds on. They are shown to you and to a lead, and delay nothing."""

    @classmethod
    def of(cls, row: Row, obstacle: str | None = None, depends_on: tuple[str, ...] = ()) -> Node:
        return cls(
            name=row.name,
            backend=row.job["backend"],
            role=row.job.get("role"),
            allow=row.job["allow"],
            coordination=row.coordination,
            lead=row.lead,
            status=row.status,
            received=row.received,
            last_message=row.last_message,
            tokens=row.tokens,
            cost=round(row.cost, 10),
            session=row.session,
            log=row.log and Path(row.log),
            obstacle=obstacle,
            depends_on=depends_on,
        )

    @property
    def is_active(self) -> bool:
        """Whether it has a message that is queued or running."""
        return self.status in ("starting", "busy")


@dataclass(frozen=True)
class TeamRun:
    """A named set of agents, which are its nodes."""

    name: str
    nodes: dict[str, Node]
