"""`--tmux`, `--list`, and the commands `attach`, `send`, `rename` and `kill`."""

from __future__ import annotations

import asyncio
import json
import os
import shlex
import sys
from typing import Any

import click

from adk_exec import ConfigError, RunTimeoutError, tmux
from adk_exec.config import Config
from adk_exec.history import TuiTurn

from . import flags
from .exits import until_signalled
from .inspection import print_table
from .output import say
from .stdin import warning_if_unread
from .tasks import take_task

_OUTPUT_FLAGS = {"native": "--json", "events": "--events", "usage": "--usage", "debug": "--debug"}
_TYPED_MODE_FLAGS = ("input", "input_schema", "output_schema")
_STDIN_ADVICE = "a TUI takes only a prompt, which --prompt-file - reads; --file - needs a plain run"


def run(given: dict[str, Any], *, name: str | None, wait: bool, delete: bool) -> None:
    """A backend's command, with --tmux."""
    for key, flag in _OUTPUT_FLAGS.items():
        if given.pop(key):
            raise ConfigError(f"{flag} cannot be used with --tmux: a TUI has no trace to read")
    if any(given[key] is not None or given[f"{key}_file"] is not None for key in _TYPED_MODE_FLAGS):
        raise ConfigError("--tmux takes a prompt; an input or a schema needs a run without it")
    if given["files"]:
        raise ConfigError("--file cannot be used with --tmux; name the file in the prompt")
    _check_waiting(wait, delete, given["timeout"])
    only_prints, prompt = given.pop("print_command"), take_task(given)
    if not isinstance(prompt, str):
        raise ConfigError("--tmux takes a prompt: give --prompt, or one on stdin")
    tmux.check_prompt(prompt)
    launch = tmux.Launch(name=name, **given)
    if only_prints:
        click.echo(launch.preview().encode(errors="replace"))
    else:
        with warning_if_unread(_STDIN_ADVICE):
            until_signalled(_start(launch, prompt, wait, delete))


async def _start(launch: tmux.Launch, prompt: str, wait: bool, delete: bool) -> None:
    if not wait:  # Nothing would see its outcome, so it has no record.
        await _send_prompt(launch, prompt, wait, delete, None)
        return
    with TuiTurn(prompt, launch.options, launch.run_dir) as turn:
        turn.reply = await _send_prompt(launch, prompt, wait, delete, launch.options.timeout)


def _check_waiting(wait: bool, delete: bool, timeout: float | None) -> None:
    if not wait and (delete or timeout is not None):
        raise ConfigError(f"{'--delete' if delete else '--timeout'} needs --wait")


async def _send_prompt(
    target: tmux.Launch | tmux.TmuxSession,
    prompt: str,
    wait: bool,
    delete: bool,
    timeout: float | None,
) -> str:
    """The reply, if it is waited for."""
    clock = asyncio.get_running_loop().time
    began, message = clock(), ""

    def time_left() -> float | None:
        return max(timeout - (clock() - began), 0.001) if timeout else None

    if isinstance(target, tmux.Launch):
        session = await target.astart()
        for warning in target.warnings:
            say(warning)
    else:
        session = target
    try:
        turn = await session.asend(prompt, timeout=time_left())
        if not delete:
            click.echo(f"{session.name}\nattach: {session.attach_hint}", err=wait)
        if wait:
            message = await session.wait_async(turn, timeout=time_left())
            click.echo(message.encode(errors="backslashreplace"))
    except tmux.BlockedError:
        delete = False  # The error says how to attach.
        raise
    except RunTimeoutError:
        if not delete:
            say(f"{session.name} is still running")
        raise
    finally:
        if delete:
            await session.akill()
    return message


def sessions_of(backend: str | None) -> list[tmux.TmuxSession]:
    return [session for session in tmux.list_sessions() if backend in (None, session.backend)]


def print_sessions(backend: str | None, as_json: bool) -> None:
    found = sessions_of(backend)
    if as_json:
        records = [
            {"name": s.name, "agent": s.backend, "state": s.state, "directory": s.run_dir}
            | {"created": s.created.isoformat(), "active": s.active.isoformat()}
            for s in found
        ]
        click.echo(json.dumps(records, default=str))
        return
    rows = [
        (
            s.name,
            s.backend,
            s.state,
            *(f"{moment.astimezone():%F %T}" for moment in (s.created, s.active)),
            s.run_dir,
        )
        for s in found
    ]
    print_table([("NAME", "AGENT", "STATE", "CREATED", "ACTIVE", "DIRECTORY"), *rows])


@click.command(
    params=[flags.print_command_flag()],
    epilog="\b\nExample:\n  adk-exec attach review\n  adk-exec attach --all",
)
@click.argument("name", required=False)
@click.option("--all", "show_all", is_flag=True, help="Show every session, tiled.")
def attach(name: str | None, show_all: bool, print_command: bool) -> None:
    """Attach to a tmux session: by default, the last one active."""
    if name and show_all:
        raise ConfigError("give a name or --all, not both")
    sessions = [tmux.find(name)] if name else tmux.list_sessions()
    if not sessions:
        raise ConfigError("there is no session to attach to; --tmux starts one")
    if print_command:
        click.echo(
            tmux.preview_attach_all() if show_all else shlex.join(sessions[0].attach_command())
        )
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise ConfigError("attach needs a terminal")
    argv = tmux.attach_all_command() if show_all else sessions[0].attach_command()
    os.execvp(argv[0], argv)


def _send(name: str, wait: bool, delete: bool, timeout: float | None, **given: Any) -> None:
    _check_waiting(wait, delete, timeout)
    session, prompt = tmux.find(name), flags.read_message(given)
    if given["print_command"]:
        if wait:
            raise ConfigError("--wait cannot be used with --print-command, which sends nothing")
        click.echo(session.preview_send(prompt).encode(errors="replace"))
        return
    if wait and timeout is None:
        config = Config.load()
        timeout = (config.general | config.agents.get(session.backend, {})).get("timeout")
    with warning_if_unread(_STDIN_ADVICE):
        until_signalled(_send_prompt(session, prompt, wait, delete, timeout))


send = flags.Command(
    "send",
    callback=_send,
    params=[
        click.Argument(["name"]),
        *flags.text_or_file("prompt", "TEXT", "The message.", "-p"),
        click.Option(["--wait"], is_flag=True, help="Print the turn's final message."),
        click.Option(["--delete"], is_flag=True, help="With --wait, end the session afterwards."),
        *flags.option_flags(["timeout"]),
        flags.print_command_flag(),
    ],
    help="Send a prompt to a tmux session.",
    epilog="\b\nExample:\n  adk-exec send review -p 'Now check the tests' --wait",
)


@click.command(
    params=[flags.print_command_flag()],
    epilog="\b\nExample:\n  adk-exec rename adk-exec-codex-3fa9c1 review",
)
@click.argument("name")
@click.argument("new_name")
def rename(name: str, new_name: str, print_command: bool) -> None:
    """Give a tmux session another name."""
    session = tmux.find(name)
    if print_command:
        click.echo(session.preview_rename(new_name))
        return
    session.rename(new_name)
    click.echo(session.name)


@click.command(epilog="\b\nExample:\n  adk-exec kill review tests")
@click.argument("names", nargs=-1, required=True)
def kill(names: tuple[str, ...]) -> None:
    """End tmux sessions, and all that their agents started."""
    for session in [tmux.find(name) for name in names]:
        until_signalled(session.akill())
