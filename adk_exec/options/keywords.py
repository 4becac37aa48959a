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


class SharedKeywords(TypedDict, total=False):
    """What ExecRunner and ExecAgent take alike."""

    backend: (
        Literal[
            "codex",
            "claude",
            "pi",
            "opencode",
            "gemini",
            "antigravity",
            "cursor",
            "copilot",
            "qwen",
            "acp",
        ]
        | str
        | None
    )
    """The name of a known CLI."""
    prompt: str | None
    """Instructions for the agent."""
    input_schema: SchemaSource | None
    """What the input must fit."""
    run_dir: StrPath | None
    """The agent's working directory, which must exist."""
    extra_args: Words | None
    """More arguments for the agent. A flag among them replaces our default for it."""
    env: Mapping[str, str] | None
    """Variables for the agent, on top of our own."""
    timeout: Duration | None
    """The limit for the whole run: seconds, or a duration such as 1h30m. 0 is no limit."""
    use_tty: bool | None
    """Run the command on a pseudo-terminal."""
    private_io: bool | None
    """Keep input.json and output.json in a folder of this run's own."""
    check_formats: bool | None
    """Refuse a string that breaks its schema's format, such as email, date-time or uri. A format
    that JSON Schema does not define always passes."""
    max_repairs: int | None
    """How often to ask again after an unusable answer: 2 for a backend, 0 for a command."""
    model: str | None
    """The model, as the CLI names it."""
    reasoning_effort: Literal["low", "medium", "high", "xhigh"] | None
    """How hard the model thinks: low, medium, high or xhigh."""
    profile: str | None
    """A profile from the CLI's own configuration."""
    fast: bool | None
    """Turn the provider's fast mode on or off. A model that has none ignores it."""
    acp_command: str | Words | None
    """The command that starts an ACP agent."""
    acp_agent: str | None
    """An agent in the ACP registry, by id or name."""
    acp_registry: str | None
    """The address of another ACP registry."""
    acp_registry_file: StrPath | None
    """An ACP registry in a file."""
    billing: Literal["auto", "subscription", "api"] | None
    """Who pays: subscription, api, or auto (the default) for the one and then the other."""
    base_url: str | None
    """The address of a model server of your own, such as Ollama's. It needs model."""
    api_key_env: str | None
    """The variable that holds that server's key, if it needs one."""
    append_system_prompt: str | None
    """Text to add to the CLI's own system prompt."""
    role: str | None
    """Instructions and defaults: orchestrator, explorer, worker, reviewer, or one of yours."""
    session: str | None
    """Start or resume the session with this name."""
    allow: Literal["none", "read-only", "edit", "yolo"] | None
    """What the agent may do: none, for no tools, read-only, edit (the default) or yolo."""
    answer_by: Literal["message", "file", "prose"] | None
    """How a typed answer comes back: message (the default), file for long ones, or prose under the
    default output schema."""
    resume: str | None
    """Continue the CLI's own session with this id."""
    fork: bool | None
    """Continue a copy of the resumed or named session, and leave the original as it is."""
    fork_at: float | datetime | None
    """Leave out of that copy every turn that began after this time."""
    fallback: str | Sequence[str] | None
    """Agents that take over, in turn, from one that is missing, refused or overloaded."""
    capacity_delays: Items[Duration] | None
    """The wait before each retry while the provider is at capacity."""
    max_cost: float | None
    """Stop once all attempts together pass this many dollars."""
    max_tokens: int | None
    """Stop once all attempts together pass this many tokens."""
    max_tool_calls: int | None
    """Stop once all attempts together pass this many tool calls."""
    files: Words | Set[StrPath] | None
    """Files and images that come with the task; - is stdin."""
    verify: str | CheckFunction | Items[str | Words | CheckFunction] | None
    """Checks that the agent's work must pass: command lines, or functions of the Result."""
    protect: StrPath | Words | None
    """Globs of files that the agent may not change. They are put back before the checks run."""
    max_fixes: int | None
    """How often to ask again after a failed check: 3 for a backend, 0 for a command."""
    track_changes: bool | None
    """Report the changes of a run in place. In a git repository, verify and protect imply it."""
    worktree: bool | None
    """Work in a git worktree, and give the changes as a branch."""
    workspace: str | None
    """Work in the git worktree with this name, which lasts across runs and agents."""
    workspace_setup: str | Items[str | Words] | None
    """Commands that prepare a new workspace or worktree, such as npm ci."""
    workspace_copy: StrPath | Words | None
    """Ignored files and folders to copy into a new workspace or worktree, such as .env."""
    docker: bool | None
    """Run in a docker or podman container."""
    docker_image: str | None
    """The container's image."""
    docker_env: Mapping[str, str] | None
    """More variables for the container."""
    docker_args: Words | None
    """More arguments for `docker run`."""
    modal: bool | None
    """Run in a Modal sandbox."""
    modal_image: str | None
    """The sandbox's image, from a registry."""
    modal_image_secret: str | None
    """The Modal secret with REGISTRY_USERNAME and REGISTRY_PASSWORD for that image."""
    modal_app: str | None
    """The Modal app that the sandbox belongs to: adk-exec by default."""
    modal_timeout: Duration | None
    """The limit for a run on Modal, in place of timeout. A sandbox lasts 24 hours at most."""
    modal_cpu: float | None
    """The sandbox's cores."""
    modal_memory: int | None
    """The sandbox's memory, in MiB."""
    modal_env: Mapping[str, str] | None
    """More variables for the sandbox."""
    modal_secrets: Words | None
    """Modal secrets for the sandbox."""
    modal_include_git: bool | None
    """Upload .git too, with its config and any credentials in that."""
    need_events: bool | None
    """False lets a CLI print plain text, with no events or usage."""
    mcp_servers: Mapping[str, Any] | StrPath | None
    """MCP servers for the agent: a dict in the usual mcpServers shape, or a JSON file with one."""
    add_dirs: Words | Set[StrPath] | None
    """More directories that the agent may read and, unless it is read-only, edit."""
    allowed_commands: Words | None
    """Shell commands, by their first words, that may run under edit."""
    distrust_repository: bool | None
    """Load none of the repository's settings, which can run commands, even under edit."""
    on_permission: Callable[[PermissionRequest], object] | Literal["ask"] | None
    """Who decides the CLI's requests for permission: ask, for a person, or a function whose True
    allows. It may be async."""
    stdout: Sink | None
    """Receives the agent's stdout."""
    stderr: Sink | None
    """Receives the agent's stderr."""
    on_event: Callable[[Event], object] | None
    """Called with each event; it may be async."""


