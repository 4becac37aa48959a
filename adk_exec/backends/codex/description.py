"""What is known of codex before it starts."""

from __future__ import annotations

from collections.abc import Mapping

from ...options import Options, mcp_config
from ..description import APPROVING, Capabilities, Description, Installation
from . import billing
from .settings import Config

_LONGEST_ARGUMENT = 50_000
"""In bytes. Linux takes 128 KB, and quoting and the user's own text need room."""


class CodexDescription(Description):
    name = "codex"
    warm = "adk_exec.backends.codex.warm:WarmCodex"
    tui = "adk_exec.backends.codex.tui:CodexTui"
    skills_home = ("CODEX_HOME", ".codex")
    installation = Installation(
        "codex",
        "npm install -g @openai/codex",
        credential_variables=billing.KEY_VARIABLES,
        credential_files=(".codex/auth.json",),
        config_files=(".codex/config.toml", ".codex/*.config.toml"),
        endpoint_variables=("CODEX_ACCESS_TOKEN", "OPENAI_BASE_URL"),
        home_overrides=(("CODEX_HOME", ".codex"),),
    )
    capabilities = Capabilities(
        native_schema="strict",
        options=frozenset({"model", "reasoning_effort", "profile", "fast", "tools", "billing"})
        | {"distrust_repository", "fork", "fork_at", "mcp_servers", "add_dirs"}
        | {"append_system_prompt", "base_url", "api_key_env", *APPROVING},
        resumes_in_any_directory=True,
        has_sandboxed_shell=True,
        warm_only=APPROVING,
        can_run_without_tools=True,
    )
    model_variable = "CODEX_MODEL"

    @classmethod
    def provider(cls, options: Options, env: Mapping[str, str]) -> str | None:
        return Config(options, env).provider

    @classmethod
    def billing_routes(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        # This machine's keyring is out of the reach of a container or a sandbox.
        asker = None if options.is_remote else cls.bare_program(options, env)
        return billing.routes(options.billing or "auto", Config(options, env), env, asker)

    @classmethod
    def needing_warm(cls, options: Options) -> list[str]:
        """`codex exec` takes settings only as arguments, where an address would not be secret."""
        names = super().needing_warm(options)
        if len((options.append_system_prompt or "").encode(errors="replace")) > _LONGEST_ARGUMENT:
            names.append("append_system_prompt")
        if any("url" in each for each in mcp_config.load(options.mcp_servers or {}).values()):
            names.append("mcp_servers")
        return names

    @classmethod
    def bare_program(cls, options: Options, env: Mapping[str, str]) -> tuple[str, ...]:
        """What another subcommand can follow."""
        program = cls.program(options, env)
        return program[: program.index("exec")] if "exec" in program else program
