"""The one check that a backend and a place can honour the options, for a run or for a TUI."""

from __future__ import annotations

import dataclasses

from ..backends import Backend, get_backend
from ..backends.raw_command import RawCommand
from ..errors import ConfigError
from ..options import SPECS, Options
from .location import is_disposable, remote_name


def checked_backend(options: Options, *, is_complete: bool = False) -> type[Backend]:
    """Return the backend, or raise a ConfigError for an option that cannot be honoured."""
    if options.backend is None and options.cmd is None:
        raise ConfigError('give cmd, such as ["my-agent"], or backend, such as "codex"')
    backend = get_backend(options.backend) if options.backend else RawCommand
    for name, value in options.given().items():
        applies_to = SPECS[name].applies_to
        if value is False or (name, value) == ("billing", "auto"):
            continue
        if applies_to in ("backend", "some") and backend is RawCommand:
            raise ConfigError(
                f"{name} needs a backend: a literal command is run exactly as given. "
                "Name a backend, or put the CLI's own flag in the command"
            )
        if applies_to == "command" and backend is not RawCommand:
            raise ConfigError(f"{name} is for a literal command; {backend.name} runs without it")
        is_unsupported = applies_to == "some" and name not in backend.capabilities.options
        if is_unsupported and name != "reasoning_effort":
            raise ConfigError(f"{backend.name} has no {name} setting; leave it unset")
    if options.allow == "read-only" and not backend.capabilities.can_be_read_only:
        raise ConfigError(
            f"{backend.name} has no mode that keeps it from writing, so it cannot be read-only; "
            "use another agent, or allow edit with worktree, which works on a copy of your files"
        )
    if options.allow == "none":
        _check_without_tools(options, backend)
    _check_combination(options, is_complete=is_complete)
    for name in options.fallback or ():
        get_backend(name)
    if options.session and options.resume:
        raise ConfigError("give session, which is a name of yours, or resume, not both")
    if options.answer_by == "file" and options.is_read_only:
        raise ConfigError("a read-only agent cannot answer by file; leave answer_by unset")
    schema = options.output_schema
    if options.answer_by == "prose" and schema and not schema.is_default_for("output"):
        raise ConfigError("prose fits only the default output schema; leave answer_by unset")
    return backend


def drop_unsupported(options: Options) -> tuple[Options, list[str]]:
    """Check the options once config is applied. An unsupported effort only gives a warning."""
    backend = checked_backend(dataclasses.replace(options, resume=None))
    if options.reasoning_effort and "reasoning_effort" not in backend.capabilities.options:
        warning = f"{backend.name} has no reasoning effort setting, and runs without it"
        return dataclasses.replace(options, reasoning_effort=None), [warning]
    return options, []


def _check_without_tools(options: Options, backend: type[Backend]) -> None:
    if not backend.capabilities.can_run_without_tools:
        other = "allow read-only" if backend.capabilities.can_be_read_only else "another agent"
        raise ConfigError(f"{backend.name} cannot run without its tools; use {other}")
    for name in ("tools", "mcp_servers", "add_dirs"):
        if getattr(options, name) or (name == "tools" and options.tools is not None):
            raise ConfigError(f"allow none gives the agent no tools, so {name} cannot be used")


def _check_combination(options: Options, *, is_complete: bool) -> None:
    given, remote = options.given(), remote_name(options)
    if options.docker and options.modal:
        raise ConfigError("docker and modal are two places; choose one")
    if options.workspace and options.worktree:
        raise ConfigError("a workspace is a worktree that lasts; give workspace or worktree")
    for name in ("workspace_setup", "workspace_copy"):
        if given.get(name) and not (options.workspace or options.worktree):
            raise ConfigError(f"{name} has no effect without workspace or worktree")
    if options.workspace_copy and options.modal:
        raise ConfigError(
            "ignored files do not go to a Modal sandbox, so workspace_copy has no effect; "
            "use workspace_setup, modal_env or modal_secrets"
        )
    for name in given:
        needed = SPECS[name].requires
        # config.toml or a named session may still give it.
        if needed and not given.get(needed) and (is_complete or not SPECS[needed].is_setting):
            raise ConfigError(f"{name} has no effect without {needed}")
    if remote and options.tools is not None:
        raise ConfigError(
            f"tools cannot be lent under {remote}: the agent cannot reach this program"
        )
    if remote and options.use_tty:
        raise ConfigError(f"a terminal is not available under {remote}; leave use_tty unset")
    for name in ("add_dirs", "fork"):
        if remote and given.get(name):
            raise ConfigError(
                f"{name} needs files of this machine, so it cannot be used under {remote}"
            )
    if options.base_url and options.billing == "subscription":
        raise ConfigError(
            "a subscription cannot pay for the server at base_url; leave billing unset"
        )
    if options.resume and is_disposable(options) and not options.fork:
        advice = "; a named session lasts" if options.docker and not options.worktree else ""
        raise ConfigError(f"resume cannot go on in a new {remote or 'worktree'} place{advice}")
    if options.session and (options.worktree or options.modal) and not options.fork:
        place = "worktree" if options.worktree else "Modal sandbox"
        raise ConfigError(f"a session cannot outlast its {place}, and each run gets a new one")
