"""The commands of a lead: view, mark, message and wait, in its own run and nowhere else."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Awaitable, Callable
from typing import Any

import click

from ...errors import ConfigError, ExecError, exit_code_for, unknown
from ...host import Tool
from . import api
from .display import render, replies, strip_control_chars, transcript
from .membership import ALLOW_LEVELS
from .records import STATUSES, Status

_RUN, _NODE = click.Argument(["run"]), click.Argument(["node"])
_TIMEOUT = click.Option(["--timeout"])
_PARAMETERS: dict[str, list[click.Parameter]] = {
    "view": [
        _RUN,
        click.Argument(["node"], required=False),
        click.Option(["--json", "as_json"], is_flag=True),
    ],
    "mark": [_RUN, _NODE, click.Option(["--status"], required=True)],
    "message": [
        _RUN,
        _NODE,
        click.Option(["--prompt", "-p"]),
        click.Option(["--prompt-file"]),
        click.Option(["--async", "in_background"], is_flag=True),
        _TIMEOUT,
    ],
    "wait": [_RUN, _TIMEOUT],
}
COMMANDS = tuple(_PARAMETERS)

_DESCRIPTIONS = {
    "message": "Give a teammate a task, and get its reply.",
    "wait": "Wait until no teammate is at work, and get the last reply of each.",
    "view": "Show the team or, given a node, all of its messages and replies.",
    "mark": "Set a node's status.",
}


class LeadCommands:
    def __init__(self, caller: api.Caller) -> None:
        self._caller, self._run = caller, caller.run

    def usage(self, program: str) -> str:
        """How to give the commands from a shell."""
        run = self._run
        lines = {
            f"message {run} NODE --prompt 'TASK'": _DESCRIPTIONS["message"],
            f"message {run} NODE --prompt 'TASK' --async": "The same, but return at once.",
            f"wait {run}": f"{_DESCRIPTIONS['wait']} If it is cut short, run it again.",
            f"view {run} [NODE]": _DESCRIPTIONS["view"],
            f"mark {run} NODE --status done": _DESCRIPTIONS["mark"],
        }
        return "\n".join(
            f"{program} run {words}\n    {description}" for words, description in lines.items()
        )

    def tools(self) -> list[Tool]:
        """The commands as lent tools, for a CLI that has no shell to use."""
        text = {"type": "string"}
        switch = {"type": "boolean", "description": "Return at once; team_wait gets the reply."}
        return [
            _tool(self._message, "message", {"node": text, "prompt": text}, in_background=switch),
            _tool(self._wait, "wait", {}),
            _tool(self._view, "view", {}, node=text),
            _tool(self._mark, "mark", {"node": text, "status": text | {"enum": list(STATUSES)}}),
        ]

    async def serve(self, words: list[str], stdin: str | None) -> tuple[int, str, str]:
        """Run one relayed command line, and return its exit code, stdout and stderr."""
        usage = self.usage("adk-exec")
        if words[-1:] in (["--help"], ["-h"]) and len(words) <= 3:
            return 0, f"{usage}\n", ""
        try:
            if len(words) < 2 or words[0] != "run" or words[1] not in COMMANDS:
                raise ConfigError(f"a lead has only these commands:\n{usage}")
            command = click.Command(words[1], params=_PARAMETERS[words[1]], add_help_option=False)
            given = dict(command.make_context(words[1], words[2:]).params)
            if given.pop("run") != self._run:
                raise ConfigError(f"this node can reach only its own run, {self._run}")
            if (path := given.pop("prompt_file", None)) is not None:
                if path != "-":  # We could read files that the agent may not.
                    raise ConfigError("a lead gives --prompt, or --prompt-file - with stdin")
                given["prompt"] = stdin
            if words[1] == "wait":
                run = await self._caller.wait(given["timeout"])
                has_failed = any(node.status == "failed" for node in run.nodes.values())
                return int(has_failed), f"{replies(run)}\n", ""
            return 0, await getattr(self, f"_{words[1]}")(**given) + "\n", ""
        except click.ClickException as error:
            return 2, "", strip_control_chars(f"adk-exec: {error.format_message()}\n{usage}\n")
        except ExecError as error:
            return exit_code_for(error), "", strip_control_chars(f"adk-exec: {error}\n")

    async def _message(
        self, node: str, prompt: str, in_background: bool = False, timeout: str | None = None
    ) -> str:
        team = (await api.aview(self._run)).nodes
        if node not in team:
            raise ConfigError(unknown("node", node, team))
        lead, other = team[self._caller.name or ""], team[node]
        if other.name == lead.name:
            raise ConfigError(f"{node} is this node; name a teammate")
        if other.lead != lead.name and ALLOW_LEVELS.index(other.allow) > ALLOW_LEVELS.index(
            lead.allow
        ):
            raise ConfigError(f"{node} may do more than {lead.name}, and is not in its team")
        sent = await self._caller.message(node, prompt, wait=not in_background, timeout=timeout)
        if in_background:
            return f"message {sent.number} is queued for {node}"
        return strip_control_chars(sent.reply or "")

    async def _wait(self) -> str:
        return replies(await self._caller.wait())

    async def _view(self, node: str | None = None, as_json: bool = False) -> str:
        if node:
            found = await api.amessages(self._run, node)
            return json.dumps([vars(one) for one in found]) if as_json else transcript(found)
        run = await api.aview(self._run)
        return json.dumps(dataclasses.asdict(run), default=str) if as_json else render(run)

    async def _mark(self, node: str, status: Status) -> str:
        return f"{node}: {(await api.amark(self._run, node, status)).status}"


def _tool(
    function: Callable[..., Awaitable[str]], name: str, required: dict[str, Any], **optional: Any
) -> Tool:
    schema = {"type": "object", "properties": required | optional, "required": list(required)}
    return Tool(f"team_{name}", _DESCRIPTIONS[name], schema, lambda given: function(**given))