class RunnerKeywords(SharedKeywords, total=False):
    """For ExecRunner, whose `cmd` is positional."""

    tools: Sequence[Tool] | None
    """Functions of yours that the CLI may call."""


class CallKeywords(RunnerKeywords, total=False):
    """For a call that is typed by its `output_schema`."""

    cmd: Words | None
    """The program and its arguments. With a backend, the program to start."""


class RunOptions(CallKeywords, total=False):
    """Every option of a run, as keywords."""

    output_schema: SchemaSource | None
    """What the answer must fit."""


class OptionAttributes:
    """The options as attributes of an ExecAgent."""

    cmd: Words | None
    """The program and its arguments. With a backend, the program to start."""
    backend: (
        Literal[
            "codex",
            "claude",
            "pi",
            "opencode",
            "gemini",
            "antigravity",
            "cursor",
            "copilot",
            "qwen",
            "acp",
        ]
        | str
        | None
    )
    """The name of a known CLI."""
    prompt: str | None
    """Instructions for the agent."""
    run_dir: StrPath | None
    """The agent's working directory, which must exist."""
    extra_args: Words | None
    """More arguments for the agent. A flag among them replaces our default for it."""
    env: Mapping[str, str] | None
    """Variables for the agent, on top of our own."""
    use_tty: bool | None
    """Run the command on a pseudo-terminal."""
    private_io: bool | None
    """Keep input.json and output.json in a folder of this run's own."""
    check_formats: bool | None
    """Refuse a string that breaks its schema's format, such as email, date-time or uri. A format
    that JSON Schema does not define always passes."""
    max_repairs: int | None
    """How often to ask again after an unusable answer: 2 for a backend, 0 for a command."""
    model: str | None
    """The model, as the CLI names it."""
    reasoning_effort: Literal["low", "medium", "high", "xhigh"] | None
    """How hard the model thinks: low, medium, high or xhigh."""
    profile: str | None
    """A profile from the CLI's own configuration."""
    fast: bool | None
    """Turn the provider's fast mode on or off. A model that has none ignores it."""
    acp_command: str | Words | None
    """The command that starts an ACP agent."""
    acp_agent: str | None
    """An agent in the ACP registry, by id or name."""
    acp_registry: str | None
    """The address of another ACP registry."""
    acp_registry_file: StrPath | None
    """An ACP registry in a file."""
    billing: Literal["auto", "subscription", "api"] | None
    """Who pays: subscription, api, or auto (the default) for the one and then the other."""
    base_url: str | None
    """The address of a model server of your own, such as Ollama's. It needs model."""
    api_key_env: str | None
    """The variable that holds that server's key, if it needs one."""
    append_system_prompt: str | None
    """Text to add to the CLI's own system prompt."""
    role: str | None
    """Instructions and defaults: orchestrator, explorer, worker, reviewer, or one of yours."""
    session: str | None
    """Start or resume the session with this name."""
    allow: Literal["none", "read-only", "edit", "yolo"] | None
    """What the agent may do: none, for no tools, read-only, edit (the default) or yolo."""
    answer_by: Literal["message", "file", "prose"] | None
    """How a typed answer comes back: message (the default), file for long ones, or prose under the
    default output schema."""
    resume: str | None
    """Continue the CLI's own session with this id."""
    fork: bool | None
    """Continue a copy of the resumed or named session, and leave the original as it is."""
    fork_at: float | datetime | None
    """Leave out of that copy every turn that began after this time."""
    fallback: str | Sequence[str] | None
    """Agents that take over, in turn, from one that is missing, refused or overloaded."""
    capacity_delays: Items[Duration] | None
    """The wait before each retry while the provider is at capacity."""
    max_cost: float | None
    """Stop once all attempts together pass this many dollars."""
    max_tokens: int | None
    """Stop once all attempts together pass this many tokens."""
    max_tool_calls: int | None
    """Stop once all attempts together pass this many tool calls."""
    files: Words | Set[StrPath] | None
    """Files and images that come with the task; - is stdin."""
    verify: str | CheckFunction | Items[str | Words | CheckFunction] | None
    """Checks that the agent's work must pass: command lines, or functions of the Result."""
    protect: StrPath | Words | None
    """Globs of files that the agent may not change. They are put back before the checks run."""
    max_fixes: int | None
    """How often to ask again after a failed check: 3 for a backend, 0 for a command."""
    track_changes: bool | None
    """Report the changes of a run in place. In a git repository, verify and protect imply it."""
    worktree: bool | None
    """Work in a git worktree, and give the changes as a branch."""
    workspace: str | None
    """Work in the git worktree with this name, which lasts across runs and agents."""
    workspace_setup: str | Items[str | Words] | None
    """Commands that prepare a new workspace or worktree, such as npm ci."""
    workspace_copy: StrPath | Words | None
    """Ignored files and folders to copy into a new workspace or worktree, such as .env."""
    docker: bool | None
    """Run in a docker or podman container."""
    docker_image: str | None
    """The container's image."""
    docker_env: Mapping[str, str] | None
    """More variables for the container."""
    docker_args: Words | None
    """More arguments for `docker run`."""
    modal: bool | None
    """Run in a Modal sandbox."""
    modal_image: str | None
    """The sandbox's image, from a registry."""
    modal_image_secret: str | None
    """The Modal secret with REGISTRY_USERNAME and REGISTRY_PASSWORD for that image."""
    modal_app: str | None
    """The Modal app that the sandbox belongs to: adk-exec by default."""
    modal_timeout: Duration | None
    """The limit for a run on Modal, in place of timeout. A sandbox lasts 24 hours at most."""
    modal_cpu: float | None
    """The sandbox's cores."""
    modal_memory: int | None
    """The sandbox's memory, in MiB."""
    modal_env: Mapping[str, str] | None
    """More variables for the sandbox."""
    modal_secrets: Words | None
    """Modal secrets for the sandbox."""
    modal_include_git: bool | None
    """Upload .git too, with its config and any credentials in that."""
    need_events: bool | None
    """False lets a CLI print plain text, with no events or usage."""
    mcp_servers: Mapping[str, Any] | StrPath | None
    """MCP servers for the agent: a dict in the usual mcpServers shape, or a JSON file with one."""
    add_dirs: Words | Set[StrPath] | None
    """More directories that the agent may read and, unless it is read-only, edit."""
    allowed_commands: Words | None
    """Shell commands, by their first words, that may run under edit."""
    distrust_repository: bool | None
    """Load none of the repository's settings, which can run commands, even under edit."""
    on_permission: Callable[[PermissionRequest], object] | Literal["ask"] | None
    """Who decides the CLI's requests for permission: ask, for a person, or a function whose True
    allows. It may be async."""
    stdout: Sink | None
    """Receives the agent's stdout."""
    stderr: Sink | None
    """Receives the agent's stderr."""
    on_event: Callable[[Event], object] | None
    """Called with each event; it may be async."""
