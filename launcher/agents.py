"""The default command of a launched agent, which runs it once."""

from __future__ import annotations

import json
from typing import Any

import click

from adk_exec import adk

from . import flags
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
        if print_schema:
            input_schema, output_schema = adk.schemas_of(agent)
            click.echo(
                json.dumps(
                    {"input": input_schema.document, "output": output_schema.document}, indent=2
                )
            )
            return
        text = flags.read_either(given, "input")
        quiet_adk(debug)
        advice = "--input-file - reads it" if text is not None else None
        with adk.overriding(**given, **flags.debug_sinks(debug)), warning_if_unread(advice):
            printed = until_signalled(adk.ask(agent, text, on_terminal=True))
        click.echo(printed.encode(errors="backslashreplace"))

    command = _AgentCommand(
        agent.name,
        callback=answer,
        help=f"{getattr(agent, 'root_agent', agent).description}\n\nPrints the answer as JSON.",
        epilog="\b\nExample:\n  adk-exec launch reviewer.py --input 'Review the last commit'",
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
