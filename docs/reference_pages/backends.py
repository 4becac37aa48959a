"""What each backend can do, and the notes in its package's docstring."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator

from adk_exec.backends import Backend, get_backend
from adk_exec.backends.registry import BUILT_IN

from . import codes, table

OPTIONS = """
    model reasoning_effort profile fast billing base_url append_system_prompt add_dirs tools
    mcp_servers on_permission allowed_commands fork
""".split()  # noqa: SIM905


def page() -> Iterator[str]:
    backends = [get_backend(name) for name in BUILT_IN]
    yield "# Each backend"
    yield "An option that a backend lacks is refused before launch. A missing effort only warns."
    able = {backend.name: _capabilities(backend) for backend in backends}
    rows = ((what, ", ".join(name for name in able if able[name][what])) for what in able["codex"])
    yield table(("Capability", "Backends that have it"), rows)
    for backend in backends:
        summary, *notes = inspect.getdoc(
            importlib.import_module(f"adk_exec.backends.{backend.name}")
        ).split("\n\n")
        yield from (f"## {backend.name}", summary, *filter(None, [_program(backend)]), *notes)


def _capabilities(backend: type[Backend]) -> dict[str, bool]:
    can = backend.capabilities
    warm = pkgutil.resolve_name(backend.warm) if backend.warm else None
    return {
        **{f"[`{name}`](options.md#{name})": name in can.options for name in OPTIONS},
        '`allow="none"`': can.can_run_without_tools,
        '`allow="read-only"`': can.can_be_read_only,
        "Structured output of its own": can.native_schema is not None,
        "Staying warm in a session": warm is not None,
        "Steering in mid-turn": warm is not None and warm.steer is not Backend.steer,
        "Resuming in another directory": can.resumes_in_any_directory,
        "Running in tmux": backend.tui is not None,
    }


def _program(backend: type[Backend]) -> str:
    installation = backend.installation
    if not installation.program:
        return ""
    facts = {
        "Program": f"`{installation.program}`",
        "Install": f"`{installation.install_command}`",
        "Variables that name another program": codes(installation.overrides),
        "Variable that names the model": codes(filter(None, [backend.model_variable])),
    }
    return "\n".join(f"- **{name}:** {value}" for name, value in facts.items() if value)
