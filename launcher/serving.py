"""The commands that serve a launched agent: console, web, api, a2a and mcp."""

from __future__ import annotations

import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Any

import click

from adk_exec import ConfigError, serving

from . import flags
from .exits import until_signalled

_TOKEN_VARIABLE = "ADK_EXEC_SERVER_TOKEN"
_DATABASE_VARIABLE = "ADK_EXEC_SESSION_DB"


def quiet_adk(debug: bool) -> None:
    """ADK logs a traceback for each failure that we report, and warns of its own experiments."""
    if not debug:
        logging.getLogger("google_adk").addHandler(logging.NullHandler())
        logging.getLogger("google_adk").propagate = False
        warnings.filterwarnings("ignore", message=r"\[EXPERIMENTAL\]")


def _command(
    name: str, help: str, example: str, params: list[click.Parameter], action: Callable[..., None]
) -> click.Command:
    @click.pass_obj
    def callback(app: Any, /, debug: bool, **given: Any) -> None:
        if app.agent is None:
            raise ConfigError(f"{name} needs an agent: adk-exec launch FILE {name}")
        quiet_adk(debug)
        action(app.agent, **given, **flags.debug_sinks(debug))

    return flags.Command(
        name,
        callback=callback,
        help=help,
        epilog=f"\b\nExample:\n  {example}",
        params=[*params, *flags.option_flags(["run_dir", "timeout"]), flags.debug_flag()],
    )


def _pop_secret(variable: str) -> str | None:
    """Taken out of the environment, which every agent that we start inherits."""
    return os.environ.pop(variable, "").strip() or None


def _database_flag() -> click.Option:
    def or_variable(ctx: click.Context, parameter: click.Parameter, uri: str | None) -> str | None:
        from_variable = _pop_secret(_DATABASE_VARIABLE)
        return from_variable if uri is None else uri

    return click.Option(
        ["--session-db"],
        metavar="URI",
        callback=or_variable,
        help=f"Keep sessions in a database, such as sqlite:///chat.db. Or {_DATABASE_VARIABLE}.",
    )


def _server(name: str, help: str, example: str) -> click.Command:
    def listen(agent: Any, host: str, port: int, token_file: str | None, **given: Any) -> None:
        token = _pop_secret(_TOKEN_VARIABLE)
        if token_file is not None:
            token = flags.read_text(token_file, f"--token-file {token_file}").strip()
        app = getattr(serving, f"{name}_app")(agent, token=token, **given)
        log = logging.getLogger(serving.__name__)
        log.setLevel(logging.INFO)
        log.addHandler(logging.StreamHandler())
        log.propagate = False
        until_signalled(serving.serve(app, host=host, port=port))

    params: list[click.Parameter] = [
        click.Option(
            ["--host"],
            default="127.0.0.1",
            show_default=True,
            metavar="ADDRESS",
            help="Any but loopback needs a token.",
        ),
        click.Option(["--port"], default=8000, show_default=True, help="0 is any free port."),
        click.Option(
            ["--token-file"],
            metavar="PATH",
            help=f"Holds the token that clients must send. Or {_TOKEN_VARIABLE}.",
        ),
        _database_flag(),
    ]
    return _command(name, help, example, params, listen)


def _chat(agent: Any, **given: Any) -> None:
    try:
        serving.console(agent, **given)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    finally:
        if sys.stdin.isatty():
            click.echo(err=True)  # Or the shell's prompt would follow ours on its line.


console = _command(
    "console",
    "Chat with the agent in the terminal.\n\nCtrl-C stops a turn, and Ctrl-D ends the chat.",
    "adk-exec launch reviewer.py console --work-dir ~/project",
    [
        _database_flag(),
        click.Option(["--session-id"], metavar="ID", help="The stored session to continue."),
    ],
    _chat,
)
web = _server(
    "web",
    "Serve ADK's web UI for the agent.\n\n"
    "With a token, the browser asks for a name and a password: give any name, and the token.",
    "adk-exec launch reviewer.py web --port 8080",
)
api = _server(
    "api",
    "Serve the agent on ADK's HTTP API.",
    "adk-exec launch reviewer.py api --session-db sqlite:///sessions.db",
)
a2a = _server(
    "a2a",
    "Serve the agent over A2A.\n\nIt needs: pip install 'adk-exec[a2a]'",
    "adk-exec launch reviewer.py a2a --host 0.0.0.0 --token-file ~/.reviewer-token",
)
mcp = _command(
    "mcp",
    "Serve the agent as an MCP tool, on stdin and stdout.",
    "claude mcp add reviewer -- adk-exec launch reviewer.py mcp --timeout 10m",
    [],
    lambda agent, **given: until_signalled(serving.serve_mcp(agent, **given)),
)
