"""Reading a one-shot command's task from its flags, and from stdin."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from adk_exec import ConfigError, InputError, Invocation, contract
from adk_exec.options import Group, check_option
from adk_exec.places.piped import is_stdin

from . import flags


def task_flags(prompt_help: str) -> list[click.Parameter]:
    return [
        *flags.text_or_file("prompt", "TEXT", prompt_help, "-p"),
        *flags.input_flags(),
        *flags.text_or_file("input_schema", "JSON", "What the input must fit.", group=Group.TYPED),
        *flags.text_or_file(
            "output_schema", "JSON", "What the answer must fit.", group=Group.TYPED
        ),
    ]


def _stdin_readers(given: dict[str, Any]) -> list[str]:
    paths = [(name, path) for name, path in given.items() if name.endswith("_file") and path]
    paths += [("file", path) for path in given.get("files") or ()]
    return [f"--{name.replace('_', '-')}" for name, path in paths if is_stdin(path)]


def take_task(given: dict[str, Any]) -> Invocation | str:
    """Take the task's own flags out of `given`. A string is a prompt for text mode."""
    if len(readers := _stdin_readers(given)) > 1:
        raise ConfigError(f"stdin can be read only once, and {' and '.join(readers)} both name it")
    prompt, text = flags.read_either(given, "prompt"), flags.read_either(given, "input")
    input_schema = check_option("input_schema", flags.read_either(given, "input_schema"))
    output_schema = check_option("output_schema", flags.read_either(given, "output_schema"))
    input_file = Path(given.get("run_dir") or ".", "input.json")
    if given.get("backend") and text is None and not input_schema and not output_schema:
        if prompt is None and not readers and sys.stdin and not sys.stdin.isatty():
            prompt = flags.read_text("-", "the prompt on stdin") or None
        if prompt is not None:
            if input_file.is_file() and not contract.is_ours(input_file):
                click.echo(f"adk-exec: {input_file} is not used; --input-file reads it", err=True)
            return prompt
        if input_file.parent.is_dir() and not input_file.is_file():
            ways = "--prompt or --input" if readers else "--prompt, --input, or a prompt on stdin"
            raise InputError(f"there is no task: give {ways}")
    try:
        if text is not None:
            timeout = check_option("timeout", given.get("timeout"))
            text = contract.from_argument(text, input_schema or contract.DEFAULT_INPUT, timeout)
    except contract.DocumentError as problem:
        raise InputError(f"the input {problem}") from None
    return Invocation(
        system_prompt=prompt,
        input_json=text,
        input_schema=input_schema,
        output_schema=output_schema,
    )
