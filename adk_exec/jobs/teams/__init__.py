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
from .preview import apreview_message, preview_message
from .records import STATUSES, Coordination, Message, Node, Status, TeamRun
from .stopping import acancel, aremove, cancel, remove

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
    "acancel",
    "alist_all",
    "amark",
    "amessage",
    "amessages",
    "apreview_message",
    "aremove",
    "astart",
    "aview",
    "await_run",
    "cancel",
    "draw",
    "inert",
    "list_all",
    "mark",
    "message",
    "messages",
    "preview_message",
    "relay",
    "remove",
    "render",
    "replies",
    "start",
    "strip_control_chars",
    "transcript",
    "view",
    "wait",
    "wait_async",
]
