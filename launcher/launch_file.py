"""`adk-exec launch FILE`: the command line of an agent that a file defines."""

from __future__ import annotations

import contextlib
import sys

import click

from .app import App, run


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
    from adk_exec.adk import load_agent  # ADK is slow to import; --help lists this command.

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
