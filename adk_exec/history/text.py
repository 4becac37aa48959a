"""A record for a terminal. An agent's text is indented, so it cannot pass for a line of ours."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..errors import escaped, shorten
from . import wording
from .queries import find_run, follow_run
from .reading import Entry, RunRecord

_DETAIL_LINES = 6
_LINE_CHARACTERS = 200


def to_text(run: RunRecord) -> str:
    """What `history show` prints. No character in it can send a command to a terminal."""
    return "\n".join([*_request_lines(run), *_timeline_lines(run.timeline), *_outcome_lines(run)])


def follow_text(run: RunRecord) -> Iterator[str]:
    """Yield the lines of `to_text` as the run goes on, until it has ended."""
    yield from _request_lines(run)
    yield from _timeline_lines(follow_run(run.id))
    yield from _outcome_lines(find_run(run.id))


def _request_lines(run: RunRecord) -> Iterator[str]:
    yield f"Run {escaped(run.id)}"
    yield from _facts(wording.request_facts(run))
    yield ""


def _timeline_lines(entries: Iterable[Entry]) -> Iterator[str]:
    for step in wording.steps(entries):
        head = f"{step.seconds:8.1f}s  {step.label:<9}"
        yield from _beside(" " * len(head) if step.continues else head, step.text)
        lines = step.detail.rstrip().splitlines()
        if (more := len(lines) - _DETAIL_LINES) > 1:
            half = _DETAIL_LINES // 2
            lines[half:-half] = [f"… {more:,} more lines"]
        for line in lines:
            yield from _beside(" " * len(head) + "  ", shorten(line, _LINE_CHARACTERS))


def _outcome_lines(run: RunRecord) -> Iterator[str]:
    yield ""
    yield wording.verdict(run)
    facts = wording.outcome_facts(run)
    if run.checks:
        facts.append(("Checks", "\n".join(escaped(check.summary) for check in run.checks)))
    if changes := run.changes:
        facts.append(("Changes", wording.changed_files(changes)))
        if changes["id"] and changes["files"]:
            facts.append(("Diff", f"adk-exec changes show {changes['id']}"))
    yield from _facts(facts)


def _facts(facts: list[tuple[str, str]]) -> Iterator[str]:
    for name, text in facts:
        yield from _beside(f"  {name:<14}", text.rstrip())


def _beside(head: str, text: str) -> Iterator[str]:
    for line in text.replace("\r\n", "\n").split("\n"):
        yield (head + escaped(line, allowed="\t")).rstrip()
        head = " " * len(head)
