"""Each option, with its type, its default and the backends that take it."""

from collections.abc import Iterator

from generate_keywords import annotation

from adk_exec.adk import AgentOptions
from adk_exec.adk.fields import AgentFields
from adk_exec.backends import get_backend
from adk_exec.backends.acp.registry import DEFAULT_URL
from adk_exec.backends.registry import BUILT_IN
from adk_exec.options import SPECS, Group, checks
from adk_exec.places.container.engine import DEFAULT_IMAGE
from adk_exec.runner import plan

from . import codes
from .source import attributes

# In a declaration, None means "not set". This is what a run then does, unless it does nothing.
DEFAULTS = {
    "input_schema": 'an object with one string, `{"input": "…"}`',
    "output_schema": 'an object with one string, `{"output": "…"}`',
    "run_dir": "the current directory",
    "timeout": "no limit",
    "allow": '`"edit"`',
    "billing": '`"auto"`',
    "answer_by": '`"message"`',
    "need_events": "`True`",
    "use_tty": "`False`, except in `adk-exec exec`",
    "track_changes": "`True` with `verify` or `protect` in a git repository",
    "max_repairs": f"{plan.BACKEND_REPAIRS} for a backend, and 0 for a literal command",
    "max_fixes": f"{plan.BACKEND_FIXES} for a backend, and 0 for a literal command",
    "capacity_delays": f"about `{[*plan.CAPACITY_DELAYS]}`",
    "docker_image": f"`{DEFAULT_IMAGE}`",
    "acp_registry": f"`{DEFAULT_URL}`",
    **dict.fromkeys(("model", "reasoning_effort", "fast"), "the CLI's own"),
    **dict.fromkeys(("modal_cpu", "modal_memory"), "Modal's own"),
    "modal_app": "`adk-exec`",
    "modal_image": "one that Modal builds",
}
TAKEN_BY = {
    "all": "every backend, and a literal command",
    "command": "only a literal command",
    "backend": "every backend",
}


def page() -> Iterator[str]:
    yield "# Options"
    yield (
        "These are the keywords of `ExecRunner` and `ExecAgent`. A `Duration` is seconds, a "
        '`timedelta` or text such as `"1h30m"`. `Words` is a list of strings or paths, and `Items` '
        "is a list or a tuple. A `SchemaSource` is a type that pydantic knows, or JSON Schema as a "
        "dict, as text or in a `Path`. A `Sink` is anything that has a `write` method."
    )
    for group in Group:
        if names := [name for name, spec in SPECS.items() if spec.group == group]:
            yield f"## {group}"
            for name in names:
                yield from _option(name)
    yield "## Only on ExecAgent"
    for field in attributes(AgentOptions):
        if field.name not in SPECS or field.name == "tools":
            default = AgentFields.model_fields[field.name].get_default(call_default_factory=True)
            yield f"### `ExecAgent.{field.name}`"
            yield field.doc
            yield _facts({"Type": f"`{field.type}`", "Default": f"`{default!r}`"})


def _option(name: str) -> Iterator[str]:
    spec = SPECS[name]
    backends = (each for each in BUILT_IN if name in get_backend(each).capabilities.options)
    tables = "under `[agents.NAME]` or `[roles.NAME]`" if spec.applies_to == "some" else "yes"
    yield f"### `{name}`"
    yield spec.help
    yield _facts(
        {
            "Type": f"`{annotation(name)}`",
            "Default": DEFAULTS.get(name, "`False`" if spec.check is checks.boolean else "not set"),
            "Backends": TAKEN_BY.get(spec.applies_to) or ", ".join(backends),
            "Flag": codes(spec.flags),
            "Needs": codes([spec.requires] if spec.requires else []),
            "In config.toml": tables if spec.is_setting else "",
        }
    )


def _facts(facts: dict[str, str]) -> str:
    return "\n".join(f"- **{name}:** {value}" for name, value in facts.items() if value)
