"""Agents that work together: a team run has named nodes, and each takes its messages in order."""

from .api import (
    alist_all,
    amark,
    amessage,
    amessages,
    aview,
    list_all,
    mark,
    message,
    messages,
    view,
    wait,
    wait_async,
)
from .display import render, replies, strip_control_chars, transcript
from .foreground import astart, start
from .mailbox import relay
from .records import STATUSES, Coordination, Message, Node, Status, TeamRun

# The names that were released first.
Run = TeamRun
await_run, draw, inert = wait_async, render, strip_control_chars

__all__ = [
    "STATUSES",
    "Coordination",
    "Message",
    "Node",
    "Run",
    "Status",
    "TeamRun",
    "alist_all",
    "amark",
    "amessage",
    "amessages",
    "astart",
    "aview",
    "await_run",
    "draw",
    "inert",
    "list_all",
    "mark",
    "message",
    "messages",
    "relay",
    "render",
    "replies",
    "start",
    "strip_control_chars",
    "transcript",
    "view",
    "wait",
    "wait_async",
]
