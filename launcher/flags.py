"""Flags, made from the library's options and read as Go programs read them."""

from __future__ import annotations

import os
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import click

from adk_exec import ConfigError, SchemaError, contract
from adk_exec.errors import shorten, unknown
from adk_exec.options import SPECS, Group
from adk_exec.places.piped import is_stdin

INSPECTION = "Showing, without a run"
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Flag(click.Option):
    """A flag with the heading that a long help lists it under. Any other flag is a common one."""

    def __init__(self, names: Sequence[str], group: str, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.group = group


class Command(click.Command):
    """Accepts `--flag=true` and `--flag=false` for a switch, and groups a long help's flags."""

    def listed_flags(self, ctx: click.Context) -> list[click.Option]:
        return [p for p in self.get_params(ctx) if isinstance(p, click.Option) and not p.hidden]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from .headings import write_flags

        write_flags(self.listed_flags(ctx), ctx, formatter, last=INSPECTION)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, self._with_plain_switches(ctx, args))
        except click.NoSuchOption as error:
            typed = [
                first.partition("=")[0]
                for first, *_ in with_values(args, taking_values(self.params))
            ]
            name = error.option_name
            if name not in typed:  # Of a word with one dash, click names only a letter.
                name = next((w for w in typed if w[:1] == "-" != w[1:2] and name[1] in w), name)
            self.refuse_flag(ctx, name)

    def refuse_flag(self, ctx: click.Context, name: str) -> NoReturn:
        listed = self.listed_flags(ctx)
        known = [word for f in listed for word in (*f.opts, *f.secondary_opts) if word[1] == "-"]
        by_keyword = {option: spec.flags[0] for option, spec in SPECS.items() if spec.flags}
        ctx.fail(unknown("option", name, known, by_keyword))

    def _with_plain_switches(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {n: p for p in self.params if isinstance(p, click.Option) for n in p.opts}
        plain: list[list[str]] = []
        switches: dict[click.Option, list[int]] = {}
        for words in with_values(args, taking_values(self.params)):
            name, equals, value = words[0].partition("=")
            option = options.get(name)
            if option and option.is_flag:
                is_on = not equals or click.BOOL.convert(value, option, ctx)
                if not (is_on or option.secondary_opts):  # Only leaving it out turns it off.
                    for index in switches.pop(option, ()):
                        plain[index] = []
                    continue
                switches.setdefault(option, []).append(len(plain))
                plain.append([name if is_on else option.secondary_opts[0]])
            else:
                plain.append(words)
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
        return Flag([name, pair], spec.group, default=None, help=spec.help, callback=checked)
    repeats = spec.gather is not None
    return Flag(
        [name, *spec.flags],
        spec.group,
        metavar=spec.metavar,
        multiple=repeats,
        help=spec.help,
        callback=checked,
    )


def text_or_file(
    name: str, metavar: str, help: str, *short: str, group: str = Group.COMMON
) -> list[click.Parameter]:
    """A flag such as `--input`, and `--input-file`. `read_either` reads the pair."""
    flag = f"--{name.replace('_', '-')}"
    return [
        Flag([name, flag, *short], group, metavar=metavar, help=help),
        Flag([f"{flag}-file"], group, metavar="PATH", help="The same from a file; - is stdin."),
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


def read_message(given: dict[str, Any]) -> str:
    """For an agent that is already there: the text of --prompt, of --prompt-file or on stdin."""
    prompt = read_either(given, "prompt")
    if prompt is None and sys.stdin and not sys.stdin.isatty():
        prompt = read_text("-", "the prompt on stdin")
    if not prompt:
        raise ConfigError("there is nothing to send: give --prompt, or a prompt on stdin")
    return prompt


def read_text(path: str, subject: str) -> str:
    path = "-" if is_stdin(path) else path
    if path == "-" and sys.stdin is None:
        raise ConfigError(f"{subject} cannot be read: stdin is closed")
    try:
        return contract.read(sys.stdin.buffer) if path == "-" else contract.read_path(Path(path))
    except contract.DocumentError as problem:
        raise ConfigError(f"{subject} {problem}") from None


def input_flags() -> list[click.Parameter]:
    return text_or_file(
        "input", "TEXT", "The input: JSON, or plain text where that fits.", group=Group.TYPED
    )


def debug_flag() -> click.Option:
    return Flag(["--debug"], Group.OUTPUT, is_flag=True, help="Copy the agent's output to stderr.")


def print_command_flag() -> click.Option:
    return Flag(["--print-command"], INSPECTION, is_flag=True, help="Show the command, and stop.")


def sdk_flag() -> click.Option:
    return Flag(
        ["--sdk-format"],
        Group.OUTPUT,
        type=click.Choice(["json", "ndjson"]),
        help="Print the result or the error as Headless' SDK reads it. With ndjson, a run's trace "
        "comes first.",
    )


def with_values(words: Iterable[str], takes_value: Container[str]) -> Iterator[list[str]]:
    """Each word, with the next if that is its value. `--` comes with all that follows it."""
    remaining = iter(words)
    for word in remaining:
        yield [word, *islice(remaining, None if word == "--" else int(word in takes_value))]


def taking_values(parameters: Iterable[click.Parameter]) -> set[str]:
    valued = (p for p in parameters if isinstance(p, click.Option) and not p.is_flag)
    return {flag for parameter in valued for flag in parameter.opts}


def debug_sinks(is_on: bool) -> dict[str, Any]:
    return {"stdout": sys.stderr.buffer, "stderr": sys.stderr.buffer} if is_on else {}
