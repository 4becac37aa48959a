"""`adk-exec exec` and `adk-exec <backend>`: one run, and its result on stdout."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from adk_exec import ConfigError, ExecRunner, InputError, Invocation, contract, events
from adk_exec.options import SPECS, check_option

from . import flags
from .exits import until_signalled


def _parameters(applies_to: str) -> list[click.Parameter]:
    role = (
        "The task; in typed mode, the instructions." if applies_to == "backend" else "Instructions."
    )
    return [
        *flags.text_or_file("prompt", "TEXT", role, "-p"),
        *flags.input_flags(),
        *flags.text_or_file("input_schema", "JSON", "What the input must fit."),
        *flags.text_or_file("output_schema", "JSON", "What the answer must fit."),
        *flags.option_flags(
            n for n, spec in SPECS.items() if spec.applies_to in ("all", applies_to)
        ),
        flags.debug_flag(),
    ]


def _run_command(cmd: tuple[str, ...], use_tty: bool | None, **given: Any) -> None:
    _run({"cmd": cmd, "use_tty": use_tty is not False, **given})


exec_command = flags.Command(
    "exec",
    callback=_run_command,
    params=[click.Argument(["cmd"], nargs=-1, required=True), *_parameters("command")],
    help="Run any program under the input.json and output.json contract.\n\n"
    "It gets a pseudo-terminal unless --tty=false. Put -- before a command that has flags.",
    epilog="\b\nExample:\n  adk-exec exec --input Ada --prompt 'Greet them.' -- ./my-agent --fast",
)


def backend_command(name: str) -> click.Command:
    return flags.Command(
        name,
        callback=lambda **given: _run({"backend": name, **given}),
        params=_parameters("backend"),
        help=f"Run {name}.\n\nWith an input or a schema, stdout is the validated JSON answer. "
        "Otherwise it is the agent's final message.",
        epilog=f"\b\nExample:\n  adk-exec {name} -p 'Review the last commit' --allow read-only",
    )


def _run(given: dict[str, Any]) -> None:
    task = _take_task(given)
    given |= flags.debug_sinks(given.pop("debug"))
    is_typed = isinstance(task, Invocation)
    if is_typed and given.get("backend"):
        given["need_events"] = False
    result = until_signalled(ExecRunner(**given).arun(task, on_event=_warn))
    text = result.output_json if is_typed else f"{result.final_message}\n"
    sys.stdout.buffer.write((text or "").encode(errors="backslashreplace"))
    if is_typed and sys.stdout.isatty():
        sys.stdout.buffer.write(b"\n")
    sys.stdout.flush()


def _warn(event: events.Event) -> None:
    if isinstance(event, events.Notice) and event.level == "warning":
        click.echo(f"adk-exec: {event.text}", err=True)


def _take_task(given: dict[str, Any]) -> Invocation | str:
    """Take the task's own flags out of `given`, which leaves the options."""
    if [value for name, value in given.items() if name.endswith("_file")].count("-") > 1:
        raise ConfigError("only one of the --…-file flags can read stdin")
    prompt, text = flags.read_either(given, "prompt"), flags.read_either(given, "input")
    takes, gives = (
        check_option(name, flags.read_either(given, name))
        for name in ("input_schema", "output_schema")
    )
    input_file = Path(given.get("run_dir") or ".", "input.json").expanduser()
    if given.get("backend") and text is None and not takes and not gives:
        if prompt is None and not sys.stdin.isatty():
            prompt = flags.read_text("-", "the prompt on stdin") or None
        if prompt is not None:
            if input_file.is_file():
                click.echo(f"adk-exec: {input_file} is not used; --input-file reads it", err=True)
            return prompt
        if input_file.parent.is_dir() and not input_file.is_file():
            raise InputError("there is no task: give --prompt, --input, or a prompt on stdin")
    try:
        value = (
            None if text is None else contract.from_argument(text, takes or contract.DEFAULT_INPUT)
        )
    except contract.Unfit as problem:
        raise InputError(f"the input {problem}") from None
    return Invocation(
        system_prompt=prompt, input_json=value, input_schema=takes, output_schema=gives
    )
