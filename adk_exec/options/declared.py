"""Every option, declared once. Python keywords, ExecAgent's fields and flags all come from here."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from .. import settings
from .._secrets import in_arguments
from ..contract.schema import Schema
from ..errors import ConfigError, SchemaError, unknown
from ..events import Event
from ..frozen import frozen
from ..host import PermissionRequest, Tool
from ..process import Sink
from ..results import Result
from . import checks, flags, mcp_config
from .spec import Group, Spec, Trait

Allow = Literal["none", "read-only", "edit", "yolo"]


def _option(group: Group, check: checks.Check, help: str, *names: str, **more: Any) -> Any:
    spec = Spec(check, help, names, group=group, **more)
    return dataclasses.field(default=None, repr=spec.is_data, metadata={"spec": spec})


def _backend_option(group: Group, check: checks.Check, help: str, *names: str, **more: Any) -> Any:
    return _option(group, check, help, *names, applies_to="backend", **more)


def _setting(group: Group, check: checks.Check, help: str, *names: str, **more: Any) -> Any:
    return _option(group, check, help, *names, applies_to="some", is_setting=True, **more)


def _variables(group: Group, help: str, flag: str, traits: Trait = Trait.NONE, **more: Any) -> Any:
    more |= {"metavar": "NAME[=VALUE]", "gather": flags.assignments, "is_data": False}
    return _option(group, checks.variables, help, flag, traits=traits | Trait.VARIABLES, **more)


def _budget(check: checks.Check, unit: str, flag: str, metavar: str) -> Any:
    help = f"Stop once all attempts together pass this many {unit}."
    traits = Trait.BUDGET | Trait.PER_TURN
    return _backend_option(
        Group.LIMITS, check, help, flag, metavar=metavar, is_setting=True, traits=traits
    )


@frozen
class Options:
    """Checked options. None always means "not set"."""

    cmd: tuple[str, ...] | None = _option(
        Group.COMMON,
        checks.command,
        "The program and its arguments. With a backend, the program to start.",
        traits=Trait.AGENT_SPECIFIC | Trait.IN_TMUX | Trait.PROGRAM,
    )
    backend: str | None = _option(
        Group.COMMON, checks.word, "The name of a known CLI.", traits=Trait.IN_TMUX
    )
    prompt: str | None = _option(
        Group.COMMON,
        checks.text,
        "Instructions for the agent.",
        traits=Trait.PER_TURN | Trait.IN_TMUX,
    )
    input_schema: Schema | None = _option(
        Group.TYPED,
        Schema.of,
        "What the input must fit.",
        traits=Trait.PER_TURN | Trait.PER_TASK | Trait.SCHEMA,
    )
    output_schema: Schema | None = _option(
        Group.TYPED,
        Schema.of,
        "What the answer must fit.",
        traits=Trait.PER_TURN | Trait.PER_TASK | Trait.SCHEMA,
    )
    run_dir: Path | None = _option(
        Group.COMMON,
        checks.path,
        "The agent's working directory, which must exist.",
        "--work-dir",
        "-C",
        metavar="DIR",
        traits=Trait.IN_TMUX,
    )
    extra_args: tuple[str, ...] | None = _option(
        Group.PROCESS,
        checks.arguments,
        "More arguments for the agent. A flag among them replaces our default for it.",
        "--extra-args",
        metavar="ARGS",
        gather=flags.split_arguments,
        traits=Trait.AGENT_SPECIFIC | Trait.IN_TMUX,
    )
    env: Mapping[str, str] | None = _variables(
        Group.PROCESS, "Variables for the agent, on top of our own.", "--env", traits=Trait.IN_TMUX
    )
    timeout: float | None = _option(
        Group.COMMON,
        checks.duration,
        "The limit for the whole run: seconds, or a duration such as 1h30m. 0 is no limit.",
        "--timeout",
        metavar="DURATION",
        is_setting=True,
        traits=Trait.PER_TURN | Trait.IN_TMUX,
    )
    use_tty: bool | None = _option(
        Group.PROCESS,
        checks.boolean,
        "Run the command on a pseudo-terminal.",
        "--tty",
        applies_to="command",
    )
    private_io: bool | None = _option(
        Group.TYPED,
        checks.boolean,
        "Keep input.json and output.json in a folder of this run's own.",
        "--private-io",
        is_setting=True,
        traits=Trait.PER_TURN | Trait.TYPED_ONLY,
    )
    check_formats: bool | None = _option(
        Group.TYPED,
        checks.boolean,
        "Refuse a string that breaks its schema's format, such as email, date-time or uri. "
        "A format that JSON Schema does not define always passes.",
        "--check-formats",
        is_setting=True,
        traits=Trait.PER_TURN | Trait.TYPED_ONLY,
    )
    max_repairs: int | None = _option(
        Group.TYPED,
        checks.count,
        "How often to ask again after an unusable answer: 2 for a backend, 0 for a command.",
        "--max-repairs",
        metavar="N",
        is_setting=True,
        traits=Trait.PER_TURN | Trait.TYPED_ONLY,
    )
    model: str | None = _setting(
        Group.COMMON,
        checks.word,
        "The model, as the CLI names it.",
        "--model",
        "--agent-model",
        metavar="NAME",
        traits=Trait.AGENT_SPECIFIC | Trait.REMEMBERED | Trait.FIXED_IN_TMUX,
    )
    reasoning_effort: str | None = _setting(
        Group.COMMON,
        checks.OneOf("low", "medium", "high", "xhigh"),
        "How hard the model thinks: low, medium, high or xhigh.",
        "--reasoning-effort",
        "--effort",
        metavar="LEVEL",
        traits=Trait.REMEMBERED | Trait.FIXED_IN_TMUX,
    )
    profile: str | None = _setting(
        Group.MODEL,
        checks.word,
        "A profile from the CLI's own configuration.",
        "--profile",
        metavar="NAME",
        traits=Trait.AGENT_SPECIFIC | Trait.INHERITED | Trait.REMEMBERED | Trait.FIXED_IN_TMUX,
    )
    fast: bool | None = _setting(
        Group.MODEL,
        checks.boolean,
        "Turn the provider's fast mode on or off. A model that has none ignores it.",
        "--fast",
        traits=Trait.AGENT_SPECIFIC | Trait.REMEMBERED | Trait.FIXED_IN_TMUX,
    )
    acp_command: tuple[str, ...] | None = _setting(
        Group.ACP,
        checks.command_line,
        "The command that starts an ACP agent.",
        "--acp-command",
        metavar="CMD",
        traits=Trait.AGENT_SPECIFIC | Trait.INHERITED | Trait.REMEMBERED | Trait.PROGRAM,
        overrides="acp_agent",
    )
    acp_agent: str | None = _setting(
        Group.ACP,
        checks.word,
        "An agent in the ACP registry, by id or name.",
        "--acp-agent",
        metavar="ID",
        traits=Trait.AGENT_SPECIFIC | Trait.INHERITED | Trait.REMEMBERED,
        overrides="acp_command",
    )
    acp_registry: str | None = _setting(
        Group.ACP,
        checks.word,
        "The address of another ACP registry.",
        "--acp-registry",
        metavar="URL",
        traits=Trait.AGENT_SPECIFIC | Trait.INHERITED,
        overrides="acp_registry_file",
    )
    acp_registry_file: Path | None = _setting(
        Group.ACP,
        checks.path,
        "An ACP registry in a file.",
        "--acp-registry-file",
        metavar="PATH",
        traits=Trait.AGENT_SPECIFIC | Trait.INHERITED,
        overrides="acp_registry",
    )
    billing: str | None = _setting(
        Group.MODEL,
        checks.OneOf("auto", "subscription", "api"),
        "Who pays: subscription, api, or auto (the default) for the one and then the other.",
        "--billing",
        metavar="POLICY",
        traits=Trait.AGENT_SPECIFIC | Trait.INHERITED,
    )
    base_url: str | None = _setting(
        Group.MODEL,
        checks.address,
        "The address of a model server of your own, such as Ollama's. It needs model.",
        "--base-url",
        metavar="URL",
        traits=Trait.AGENT_SPECIFIC | Trait.REMEMBERED,
        overrides="billing",
    )
    api_key_env: str | None = _setting(
        Group.MODEL,
        checks.variable_name,
        "The variable that holds that server's key, if it needs one.",
        "--api-key-env",
        metavar="NAME",
        traits=Trait.AGENT_SPECIFIC | Trait.REMEMBERED,
        requires="base_url",
    )
    append_system_prompt: str | None = _setting(
        Group.TOOLS,
        checks.text,
        "Text to add to the CLI's own system prompt.",
        "--append-system-prompt",
        metavar="TEXT",
        traits=Trait.REMEMBERED,
    )
    role: str | None = _backend_option(
        Group.TOOLS,
        checks.name,
        "Instructions and defaults: orchestrator, explorer, worker, reviewer, or one of yours.",
        "--role",
        metavar="NAME",
        traits=Trait.PER_TURN | Trait.FIXED_IN_TMUX,
    )
    session: str | None = _backend_option(
        Group.SESSIONS,
        checks.name,
        "Start or resume the session with this name.",
        "--session",
        metavar="NAME",
        traits=Trait.AGENT_SPECIFIC | Trait.IN_TMUX,
    )
    allow: Allow | None = _backend_option(
        Group.COMMON,
        checks.OneOf("none", "read-only", "edit", "yolo"),
        "What the agent may do: none, for no tools, read-only, edit (the default) or yolo.",
        "--allow",
        metavar="LEVEL",
        is_setting=True,
        traits=Trait.REMEMBERED | Trait.FIXED_IN_TMUX,
    )
    answer_by: Literal["message", "file", "prose"] | None = _backend_option(
        Group.TYPED,
        checks.OneOf("message", "file", "prose"),
        "How a typed answer comes back: message (the default), file for long ones, or prose "
        "under the default output schema.",
        "--answer-by",
        metavar="WAY",
        traits=Trait.PER_TURN | Trait.PER_TASK,
    )
    resume: str | None = _backend_option(
        Group.SESSIONS,
        checks.word,
        "Continue the CLI's own session with this id.",
        "--resume",
        metavar="ID",
        traits=Trait.PER_TURN | Trait.PER_TASK | Trait.AGENT_SPECIFIC,
    )
    fork: bool | None = _option(
        Group.SESSIONS,
        checks.boolean,
        "Continue a copy of the resumed or named session, and leave the original as it is.",
        "--fork",
        applies_to="some",
        traits=Trait.PER_TURN | Trait.PER_TASK | Trait.AGENT_SPECIFIC,
    )
    fork_at: float | None = _option(
        Group.SESSIONS,
        checks.instant,
        "Leave out of that copy every turn that began after this time.",
        applies_to="some",
        traits=Trait.PER_TURN | Trait.PER_TASK | Trait.AGENT_SPECIFIC,
        requires="fork",
    )
    fallback: tuple[str, ...] | None = _backend_option(
        Group.LIMITS,
        checks.names,
        "Agents that take over, in turn, from one that is missing, refused or overloaded.",
        "--fallback",
        metavar="AGENTS",
        is_setting=True,
        traits=Trait.PER_TURN | Trait.AGENT_SPECIFIC,
    )
    capacity_delays: tuple[float, ...] | None = _backend_option(
        Group.LIMITS,
        checks.durations,
        "The wait before each retry while the provider is at capacity.",
        traits=Trait.PER_TURN,
    )
    max_cost: float | None = _budget(checks.amount, "dollars", "--max-cost", "USD")
    max_tokens: int | None = _budget(checks.count, "tokens", "--max-tokens", "N")
    max_tool_calls: int | None = _budget(checks.count, "tool calls", "--max-tool-calls", "N")
    files: tuple[Path, ...] | None = _option(
        Group.COMMON,
        checks.paths,
        "Files and images that come with the task; - is stdin.",
        "--file",
        metavar="PATH",
        gather=list,
        traits=Trait.PER_TURN | Trait.PER_TASK,
    )
    verify: tuple[str | Callable[[Result], object], ...] | None = _option(
        Group.CHANGES,
        checks.commands_or_functions,
        "Checks that the agent's work must pass: command lines, or functions of the Result.",
        "--verify",
        metavar="COMMAND",
        gather=list,
        traits=Trait.PER_TURN,
    )
    protect: tuple[str, ...] | None = _option(
        Group.CHANGES,
        checks.relative_paths,
        "Globs of files that the agent may not change. They are put back before the checks run.",
        "--protect",
        metavar="GLOB",
        gather=list,
        traits=Trait.PER_TURN,
    )
    max_fixes: int | None = _option(
        Group.CHANGES,
        checks.count,
        "How often to ask again after a failed check: 3 for a backend, 0 for a command.",
        "--max-fixes",
        metavar="N",
        is_setting=True,
        traits=Trait.PER_TURN,
    )
    track_changes: bool | None = _option(
        Group.CHANGES,
        checks.boolean,
        "Report the changes of a run in place. In a git repository, verify and protect imply it.",
        "--track-changes",
        traits=Trait.PER_TURN,
    )
    worktree: bool | None = _option(
        Group.CHANGES,
        checks.boolean,
        "Work in a git worktree, and give the changes as a branch.",
        "--worktree",
    )
    workspace: str | None = _option(
        Group.CHANGES,
        checks.name,
        "Work in the git worktree with this name, which lasts across runs and agents.",
        "--workspace",
        metavar="NAME",
    )
    workspace_setup: tuple[str, ...] | None = _option(
        Group.CHANGES,
        checks.command_lines,
        "Commands that prepare a new workspace or worktree, such as npm ci.",
        "--workspace-setup",
        metavar="COMMAND",
        gather=list,
        traits=Trait.PER_TURN,
    )
    workspace_copy: tuple[str, ...] | None = _option(
        Group.CHANGES,
        checks.relative_paths,
        "Ignored files and folders to copy into a new workspace or worktree, such as .env.",
        "--workspace-copy",
        metavar="PATH",
        gather=list,
        traits=Trait.PER_TURN,
    )
    docker: bool | None = _option(
        Group.CONTAINERS, checks.boolean, "Run in a docker or podman container.", "--docker"
    )
    docker_image: str | None = _option(
        Group.CONTAINERS,
        checks.word,
        "The container's image.",
        "--docker-image",
        metavar="IMAGE",
        requires="docker",
    )
    docker_env: Mapping[str, str] | None = _variables(
        Group.CONTAINERS, "More variables for the container.", "--docker-env", requires="docker"
    )
    docker_args: tuple[str, ...] | None = _option(
        Group.CONTAINERS,
        checks.arguments,
        "More arguments for `docker run`.",
        "--docker-arg",
        metavar="ARG",
        gather=list,
        requires="docker",
    )
    modal: bool | None = _option(Group.MODAL, checks.boolean, "Run in a Modal sandbox.", "--modal")
    modal_image: str | None = _option(
        Group.MODAL,
        checks.word,
        "The sandbox's image, from a registry.",
        "--modal-image",
        metavar="IMAGE",
        requires="modal",
    )
    modal_image_secret: str | None = _option(
        Group.MODAL,
        checks.word,
        "The Modal secret with REGISTRY_USERNAME and REGISTRY_PASSWORD for that image.",
        "--modal-image-secret",
        metavar="NAME",
        requires="modal_image",
    )
    modal_app: str | None = _option(
        Group.MODAL,
        checks.word,
        "The Modal app that the sandbox belongs to: adk-exec by default.",
        "--modal-app",
        metavar="NAME",
        requires="modal",
    )
    modal_timeout: float | None = _option(
        Group.MODAL,
        checks.duration,
        "The limit for a run on Modal, in place of timeout. A sandbox lasts 24 hours at most.",
        "--modal-timeout",
        metavar="DURATION",
        requires="modal",
    )
    modal_cpu: float | None = _option(
        Group.MODAL,
        checks.amount,
        "The sandbox's cores.",
        "--modal-cpu",
        metavar="N",
        requires="modal",
    )
    modal_memory: int | None = _option(
        Group.MODAL,
        checks.count,
        "The sandbox's memory, in MiB.",
        "--modal-memory",
        metavar="MIB",
        requires="modal",
    )
    modal_env: Mapping[str, str] | None = _variables(
        Group.MODAL, "More variables for the sandbox.", "--modal-env", requires="modal"
    )
    modal_secrets: tuple[str, ...] | None = _option(
        Group.MODAL,
        checks.arguments,
        "Modal secrets for the sandbox.",
        "--modal-secret",
        metavar="NAME",
        gather=list,
        requires="modal",
    )
    modal_include_git: bool | None = _option(
        Group.MODAL,
        checks.boolean,
        "Upload .git too, with its config and any credentials in that.",
        "--modal-include-git",
        requires="modal",
    )
    need_events: bool | None = _backend_option(
        Group.OUTPUT,
        checks.boolean,
        "False lets a CLI print plain text, with no events or usage.",
        traits=Trait.PER_TASK,
    )
    tools: tuple[Tool, ...] | None = _option(
        Group.TOOLS,
        checks.tools,
        "Functions of yours that the CLI may call.",
        applies_to="some",
        is_data=False,
        traits=Trait.PER_TASK,
    )
    mcp_servers: Path | mcp_config.Servers | None = _option(
        Group.TOOLS,
        mcp_config.check,
        "MCP servers for the agent: a dict in the usual mcpServers shape, or a JSON file with one.",
        "--mcp-config",
        metavar="FILE",
        applies_to="some",
        is_data=False,
    )
    add_dirs: tuple[Path, ...] | None = _option(
        Group.TOOLS,
        checks.paths,
        "More directories that the agent may read and, unless it is read-only, edit.",
        "--add-dir",
        metavar="DIR",
        gather=list,
        applies_to="some",
    )
    allowed_commands: tuple[str, ...] | None = _option(
        Group.TOOLS,
        checks.command_starts,
        "Shell commands, by their first words, that may run under edit.",
        "--allow-command",
        metavar="WORDS",
        gather=list,
        applies_to="some",
    )
    distrust_repository: bool | None = _option(
        Group.TOOLS,
        checks.boolean,
        "Load none of the repository's settings, which can run commands, even under edit.",
        applies_to="some",
        traits=Trait.IN_TMUX,
    )
    on_permission: Callable[[PermissionRequest], object] | Literal["ask"] | None = _option(
        Group.TOOLS,
        checks.function_or_ask,
        "Who decides the CLI's requests for permission: ask, for a person, or a function whose "
        "True allows. It may be async.",
        "--on-permission",
        metavar="ask",
        applies_to="some",
        is_data=False,
        traits=Trait.PER_TASK | Trait.CALLBACK,
    )
    stdout: Sink | None = _option(
        Group.OUTPUT,
        checks.sink,
        "Receives the agent's stdout.",
        is_data=False,
        traits=Trait.PER_TASK,
    )
    stderr: Sink | None = _option(
        Group.OUTPUT,
        checks.sink,
        "Receives the agent's stderr.",
        is_data=False,
        traits=Trait.PER_TASK,
    )
    on_event: Callable[[Event], object] | None = _option(
        Group.OUTPUT,
        checks.function,
        "Called with each event; it may be async.",
        is_data=False,
        traits=Trait.PER_TASK | Trait.CALLBACK,
    )

    def updated(self, **given: Any) -> Options:
        """A copy with these options checked and set. A None among them changes nothing."""
        checked = {name: check_option(name, value) for name, value in given.items()}
        return dataclasses.replace(self, **{n: v for n, v in checked.items() if v is not None})

    @property
    def secrets(self) -> list[str]:
        """The values of all the variables that were given or named, and of credentials in argv."""
        tables = (getattr(self, name) or {} for name in names_with(Trait.VARIABLES))
        team_names = ("ADK_EXEC_RUN", "ADK_EXEC_NODE")  # We add these ourselves.
        values = [table[name] for table in tables for name in table if name not in team_names]
        values += in_arguments([*(self.cmd or ()), *(self.extra_args or ())])
        if self.api_key_env:
            values.append(self.environment().get(self.api_key_env, ""))
        if self.mcp_servers:
            values += mcp_config.secrets(self.mcp_servers, self.environment())
        return values

    @property
    def is_remote(self) -> bool:
        """Whether the agent runs in a container or on Modal, and not on this machine."""
        return bool(self.docker or self.modal)

    @property
    def is_read_only(self) -> bool:
        """Whether the agent may change nothing."""
        return self.allow in ("none", "read-only")

    def environment(self) -> dict[str, str]:
        """The variables that the agent has on this machine: ours, with `env` on top."""
        return {**settings.environment(), **(self.env or {})}

    def over(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The given options, and those defaults that none of them overrides."""
        return layered(defaults, self.given())

    def given(self) -> dict[str, Any]:
        """The options that are set."""
        return {name: value for name, value in vars(self).items() if value is not None}


