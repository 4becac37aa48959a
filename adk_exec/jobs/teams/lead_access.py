"""Giving a lead the narrowest access to its team that its CLI allows, and telling it how.

Under `yolo`, every lead gets the commands `run message`, `run wait`, `run view` and `run mark`.
Under `edit`, codex gets them inside its sandbox, and claude by a rule in `allowed_commands`. That
rule lifts claude's time limit on shell commands, so set `timeout`. Any other lead, and one with a
fallback, gets the lent tools `team_message`, `team_wait`, `team_view` and `team_mark`. A CLI that
takes no lent tools is refused.

The commands do not open the database. They relay through a folder in the temporary directory, named
by `ADK_EXEC_MAILBOX`, to the process that runs the lead. Any process of the user's that can write
there can act as the lead, and that includes a codex teammate under `edit`.
"""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import AsyncIterator
from typing import Any, Literal

from ... import settings
from ...backends import backend_names, get_backend
from ...config import Config
from ...errors import ConfigError
from ...options import Options
from . import api, mailbox
from .lead_commands import COMMANDS, LeadCommands
from .records import TeamRun


def access_method(options: Options, *, has_team: bool) -> Literal["shell", "tools"] | None:
    """How this lead can reach its team. If it cannot, raise, or return None if it has no team."""
    backend = get_backend(options.backend or "")
    options, capabilities = Config.load().applied(options, backend), backend.capabilities
    # An allow rule matches a command's exact text, and a model may quote a path in any way.
    has_rule = _takes_rules(options) and _needs_no_quoting(str(settings.home()))
    allow = options.allow or "edit"
    has_shell = allow == "yolo" or (
        allow == "edit" and (capabilities.has_sandboxed_shell or has_rule)
    )
    # A fallback gets the lent tools too, but would not get the allow rule.
    if has_shell and (allow == "yolo" or not options.fallback):
        return "shell"
    if allow == "none" and has_team:
        raise ConfigError("a lead needs tools to reach its team; give it --allow read-only")
    if "tools" in capabilities.options and allow != "none":
        return "tools"
    if not has_team:
        return None
    others = [name for name in backend_names() if "tools" in get_backend(name).capabilities.options]
    raise ConfigError(
        f"{backend.name} cannot reach a team under {allow}: it has no safe shell, and takes no "
        f"lent tools. Lead with one of {', '.join(others)}, with --team {backend.name}/worker, "
        "or give --allow yolo"
    )


@contextlib.asynccontextmanager
async def team_access(caller: api.Caller, options: Options) -> AsyncIterator[dict[str, Any]]:
    """Yield the options to add for one turn. Their `prompt` has only the text about the team."""
    run, commands = await api.aview(caller.run), LeadCommands(caller)
    has_team = any(node.lead == caller.name for node in run.nodes.values())
    if (method := access_method(options, has_team=has_team)) is None:
        yield {}
    elif method == "tools":
        how = "Reach them with the tools team_message, team_wait, team_view and team_mark."
        tools = [*(options.tools or ()), *commands.tools()]
        yield {"prompt": _team_prompt(run, caller.name, how), "tools": tools}
    else:
        # Not in the temporary directory, where a sandboxed teammate could rewrite it.
        program = settings.state_directory("teams", run.name, f"{caller.name}.bin") / "adk-exec"
        quoted = shlex.quote(str(program))
        how = (
            "Reach them with these shell commands, spelt exactly so, and one at a time:\n"
            + commands.usage(quoted)
        )
        added: dict[str, Any] = {"prompt": _team_prompt(run, caller.name, how)}
        if _takes_rules(options) and _needs_no_quoting(str(program)):
            ours = [f"{program} run {command}" for command in COMMANDS]
            added["allowed_commands"] = [*(options.allowed_commands or ()), *ours]
        async with mailbox.serving(commands.serve, program) as folder:
            yield added | {"env": {mailbox.VARIABLE: str(folder)}}


def _takes_rules(options: Options) -> bool:
    """Not where a rule would change the CLI's protocol, or take away its sandboxed shell."""
    can = get_backend(options.backend or "").capabilities
    if options.allowed_commands or (options.on_permission and can.has_sandboxed_shell):
        return "allowed_commands" in can.options
    return "allowed_commands" in can.options - can.warm_only


def _needs_no_quoting(path: str) -> bool:
    return shlex.quote(path) == path and "," not in path


def _team_prompt(run: TeamRun, name: str | None, how: str) -> str:
    others = [
        f"- {node.name}: {node.role or 'no role'}, run by {node.backend}, {node.allow}"
        + (", remembers no earlier message" if node.coordination == "oneshot" else "")
        + (f", depends on {' and '.join(node.depends_on)}" if node.depends_on else "")
        for node in run.nodes.values()
        if node.name != name
    ]
    return "\n".join(
        [
            f"You are the node {name} in the run {run.name}. Your teammates:",
            *(others or ["- none so far"]),
            how,
            "A teammate does nothing until you message it, and sees only what you send. Several "
            "can work at once, on the same files, so give each its own part. Wait for them all "
            "before your final answer.",
        ]
    )
