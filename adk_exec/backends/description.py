"""What is known of a CLI before it starts. It lasts as long as the program."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from .._aliases import field_aliases
from ..contract.native import Dialect
from ..frozen import frozen
from ..options import Options
from .turn import NATIVE_ROUTE, Turn

if TYPE_CHECKING:
    from .base import Backend

APPROVING = frozenset({"on_permission", "allowed_commands"})
"""The options that need the CLI to ask before a call."""


@field_aliases(moves="resumes_in_any_directory")
@frozen
class Capabilities:
    native_schema: Dialect | None = None
    options: frozenset[str] = frozenset({"model"})
    """The options that it honours, among those that not every backend has."""
    resumes_in_any_directory: bool = False
    reports_cost: bool = False
    """Whether it gives a cost of its own, at the latest when its turn ends."""
    longest_line: int | None = None
    """The most characters of one line that its read tool gives, unless it always has a shell."""
    has_sandboxed_shell: bool = False
    """Whether, under edit, any command runs, and can write in the temporary directory."""
    warm_only: frozenset[str] = frozenset()
    """The options that only its `warm` class can honour. That class then serves one-off runs."""
    can_run_without_tools: bool = False
    """Whether it honours `allow="none"`."""
    can_be_read_only: bool = True
    """Whether it honours `allow="read-only"`."""


@field_aliases(
    how="install_command", companion_variables="endpoint_variables", relocations="home_overrides"
)
@frozen
class Installation:
    program: str
    install_command: str
    overrides: tuple[str, ...] = ()
    """Variables that name another program to start."""
    credential_variables: tuple[str, ...] = ()
    credential_files: tuple[str, ...] = ()
    """Like `config_files`, relative to the home directory."""
    config_files: tuple[str, ...] = ()
    """The last part of one may hold a `*`."""
    endpoint_variables: tuple[str, ...] = ()
    """What must travel with a key: without its address, it would go to another server."""
    home_overrides: tuple[tuple[str, str], ...] = ()
    """Each variable that moves those files, and the folder in the home that it stands for.

    The first that is set and holds a file decides where that file is. "." is the home itself.
    """


class Description:
    name: ClassVar[str]
    installation: ClassVar[Installation]
    capabilities: ClassVar[Capabilities] = Capabilities()
    warm: ClassVar[str | None] = None
    """The Backend for a kept process, as "module:Class", so that only a session loads it."""
    tui: ClassVar[str | None] = None
    """Its `Tui`, in the same form."""
    skills_home: ClassVar[tuple[str, str] | None] = None
    """The variable that names the folder above its `skills`, and that folder's default in HOME."""
    fixed_provider: ClassVar[str | None] = None
    """Who serves the model, if that never varies."""
    model_variable: ClassVar[str | None] = None
    """The variable that names the default model."""

    @classmethod
    def program(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        named = (env[name] for name in cls.installation.overrides if env.get(name))
        return options.cmd or (next(named, cls.installation.program),)

    @classmethod
    def defaults(cls, env: Mapping[str, str]) -> dict[str, Any]:
        """The options that variables set. They yield to given ones, and win over config.toml."""
        model = cls.model_variable and env.get(cls.model_variable)
        return {"model": model} if model else {}

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        """Who serves the model, as far as can be told before a run."""
        return cls.fixed_provider

    @classmethod
    def billing_routes(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        """The ways to pay, in the order to try them. `Turn.route` is the one in use.

        Raises ConfigError for a policy that cannot apply, and BillingError if there is no way.
        """
        return (NATIVE_ROUTE,)

    @classmethod
    def container_env(cls, options: Options, host: Mapping[str, str]) -> dict[str, str]:
        """What it gets in a container or a sandbox, where it inherits none of `host`."""
        names = (*cls.installation.credential_variables, *cls.installation.endpoint_variables)
        return {name: host[name] for name in names if name in host}

    contained_variables = container_env

    @classmethod
    def schema_dialect(cls, turn: Turn) -> Dialect | None:
        """That of its own structured output, if this turn is to use it."""
        return cls.capabilities.native_schema

    @classmethod
    async def copy_session(cls, turn: Turn) -> str | None:
        """Copy the conversation in `turn.fork`, and give the copy's id. Raises RunError.

        None leaves that to the turn itself, for a CLI that forks as it starts.
        """
        return None

    @classmethod
    def needing_warm(cls, options: Options) -> list[str]:
        """The given options that its one-shot command could not honour."""
        names = {name for name in cls.capabilities.warm_only if getattr(options, name)}
        if options.is_read_only:  # Nothing is asked, as nothing may be allowed.
            names -= APPROVING
        elif options.allow == "yolo":
            names -= {"allowed_commands"}
        return sorted(names)

    @classmethod
    def warm_variant(cls, options: Options) -> type[Backend] | None:
        """The class that serves these options on a kept process, if one can."""
        variant = pkgutil.resolve_name(cls.warm) if cls.warm else None
        return variant if variant and variant.can_stay_warm(options) else None