SPECS: dict[str, Spec] = {f.name: f.metadata["spec"] for f in dataclasses.fields(Options)}


@functools.cache
def names_with(traits: Trait) -> tuple[str, ...]:
    """The options that have any of these traits."""
    return tuple(name for name, spec in SPECS.items() if spec.traits & traits)


def layered(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, and the defaults that still hold. So one server's key never goes to another."""
    cancelled = {SPECS[name].overrides for name in given.keys() & SPECS}
    for name in defaults.keys() & SPECS:
        needed = SPECS[name].requires
        if needed and needed in given and given[needed] != defaults.get(needed):
            cancelled.add(name)
    return {name: value for name, value in defaults.items() if name not in cancelled} | {**given}


def unknown_option(name: str, known: Iterable[str], what: str = "option") -> str:
    """The message for an unknown keyword or key, which may be spelt as the option's flag is."""
    by_flag = {f: option for option, spec in SPECS.items() for f in spec.flags if f[1] == "-"}
    return unknown(what, name, known, by_flag)


def check_option(name: str, value: Any) -> Any:
    """An option's value in its checked form. Raises ConfigError."""
    if name not in SPECS:
        raise ConfigError(unknown_option(name, SPECS))
    try:
        return None if value is None else SPECS[name].check(value)
    except ValueError as problem:
        error = SchemaError if Trait.SCHEMA in SPECS[name].traits else ConfigError
        raise error(f"{name} {problem}") from None
