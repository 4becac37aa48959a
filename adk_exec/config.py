"""config.toml, and how it, the environment and the given options make a run's options."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from . import settings
from .backends import Backend, backend_names, get_backend, is_backend
from .contract import DocumentError, read_path
from .errors import ConfigError, ProgramNotFoundError, unknown
from .frozen import frozen
from .options import SPECS, Options, checks
from .options.declared import layered, unknown_option
from .process import find_program
from .roles import ROLES

__all__ = ["Config", "default_backend"]

Table = dict[str, Any]


def _above_zero(value: object) -> float:
    if number := checks.amount(value):
        return number
    raise ValueError("must be above 0; history = false turns the history off")


_INSTRUCTIONS = "base_instruction_prompt"
_OPTION_KEYS = {name: spec.check for name, spec in SPECS.items() if spec.is_setting}
_OTHER_SPELLINGS = {"timeout_seconds": "timeout", "effort": "reasoning_effort"}
_KEYS: dict[str, dict[str, checks.Check]] = {
    "general": {
        name: check for name, check in _OPTION_KEYS.items() if SPECS[name].applies_to != "some"
    }
    | {
        "default_agent": lambda name: get_backend(checks.word(name).lower()).name,
        "coordination": checks.OneOf("session", "tmux", "oneshot"),
        "list_waiting_after_ms": checks.count,
        "run_status_interval_ms": checks.count,
        "history": checks.boolean,
        "history_days": _above_zero,
        "history_mb": _above_zero,
    },
    "agents": _OPTION_KEYS,
    "roles": _OPTION_KEYS | {_INSTRUCTIONS: checks.text},
}


@frozen
class Config:
    """The checked contents of config.toml, by section."""

    path: Path | None = None
    general: Table = field(default_factory=dict)
    agents: dict[str, Table] = field(default_factory=dict)
    roles: dict[str, Table] = field(default_factory=dict)

    @classmethod
    def load(cls) -> Config:
        """Our file or, if there is none, Headless'."""
        places = (settings.home() / "config.toml", Path.home() / ".headless/config.toml")
        if (path := next(filter(os.path.isfile, places), None)) is None:
            return cls()
        import tomllib

        try:
            return cls(path, **_sections(tomllib.loads(read_path(path))))
        except DocumentError as problem:
            raise ConfigError(f"{path} {problem}") from None
        except (ValueError, RecursionError) as problem:
            raise ConfigError(f"{path}: {problem}") from None

    def role(self, name: str) -> Table:
        """A role's settings: the built-in ones, with the file's on top."""
        known = ROLES.keys() | self.roles.keys()
        if name.lower() not in known:
            raise ConfigError(unknown("role", name, known))
        return ROLES.get(name.lower(), {}) | self.roles.get(name.lower(), {})

    def applied(self, given: Options, backend: type[Backend]) -> Options:
        """`given`, with what it leaves unset taken from variables, its role and the file."""
        if given.modal_timeout is not None:
            given = given.updated(timeout=given.modal_timeout)
        if given.backend is None:
            # Not max_repairs: running a command again repeats what it did, so it must be asked for.
            unset = {"timeout", "private_io", "check_formats"} - given.given().keys()
            return given.updated(**{name: self.general.get(name) for name in unset})
        role = self.role(given.role) if given.role else {}
        general = {name: value for name, value in self.general.items() if name in SPECS}
        from_variables = backend.defaults(given.environment())
        if "billing" in backend.capabilities.options and (policy := settings.setting("BILLING")):
            try:
                from_variables["billing"] = SPECS["billing"].check(policy[1])
            except ValueError as problem:
                raise ConfigError(f"{policy[0]} {problem}") from None
        defaults = layered(general | self.agents.get(backend.name, {}), role) | from_variables
        instructions = "\n\n".join(filter(None, [defaults.pop(_INSTRUCTIONS, ""), given.prompt]))
        return Options().updated(**given.over(defaults) | {"prompt": instructions or None})


def default_backend() -> str:
    """`default_agent` from config.toml, or else the first CLI that is installed."""
    if chosen := Config.load().general.get("default_agent"):
        return str(chosen)
    for name in backend_names():
        if installed_program(get_backend(name)):
            return name
    how = get_backend("codex").installation.install_command
    raise ProgramNotFoundError(f"no agent CLI is installed; for example, run: {how}")


def installed_program(backend: type[Backend]) -> Path | None:
    try:
        program = backend.program(Options(), os.environ)[0]
        return find_program(program, Path.cwd(), os.environ) if program else None
    except (FileNotFoundError, ConfigError):
        return None


def _sections(document: Table) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    for name, content in _table(document, "the file").items():
        if name not in _KEYS:
            raise ValueError(unknown("section", name, _KEYS))
        if name == "general":
            sections[name] = _checked(content, name, _KEYS[name])
            continue
        sections[name] = {}
        for member, table in _table(content, f"[{name}]").items():
            if name == "agents" and not is_backend(member):
                raise ValueError(f"in [agents], {unknown('agent', member, backend_names())}")
            sections[name][member] = _checked(table, f"{name}.{member}", _KEYS[name])
    return sections


def _table(value: Any, what: str) -> Table:
    if not isinstance(value, Mapping):
        raise ValueError(f"{what} must be a table of keys")
    lowered = {key.lower(): item for key, item in value.items()}
    if len(lowered) < len(value):
        raise ValueError(f"{what} has two keys that differ only in letter case")
    return lowered


def _checked(table: Any, section: str, keys: Mapping[str, checks.Check]) -> Table:
    checked = {}
    for key, value in _table(table, f"[{section}]").items():
        name = key.replace("-", "_")
        name = _OTHER_SPELLINGS.get(name, name)
        if name not in keys:
            raise ValueError(f"in [{section}], {_unknown_key(key, name, keys)}")
        if name in checked:
            raise ValueError(f"in [{section}], {name} is given twice")
        try:
            checked[name] = keys[name](value)
        except ValueError as problem:
            raise ValueError(f"in [{section}], {key}: {problem}") from None
    return checked


def _unknown_key(key: str, name: str, keys: Mapping[str, checks.Check]) -> str:
    sections = [f"[{s}]" if s == "general" else f"[{s}.NAME]" for s in _KEYS if name in _KEYS[s]]
    if sections:
        return f"{key} belongs in {' or '.join(sections)}"
    if name in SPECS:
        return f"{key} cannot be set in this file; give it to each run"
    return unknown_option(key, [*keys, "timeout_seconds"], "key")
