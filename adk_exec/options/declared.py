"""Every option, declared once. Python keywords, ExecAgent's fields and flags all come from here."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ..contract.schema import Schema
from ..errors import ConfigError, SchemaError, unknown
from ..events import Event
from ..frozen import frozen
from ..host import PermissionRequest, Tool
from ..process import Sink
from . import checks, flags

Allow = Literal["read-only", "edit", "yolo"]


@frozen
class Spec:
    check: checks.Check
    help: str
    flags: tuple[str, ...] = ()
    metavar: str | None = None
    """None for a switch."""
    gather: Callable[[Sequence[str]], Any] | None = None
    """For a flag that repeats: makes one value of all that were given."""
    applies_to: Literal["all", "command", "backend", "some"] = "all"
    """With "some", the backends whose capabilities list it."""
    is_setting: bool = False
    """Whether config.toml can give it a default."""
    is_data: bool = True
    """False for secrets and live objects, which are never shown or stored."""


def _option(check: checks.Check, help: str, *names: str, **more: Any) -> Any:
    spec = Spec(check, help, names, **more)
    return dataclasses.field(default=None, repr=spec.is_data, metadata={"spec": spec})


def _backend_option(check: checks.Check, help: str, *names: str, **more: Any) -> Any:
    return _option(check, help, *names, applies_to="backend", **more)


def _setting(check: checks.Check, help: str, *names: str, **more: Any) -> Any:
    return _option(check, help, *names, applies_to="some", is_setting=True, **more)


def _variables(help: str, flag: str) -> Any:
    more = {"metavar": "NAME[=VALUE]", "gather": flags.assignments, "is_data": False}
    return _option(checks.variables, help, flag, **more)


def _budget(check: checks.Check, unit: str, flag: str, metavar: str) -> Any:
    help = f"Stop once all attempts together pass this many {unit}."
    return _backend_option(check, help, flag, metavar=metavar, is_setting=True)


@frozen
class Options:
    """Checked options. None always means "not set"."""

    cmd: tuple[str, ...] | None = _option(
        checks.command, "The program and its arguments. With a backend, the program to start."
    )
    backend: str | None = _option(checks.word, "The name of a known CLI.")
    prompt: str | None = _option(checks.text, "Instructions for the agent.")
    input_schema: Schema | None = _option(Schema.of, "What the input must fit.")
    output_schema: Schema | None = _option(Schema.of, "What the answer must fit.")
    run_dir: Path | None = _option(
        checks.path,
        "The agent's working directory, which must exist.",
        "--work-dir",
        "-C",
        metavar="DIR",
    )
    extra_args: tuple[str, ...] | None = _option(
        checks.arguments,
        "More arguments for the agent. A flag among them replaces our default for it.",
        "--extra-args",
        metavar="ARGS",
        gather=flags.split_arguments,
    )
    env: Mapping[str, str] | None = _variables(
        "Variables for the agent, on top of our own.", "--env"
    )
    timeout: float | None = _option(
        checks.duration,
        "The limit for the whole run: seconds, or a duration such as 1h30m. 0 is no limit.",
        "--timeout",
        metavar="DURATION",
        is_setting=True,
    )
    use_tty: bool | None = _option(
        checks.boolean, "Run the command on a pseudo-terminal.", "--tty", applies_to="command"
    )
    private_io: bool | None = _option(
        checks.boolean,
        "Keep input.json and output.json in a folder of this run's own.",
        "--private-io",
        is_setting=True,
    )
    max_repairs: int | None = _option(
        checks.count,
        "How often to ask again after an unusable answer: 2 for a backend, 0 for a command.",
        "--max-repairs",
        metavar="N",
        is_setting=True,
    )
    model: str | None = _setting(
        checks.word, "The model, as the CLI names it.", "--model", "--agent-model", metavar="NAME"
    )
    reasoning_effort: str | None = _setting(
        checks.one_of("low", "medium", "high", "xhigh"),
        "How hard the model thinks: low, medium, high or xhigh.",
        "--reasoning-effort",
        "--effort",
        metavar="LEVEL",
    )
    profile: str | None = _setting(
        checks.word, "A profile from the CLI's own configuration.", "--profile", metavar="NAME"
    )
    fast: bool | None = _setting(
        checks.boolean, "Turn the provider's fast mode on or off for this run.", "--fast"
    )
    acp_command: tuple[str, ...] | None = _setting(
        checks.command_line, "The command that starts an ACP agent.", "--acp-command", metavar="CMD"
    )
    acp_agent: str | None = _setting(
        checks.word, "An agent in the ACP registry, by id or name.", "--acp-agent", metavar="ID"
    )
    acp_registry: str | None = _setting(
        checks.word, "The address of another ACP registry.", "--acp-registry", metavar="URL"
    )
    acp_registry_file: Path | None = _setting(
        checks.path, "An ACP registry in a file.", "--acp-registry-file", metavar="PATH"
    )
    billing: str | None = _setting(
        checks.one_of("auto", "subscription", "api"),
        "Who pays: subscription, api, or auto (the default) for the one and then the other.",
        "--billing",
        metavar="POLICY",
    )
    role: str | None = _backend_option(
        checks.name,
        "Instructions and defaults: orchestrator, explorer, worker, reviewer, or one of yours.",
        "--role",
        metavar="NAME",
    )
    session: str | None = _backend_option(
        checks.name, "Start or resume the session with this name.", "--session", metavar="NAME"
    )
    allow: Allow | None = _backend_option(
        checks.one_of("read-only", "edit", "yolo"),
        "What the agent may do: read-only, edit (the default) or yolo.",
        "--allow",
        metavar="LEVEL",
        is_setting=True,
    )
    answer_by: Literal["message", "file", "prose"] | None = _backend_option(
        checks.one_of("message", "file", "prose"),
        "How a typed answer comes back: message (the default), file for long ones, or prose "
        "under the default output schema.",
        "--answer-by",
        metavar="WAY",
    )
    resume: str | None = _backend_option(
        checks.word, "Continue the CLI's own session with this id.", "--resume", metavar="ID"
    )
    fallback: tuple[str, ...] | None = _backend_option(
        checks.names,
        "Agents that take over, in turn, from one that is missing, refused or overloaded.",
        "--fallback",
        metavar="AGENTS",
        is_setting=True,
    )
    capacity_delays: tuple[float, ...] | None = _backend_option(
        checks.durations, "The wait before each retry while the provider is at capacity."
    )
    max_cost: float | None = _budget(checks.amount, "dollars", "--max-cost", "USD")
    max_tokens: int | None = _budget(checks.count, "tokens", "--max-tokens", "N")
    max_tool_calls: int | None = _budget(checks.count, "tool calls", "--max-tool-calls", "N")
    files: tuple[Path, ...] | None = _option(
        checks.paths,
        "Files that come with the task; - is stdin.",
        "--file",
        metavar="PATH",
        gather=list,
    )
    worktree: bool | None = _option(
        checks.boolean, "Work in a git worktree, and give the changes as a branch.", "--worktree"
    )
    docker: bool | None = _option(
        checks.boolean, "Run in a docker or podman container.", "--docker"
    )
    docker_image: str | None = _option(
        checks.word, "The container's image.", "--docker-image", metavar="IMAGE"
    )
    docker_env: Mapping[str, str] | None = _variables(
        "More variables for the container.", "--docker-env"
    )
    docker_args: tuple[str, ...] | None = _option(
        checks.arguments,
        "One more argument for `docker run`.",
        "--docker-arg",
        metavar="ARG",
        gather=list,
    )
    modal: bool | None = _option(checks.boolean, "Run in a Modal sandbox.", "--modal")
    modal_image: str | None = _option(
        checks.word, "The sandbox's image, from a registry.", "--modal-image", metavar="IMAGE"
    )
    modal_cpu: float | None = _option(
        checks.amount, "The sandbox's cores.", "--modal-cpu", metavar="N"
    )
    modal_memory: int | None = _option(
        checks.count, "The sandbox's memory, in MiB.", "--modal-memory", metavar="MIB"
    )
    modal_env: Mapping[str, str] | None = _variables(
        "More variables for the sandbox.", "--modal-env"
    )
    modal_secrets: tuple[str, ...] | None = _option(
        checks.arguments,
        "A Modal secret for the sandbox.",
        "--modal-secret",
        metavar="NAME",
        gather=list,
    )
    modal_include_git: bool | None = _option(
        checks.boolean, "Upload .git to the sandbox too.", "--modal-include-git"
    )
    need_events: bool | None = _backend_option(
        checks.boolean, "False lets a CLI print plain text, with no events or usage."
    )
    tools: tuple[Tool, ...] | None = _option(
        checks.tools, "Functions of yours that the CLI may call.", applies_to="some", is_data=False
    )
    allowed_commands: tuple[str, ...] | None = _option(
        checks.command_starts,
        "Shell commands, by their first words, that may run under edit.",
        applies_to="some",
    )
    distrust_repository: bool | None = _option(
        checks.boolean,
        "Load none of the repository's settings, which can run commands, even under edit.",
        applies_to="some",
    )
    on_permission: Callable[[PermissionRequest], object] | None = _option(
        checks.function,
        "Decides the CLI's requests for permission: True allows. It may be async.",
        applies_to="some",
        is_data=False,
    )
    stdout: Sink | None = _option(checks.sink, "Receives the agent's stdout.", is_data=False)
    stderr: Sink | None = _option(checks.sink, "Receives the agent's stderr.", is_data=False)
    on_event: Callable[[Event], object] | None = _option(
        checks.function, "Called with each event; it may be async.", is_data=False
    )

    def updated(self, **given: Any) -> Options:
        """A copy with these options checked and set. A None among them changes nothing."""
        checked = {name: check_option(name, value) for name, value in given.items()}
        return dataclasses.replace(self, **{n: v for n, v in checked.items() if v is not None})

    @property
    def secrets(self) -> list[str]:
        """The values of all the variables that were given."""
        tables = (self.env, self.docker_env, self.modal_env)
        return [value for table in tables for value in (table or {}).values()]

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


SPECS: dict[str, Spec] = {f.name: f.metadata["spec"] for f in dataclasses.fields(Options)}


def check_option(name: str, value: Any) -> Any:
    if name not in SPECS:
        raise ConfigError(unknown("option", name, SPECS))
    try:
        return None if value is None else SPECS[name].check(value)
    except ValueError as problem:
        error = SchemaError if name.endswith("_schema") else ConfigError
        raise error(f"{name} {problem}") from None
