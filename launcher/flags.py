"""Flags, made from the library's options and read as Go programs read them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import click

from adk_exec import ConfigError, SchemaError, contract
from adk_exec.errors import shorten
from adk_exec.options import SPECS
from adk_exec.places.piped import is_stdin


class Command(click.Command):
    """Accepts `--flag=true` and `--flag=false` for a switch."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, self._with_plain_switches(ctx, args))

    def _with_plain_switches(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {n: p for p in self.params if isinstance(p, click.Option) for n in p.opts}
        words = iter(args)
        plain: list[list[str]] = []
        switches: dict[click.Option, list[int]] = {}
        for word in words:
            name, equals, value = word.partition("=")
            option = options.get(name)
            if option and option.is_flag:
                is_on = not equals or click.BOOL.convert(value, option, ctx)
                if not (is_on or option.secondary_opts):  # Only leaving it out turns it off.
                    for index in switches.pop(option, ()):
                        plain[index] = []
                    continue
                switches.setdefault(option, []).append(len(plain))
                plain.append([name if is_on else option.secondary_opts[0]])
            elif word == "--":
                plain.append([word, *words])
            else:
                plain.append([word, *islice(words, 1 if option and not equals else 0)])
        return [word for group in plain for word in group]


def option_flags(names: Iterable[str]) -> list[click.Parameter]:
    return [_flag(name) for name in names if SPECS[name].flags]


def _flag(name: str) -> click.Option:
    spec = SPECS[name]

    def checked(ctx: click.Context, parameter: click.Parameter, value: Any) -> Any:
        if value is None or value == ():
            return None
        try:
            return spec.check(spec.gather(value) if spec.gather else value)
        except ValueError as problem:
            raise ConfigError(f"{spec.flags[0]} {problem}") from None

    if spec.metavar is None:
        pair = f"{spec.flags[0]}/--no-{spec.flags[0].removeprefix('--')}"
        return click.Option([name, pair], default=None, help=spec.help, callback=checked)
    repeats = spec.gather is not None
    return click.Option(
        [name, *spec.flags],
        metavar=spec.metavar,
        multiple=repeats,
        help=spec.help,
        callback=checked,
    )


def text_or_file(name: str, metavar: str, help: str, *short: str) -> list[click.Parameter]:
    """A flag such as `--input`, and `--input-file`. `read_either` reads the pair."""
    flag = f"--{name.replace('_', '-')}"
    return [
        click.Option([name, flag, *short], metavar=metavar, help=help),
        click.Option([f"{flag}-file"], metavar="PATH", help="The same from a file; - is stdin."),
    ]


def read_either(given: dict[str, Any], name: str) -> str | None:
    """Take both flags of a pair out of `given`, and return the text of the one that was used."""
    text: str | None = given.pop(name)
    path, flag = given.pop(f"{name}_file"), f"--{name.replace('_', '-')}"
    if path is None:
        if text is not None:
            _check_is_no_path(flag, text)
        return text
    if text is not None:
        raise ConfigError(f"give {flag} or {flag}-file, not both")
    subject = f"{flag}-file {shorten(path)}"
    if path != "-" and _is_text(path) and not os.path.lexists(path):
        raise ConfigError(
            f"{subject} cannot be read: it is not a file; {flag} takes the text itself"
        )
    text = read_text(path, subject)
    if name == "prompt" and not text.strip():
        raise ConfigError(f"{subject} is empty")
    return text


def _is_text(value: str) -> bool:
    return value.lstrip().startswith(("{", "[", '"')) or (" " in value and "/" not in value)


def _check_is_no_path(flag: str, text: str) -> None:
    """A path is never a schema. It can be a prompt or an input, so there it is only a warning."""
    path = text.removeprefix("@")
    hint = f"{flag} takes the text itself; to read a file, give {flag}-file {path}"
    is_file = os.path.isfile(path)  # noqa: PTH113 - Path's own raises on a long name
    if flag.endswith("schema"):
        is_like_a_path = is_file or path == "-" or "." in path or "/" in path
        if is_like_a_path and not text.lstrip("\ufeff \t\r\n").startswith(("{", "[", "'")):
            raise SchemaError(hint)
    elif text == "-" or (
        is_file and (path.endswith(".json") or (flag, path) == ("--prompt", text))
    ):
        click.echo(f"adk-exec: {hint}", err=True)


def read_text(path: str, subject: str) -> str:
    path = "-" if is_stdin(path) else path
    if path == "-" and sys.stdin is None:
        raise ConfigError(f"{subject} cannot be read: stdin is closed")
    try:
        return contract.read(sys.stdin.buffer) if path == "-" else contract.read_path(Path(path))
    except contract.DocumentError as problem:
        raise ConfigError(f"{subject} {problem}") from None


def input_flags() -> list[click.Parameter]:
    return text_or_file("input", "TEXT", "The input: JSON, or plain text where that fits.")


def debug_flag() -> click.Option:
    return click.Option(["--debug"], is_flag=True, help="Copy the agent's output to stderr.")


def debug_sinks(is_on: bool) -> dict[str, Any]:
    return {"stdout": sys.stderr.buffer, "stderr": sys.stderr.buffer} if is_on else {}
