"""`--check`, `--show-config` and `--print-command`, which run no task."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

import click

from adk_exec import ExecRunner, Invocation
from adk_exec.backends import get_backend
from adk_exec.config import Config
from adk_exec.options import SPECS
from adk_exec.places.piped import is_piped, label
from adk_exec.runner import Setup, check_setup
from adk_exec.settings import home

from .exits import until_signalled
from .flags import INSPECTION, Flag
from .output import say


def inspection_flags() -> list[click.Parameter]:
    switches = {
        ("--check",): "Show what is installed and logged in, and whether --docker-image is there.",
        ("--show-config",): "Show the settings that would apply.",
        ("--version", "-v"): "Print adk-exec's version.",
    }
    return [Flag(names, INSPECTION, is_flag=True, help=help) for names, help in switches.items()]


def print_table(rows: Iterable[Iterable[object]]) -> None:
    cells = [["-" if cell in (None, "") else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def check(backend: str | None, image: str | None, as_json: bool) -> None:
    setups = until_signalled(check_setup(*filter(None, [backend])))
    if image:
        from adk_exec.places.container import check_containers

        problem = check_containers(image).problem
        setups.append(Setup("image", None if problem else image, None, (), problem or ""))
    if as_json:
        click.echo(json.dumps([dataclasses.asdict(setup) for setup in setups]))
        return
    rows = [
        (s.name, s.version, ", ".join(s.credentials), s.path or f"not found; install: {s.install}")
        for s in setups
    ]
    print_table([("NAME", "VERSION", "CREDENTIALS", "PATH"), *rows])


def settings_of(runner: ExecRunner) -> dict[str, Any]:
    preview = runner.preview("any task")
    installation = get_backend(preview.backend).installation
    settings = {name: getattr(preview.options, name) for name in SPECS if SPECS[name].is_setting}
    always = {"model": None, "reasoning_effort": None, "allow": "edit"}
    return {
        "agent": preview.backend,
        "program": preview.argv[0],
        "provider": preview.provider,
        **always | {name: value for name, value in settings.items() if value is not None},
        "config_file": Config.load().path,
        "state_directory": home(),
        "agent_config": [f"~/{file}" for file in installation.config_files],
        "agent_credentials": [f"~/{file}" for file in installation.credential_files],
    }


def show_config(shown: dict[str, Any], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(shown, default=str))
    else:
        print_table(
            (k, " ".join(v) if isinstance(v, list | tuple) else v) for k, v in shown.items()
        )


def print_command(runner: ExecRunner, task: Invocation | str, as_json: bool) -> None:
    preview = runner.preview(task)
    if preview.options.worktree or preview.options.workspace:
        say(f"this command would work in {preview.run_dir} itself; only a run makes a worktree")
    for path in filter(is_piped, preview.options.files or ()):
        say(f"this command lacks {label(path)}, which only a run reads")
    described = {
        "agent": preview.backend,
        "provider": preview.provider,
        "model": preview.options.model,
        "reasoningEffort": preview.options.reasoning_effort,
        "command": preview.shell,
        "argv": preview.argv,
    }
    click.echo((json.dumps(described) if as_json else preview.shell).encode(errors="replace"))
