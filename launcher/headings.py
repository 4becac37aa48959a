"""Writing long lists of flags and commands under headings. Only --help loads this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import click

from adk_exec.options import Group

_MOST_UNGROUPED = 12


def write_flags(
    flags: Sequence[click.Option], ctx: click.Context, formatter: click.HelpFormatter, *, last: str
) -> None:
    """The options' own headings come first, and the heading `last` ends the list."""
    sections: dict[str, list[tuple[str, str]]] = {group: [] for group in Group}
    for flag in flags:
        heading = getattr(flag, "group", Group.COMMON) if flags[_MOST_UNGROUPED:] else "Options"
        if record := flag.get_help_record(ctx):
            sections.setdefault(heading, []).append(record)
    sections[last] = sections.pop(last, [])
    _write(sections, formatter)


def write_commands(
    commands: Mapping[str, Mapping[str, click.Command]], formatter: click.HelpFormatter
) -> None:
    """`commands` has them by heading, and then by name."""
    sections = {
        heading: [(name, command.get_short_help_str(200)) for name, command in members.items()]
        for heading, members in commands.items()
    }
    _write(sections, formatter)


def _write(sections: Mapping[str, list[tuple[str, str]]], formatter: click.HelpFormatter) -> None:
    longest = max(len(name) for rows in sections.values() for name, _ in rows)
    width = min(longest, 26)  # One for all the sections, so that their descriptions line up.
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), text) for name, text in rows], width)
