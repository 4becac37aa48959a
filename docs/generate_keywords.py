"""Writes the typed form of the options from their declarations.

`make format` runs it, and a test checks that it was run.
"""

import subprocess
import sys
import textwrap
from pathlib import Path

from adk_exec.backends.registry import BUILT_IN
from adk_exec.contract import Schema
from adk_exec.options import SPECS, checks

MODULE = Path(__file__).parents[1] / "adk_exec/options/keywords.py"

ACCEPTS = {
    **dict.fromkeys((checks.text, checks.word, checks.name), "str"),
    **dict.fromkeys((checks.address, checks.variable_name), "str"),
    **dict.fromkeys((checks.arguments, checks.command, checks.command_starts), "Words"),
    checks.boolean: "bool",
    checks.count: "int",
    checks.amount: "float",
    checks.duration: "Duration",
    checks.instant: "float | datetime",
    checks.durations: "Items[Duration]",
    checks.names: "str | Sequence[str]",
    checks.path: "StrPath",
    checks.paths: "Words | Set[StrPath]",
    checks.command_line: "str | Words",
    checks.command_lines: "str | Items[str | Words]",
    checks.commands_or_functions: "str | CheckFunction | Items[str | Words | CheckFunction]",
    checks.relative_paths: "StrPath | Words",
    checks.variables: "Mapping[str, str]",
    checks.sink: "Sink",
    checks.tools: "Sequence[Tool]",
    Schema.of: "SchemaSource",
}
BY_NAME = {
    # A plugin can add any name, so these complete in an editor but are not the only ones.
    "backend": f"Literal{list(BUILT_IN)} | str",
    "on_event": "Callable[[Event], object]",
    "on_permission": 'Callable[[PermissionRequest], object] | Literal["ask"]',
    "mcp_servers": "Mapping[str, Any] | StrPath",
}

# Each class adds to its base. They differ because a signature may not name a keyword twice.
CLASSES = [
    ("SharedKeywords", "TypedDict", "What ExecRunner and ExecAgent take alike.", None),
    ("RunnerKeywords", "SharedKeywords", "For ExecRunner, whose `cmd` is positional.", "tools"),
    ("CallKeywords", "RunnerKeywords", "For a call that is typed by its `output_schema`.", "cmd"),
    ("RunOptions", "CallKeywords", "Every option of a run, as keywords.", "output_schema"),
]

HEAD = '''\
"""The options as type checkers and editors see them.

Generated from declared.py by docs/generate_keywords.py. Run `make format`; do not edit.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from datetime import datetime
from typing import Any, Literal, TypedDict

from ..events import Event
from ..host import PermissionRequest, Tool
from ..process import Sink
from .types import CheckFunction, Duration, Items, SchemaSource, StrPath, Words
'''


def annotation(name):
    check = SPECS[name].check
    choices = getattr(check, "choices", None)
    return BY_NAME.get(name) or (f"Literal{list(choices)}" if choices else ACCEPTS[check])


def member(name, type_):
    indent = {"initial_indent": "    ", "subsequent_indent": "    "}
    return f"    {name}: {type_}\n" + textwrap.fill(f'"""{SPECS[name].help}"""', 100, **indent)


def module():
    shared = [name for name in SPECS if name not in {added for *_, added in CLASSES}]
    parts = [HEAD]
    for title, base, about, added in CLASSES:
        parts.append(f'class {title}({base}, total=False):\n    """{about}"""\n')
        parts += [
            member(name, f"{annotation(name)} | None") for name in ([added] if added else shared)
        ]
    parts.append('class OptionAttributes:\n    """The options as attributes of an ExecAgent."""\n')
    # ADK declares the schemas and the timeout on every agent, and `tools` has other kinds there.
    names = [name for name in ("cmd", *shared) if name not in ("input_schema", "timeout")]
    parts += [member(name, f"{annotation(name)} | None") for name in names]
    source = "\n".join(parts)
    for step in (["check", "--fix-only"], ["format"]):
        command = [sys.executable, "-m", "ruff", *step, "--quiet", "--stdin-filename", MODULE]
        source = subprocess.run(
            command, input=source, capture_output=True, text=True, check=True
        ).stdout
    return source


if __name__ == "__main__":
    MODULE.write_text(module())
