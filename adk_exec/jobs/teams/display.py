"""A run as text, for a person's terminal and for an orchestrator alike."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ...errors import shorten
from ...usage import format_cost
from ..machine import host_name
from .records import Message, Node, TeamRun

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def strip_control_chars(text: str) -> str:
    """Replace each character of an agent's text that could control a terminal with U+FFFD."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def render(run: TeamRun) -> str:
    """The run as a tree of leads and their teams, as `adk-exec run view` prints it."""
    return strip_control_chars("\n".join([run.name, *_tree_lines(run, None, "")]))


def replies(run: TeamRun) -> str:
    """Each node's status and its last message in full, as text."""
    parts = (_quoted(f"{n.name}: {n.status}", n.last_message) for n in run.nodes.values())
    return strip_control_chars("\n".join(parts))


def transcript(messages: Sequence[Message]) -> str:
    """A node's messages and its replies to them, as text."""
    parts = []
    for message in messages:
        where = f" on {message.host}" if message.host not in (None, host_name()) else ""
        parts.append(_quoted(f"{message.number}. from {message.sender or 'you'}", message.prompt))
        parts.append(
            _quoted(f"{message.number}. {message.state}{where}", message.reply or message.error)
        )
    return strip_control_chars("\n".join(parts) or "no messages")


def _quoted(heading: str, text: str | None) -> str:
    # Indented, so that a reply cannot pass for another node's heading.
    return "\n".join([heading, *(f"  {line}" for line in (text or "").splitlines())])


def _tree_lines(run: TeamRun, lead: str | None, indent: str) -> Iterator[str]:
    team = [node for node in run.nodes.values() if node.lead == lead]
    for node in team:
        fork, stem = ("└─ ", "   ") if node is team[-1] else ("├─ ", "│  ")
        kind = "/".join(filter(None, [node.backend, node.role]))
        yield f"{indent}{fork}{node.name}  {node.status}  ({kind}, {node.allow})"
        leads = any(other.lead == node.name for other in run.nodes.values())
        yield from (f"{indent}{stem}{'│' if leads else ' '} {line}" for line in _details(node))
        yield from _tree_lines(run, node.name, indent + stem)


def _details(node: Node) -> Iterator[str]:
    if node.depends_on:
        yield f"depends on: {', '.join(node.depends_on)}"
    if node.obstacle:
        yield f"waiting: {node.obstacle}"
    if node.last_message:
        yield f"last: {shorten(' '.join(node.last_message.split()), 100)}"
    if node.tokens:
        yield f"usage: {node.tokens:,} tokens" + (
            f", {format_cost(node.cost)}" if node.cost else ""
        )
    if node.log and node.log.exists():
        yield f"log: {node.log}"
    if node.coordination == "tmux" and node.session:
        yield f"attach: adk-exec attach {node.session}"
