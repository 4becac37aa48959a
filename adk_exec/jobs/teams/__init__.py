"""Agents that work together: a run has named nodes, and each takes its messages in order."""

from .api import (
    alist_all,
    amark,
    amessage,
    amessages,
    aview,
    await_run,
    list_all,
    mark,
    message,
    messages,
    view,
    wait,
)
from .display import draw, inert, replies, transcript
from .foreground import astart, start
from .mailbox import relay
from .records import STATUSES, Coordination, Message, Node, Run, Status

__all__ = [
    "STATUSES",
    "Coordination",
    "Message",
    "Node",
    "Run",
    "Status",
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
    "replies",
    "start",
    "transcript",
    "view",
    "wait",
]
