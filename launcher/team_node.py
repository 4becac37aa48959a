"""The flags that make a one-shot command a node of a team's run."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import click

from adk_exec import ConfigError, ExecRunner, Invocation, Result

from .flags import Flag

if TYPE_CHECKING:
    from adk_exec.jobs.teams import Node

    from .output import Output

_HEADING = "Teams"
_NAMES = ("run", "node", "team", "depends_on", "coordination")


def node_flags() -> list[click.Parameter]:
    return [
        Flag(["--run"], _HEADING, metavar="NAME", help="Record this as a node of a team's run."),
        Flag(["--node"], _HEADING, metavar="NAME", help="Its name there. By default, its role."),
        Flag(
            ["--team"],
            _HEADING,
            metavar="[AGENT/]ROLE[=N]",
            multiple=True,
            help="Teammates for it to lead, such as explorer or codex/worker=3. It repeats.",
        ),
        Flag(
            ["--depends-on"],
            _HEADING,
            metavar="NODE",
            multiple=True,
            help="Record that it builds on this node's work; it does not wait. It repeats.",
        ),
        Flag(
            ["--coordination"],
            _HEADING,
            metavar="WAY",
            help="How nodes take messages: session (the default), tmux or oneshot. Without --run, "
            "tmux is the same as --tmux.",
        ),
    ]


def take_node_flags(given: dict[str, Any]) -> dict[str, Any] | None:
    """Remove the values of `node_flags` from `given`, and return them. None without --run."""
    node_settings = {name: given.pop(name) for name in _NAMES}
    if node_settings["run"] is not None:
        if given["tmux"]:
            raise ConfigError("--tmux cannot be used with --run; give --coordination tmux")
        return node_settings
    if node_settings["coordination"] == "tmux":
        given["tmux"], node_settings["coordination"] = True, None
    for name in (name for name, value in node_settings.items() if value not in (None, ())):
        raise ConfigError(f"--{name.replace('_', '-')} needs --run NAME")
    return None


class NodeRunner(ExecRunner):
    """A runner whose run is recorded as a node. It reports a lead's team on stderr."""

    def __init__(self, node_settings: dict[str, Any], output: Output, **options: Any) -> None:
        super().__init__(**options)
        self._node_settings, self._output = node_settings, output

    async def arun(self, task: Invocation | str, *_: Any, **keywords: Any) -> Result:
        from adk_exec.jobs import teams

        return await teams.astart(
            self, task, **self._node_settings, on_status=self._report_status, **keywords
        )

    def _report_status(self, node: Node) -> None:
        self._output.say(f"{time.strftime('%T')} {node.name}: {node.status}")
