"""An ADK agent as a command line: `launch(agent)` and `adk-exec launch`."""

from __future__ import annotations

import contextlib
import json
import sys
from typing import Any

import click

from . import flags
from .app import App, run
from .exits import until_signalled
from .serving import quiet_adk
from .stdin import warning_if_unread


class _AgentCommand(flags.Command):
    others: click.Group

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_epilog(ctx, formatter)
        self.others.format_commands(ctx, formatter)


def agent_command(agent: Any, others: click.Group) -> click.Command:
    def answer(print_schema: bool, debug: bool, **given: Any) -> None:
        from adk_exec import adk

        if print_schema:
            takes, gives = adk.schemas_of(agent)
            click.echo(json.dumps({"input": takes.document, "output": gives.document}, indent=2))
            return
        text = flags.read_either(given, "input")
        quiet_adk(debug)
        advice = "--input-file - reads it" if text is not None else None
        with adk.overriding(**given, **flags.debug_sinks(debug)), warning_if_unread(advice):
            printed = until_signalled(adk.ask(agent, text))
        click.echo(printed.encode(errors="backslashreplace"))

    command = _AgentCommand(
        agent.name,
        callback=answer,
        help=f"{getattr(agent, 'root_agent', agent).description}\n\nPrints the answer as JSON.",
        epilog="\b\nExample:\n  --input 'Review the last commit' --timeout 10m",
        params=[
            *flags.input_flags(),
            *flags.option_flags(["run_dir", "timeout"]),
            flags.debug_flag(),
            click.Option(["--print-schema"], is_flag=True, help="Print both schemas, and stop."),
        ],
        context_settings=others.context_settings,
    )
    command.others = others
    return command


@click.command(
    "launch",
    context_settings={"allow_interspersed_args": False},
    epilog="\b\nExamples:\n  adk-exec launch reviewer.py --input 'Review the last commit'\n"
    "  adk-exec launch reviewer.py web",
)
@click.argument("target", metavar="FILE[:NAME]")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def launch_command(target: str, arguments: tuple[str, ...]) -> None:
    """Run or serve an agent from a Python or YAML file.

    Without NAME, it is the file's `app`, `root_agent` or `agent`, or else its only agent.
    What follows goes to the agent's own command line, which has the commands console, web, api,
    a2a and mcp; try --help there.
    """
    from adk_exec.adk import load_agent

    sys.argv[1:] = arguments
    # Like a script, the file gets no __pycache__ beside it.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        # Under mcp, stdout is the protocol's, and a file may print as it loads.
        with contextlib.redirect_stdout(sys.stderr if arguments[:1] == ("mcp",) else sys.stdout):
            agent = load_agent(target)
    finally:
        sys.dont_write_bytecode = before
    run(App(agent), arguments, f"adk-exec launch {target}")
