"""A record as one web page, which loads nothing and runs no script."""

from __future__ import annotations

import dataclasses
import html
import os
import re
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from ..errors import ConfigError, escaped
from ..files import write_atomically
from . import wording
from .reading import RunRecord
from .wording import Step

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_TONES = {"ok": "good", "running": "quiet"}
_OPEN_LINES = 6


def to_html(run: RunRecord) -> str:
    """A self-contained page with the outcome, the checks, the diff and the timeline."""
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Run {_text(run.id)}: {_text(run.status)}</title><style>{style}</style>",
        f'<header class="{_TONES.get(run.status, "bad")}"><h1>{wording.verdict(run)}</h1>',
        f"<p>Run {_text(run.id)}, by {_text(run.backend)}</p></header>",
        _facts(wording.outcome_facts(run)),
        "<h2>Request</h2>",
        _facts(wording.request_facts(run)),
        "<h2>Checks</h2>",
        *_checks(run),
        "<h2>Changes</h2>",
        *_changes(run.changes),
        '<h2>Timeline</h2><table class="timeline">',
        *map(_row, _whole_steps(run)),
        "</table></html>\n",
    ]
    return "\n".join(parts)


def write_html(run: RunRecord, path: str | os.PathLike[str]) -> None:
    """Put that page in a file that only you can read."""
    try:
        write_atomically(Path(path), to_html(run).encode(), 0o600)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None


def _text(text: str) -> str:
    """Invisible characters are spelt out too, as they can make code read as other code."""
    return html.escape(escaped(text, allowed="\n\t"))


def _facts(facts: list[tuple[str, str]]) -> str:
    rows = (f"<dt>{name}</dt><dd>{_text(text.rstrip())}</dd>" for name, text in facts)
    return f"<dl>{''.join(rows)}</dl>"


def _folded(summary: str, text: str, *, is_open: bool) -> str:
    """`summary` is HTML."""
    if not text.strip():
        return f"<div>{summary}</div>"
    body = _text(text.replace("\r\n", "\n").rstrip())
    opening = "<details open>" if is_open else "<details>"
    return f"{opening}<summary>{summary}</summary><pre>\n{body}</pre></details>"


def _checks(run: RunRecord) -> Iterator[str]:
    if not run.checks:
        yield "<p>No check has a result for the final state of the work.</p>"
    for check in run.checks:
        summary = f'<span class="{"good" if check.passed else "bad"}">{_text(check.summary)}</span>'
        yield _folded(summary, check.output, is_open=not check.passed)


def _changes(changes: dict[str, Any] | None) -> Iterator[str]:
    if changes is None:
        yield "<p>No changes are recorded. The run may still have made some.</p>"
        return
    names = {"Id": changes["id"], "Branch": changes["branch"], "Commit": changes["commit"]}
    conflicts = "\n".join(changes["conflicts"])
    facts = {"Files": wording.changed_files(changes), "Conflicts": conflicts} | names
    yield _facts([(name, text) for name, text in facts.items() if text])
    whole = f" adk-exec changes show {changes['id']} prints all of it." if changes["id"] else ""
    cautions = {
        f"The diff is not in this record.{whole}": changes["files"] and changes["diff"] is None,
        f"This is only the start of the diff.{whole}": changes["is_diff_cut"],
        "The changes contain a secret, which stands here as ***.": changes["is_diff_masked"],
        "The diff leaves out the work in nested repositories, whose names end with a slash.": any(
            name.endswith("/") for name in changes["files"]
        ),
    }
    yield from (f'<p class="caution">{_text(text)}</p>' for text in cautions if cautions[text])
    for patch in filter(None, re.split(r"(?m)^(?=diff --git )", changes["diff"] or "")):
        title, _, body = patch.partition("\n")
        body = re.sub(r"(?ms)^GIT binary patch$.*", "This file is binary, and is not shown.", body)
        yield f'<details open class="diff"><summary>{_text(title)}</summary>'
        yield f"<pre>{''.join(_diff_lines(body))}</pre></details>"


def _diff_lines(body: str) -> Iterator[str]:
    is_in_hunk = False
    for line in body.removesuffix("\n").split("\n"):
        is_in_hunk = is_in_hunk or line.startswith("@@")
        kinds = {"+": "added", "-": "removed", " ": "same"} if is_in_hunk else {}
        yield f'<span class="{kinds.get(line[:1], "quiet")}">{_text(line)}\n</span>'


def _whole_steps(run: RunRecord) -> list[Step]:
    whole: list[Step] = []
    for step in wording.steps(run.timeline):
        if step.continues:
            whole[-1] = dataclasses.replace(whole[-1], text=f"{whole[-1].text}\n{step.text}")
        else:
            whole.append(step)
    return whole


def _row(step: Step) -> str:
    is_short = step.detail.count("\n") < _OPEN_LINES and len(step.detail) < 100 * _OPEN_LINES
    text = f'<span class="{step.tone}">{_text(step.text.strip())}</span>'
    body = _folded(text, step.detail, is_open=is_short)
    return f"<tr><td>{step.seconds:.1f} s</td><th>{step.label}</th><td>{body}</td></tr>"
