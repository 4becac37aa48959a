"""What has been released keeps working: its names, its flags and what it stored."""

import importlib
import inspect
import runpy
from pathlib import Path

import click

from adk_exec import ExecAgent
from adk_exec.options import SPECS

HERE = Path(__file__).parent
MODULES = [
    *("adk_exec", "adk_exec.adk", "adk_exec.backends", "adk_exec.contract", "adk_exec.events"),
    *(
        "adk_exec.host",
        "adk_exec.launcher",
        "adk_exec.runner",
        "adk_exec.serving",
        "adk_exec.testing",
    ),
    *("adk_exec.places.container", "adk_exec.places.tmux"),
    *(f"adk_exec.jobs.{name}" for name in ("batches", "cron", "teams", "workers")),
]


def public_names():
    for module in map(importlib.import_module, MODULES):
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        for name in getattr(module, "__all__", own):
            value = getattr(module, name)
            members = [*getattr(value, "__dataclass_fields__", ())]
            if inspect.isclass(value) and value is not ExecAgent:
                members += [
                    m for base in value.__mro__ if "adk_exec" in base.__module__ for m in vars(base)
                ]
            members = sorted({member for member in members if not member.startswith("_")})
            if inspect.isfunction(value):
                members = list(inspect.signature(value).parameters)
            yield f"{module.__name__}.{name}", members
    yield "options", list(SPECS)
    yield "ExecAgent", sorted(n for n in ExecAgent.__annotations__ if not n.startswith("_"))
    for path, command in runpy.run_path(str(HERE.parent / "docs/generate_reference.py"))[
        "commands"
    ]():
        options = (option for option in command.params if isinstance(option, click.Option))
        yield path, sorted(flag for option in options for flag in option.opts)


def test_public_names_and_flags_are_as_pinned():
    """After adding one, run this file as a script to pin it. Removing one breaks users."""
    assert listing() == (HERE / "public_api.txt").read_text()


def listing():
    return "".join(
        f"{name}: {' '.join(members)}".rstrip(": ") + "\n" for name, members in public_names()
    )


if __name__ == "__main__":
    (HERE / "public_api.txt").write_text(listing())
