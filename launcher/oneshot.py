"""`adk-exec <backend>`: one run, and its result on stdout."""

from __future__ import annotations

from typing import Any

import click

from adk_exec import ConfigError, ExecRunner, default_backend
from adk_exec.backends import backend_names, get_backend, is_backend
from adk_exec.errors import shorten, unknown
from adk_exec.options import SPECS, Trait, names_with
from adk_exec.places.piped import is_stdin

from . import flags, inspection, team_node
from .arguments import is_sentence
from .exits import until_signalled
from .output import Output, output_flags
from .stdin import warning_if_unread
from .tasks import take_task, task_flags


def common_flags(*applies_to: str) -> list[click.Parameter]:
    return [
        *flags.option_flags(name for name, spec in SPECS.items() if spec.applies_to in applies_to),
        *output_flags(),
        flags.print_command_flag(),
    ]


def _tmux_flags() -> list[click.Parameter]:
    switches = {
        "--tmux": "Open the agent's own TUI in a detached tmux session.",
        "--wait": "With --tmux, print the turn's final message.",
        "--delete": "With --wait, end the session afterwards.",
        "--list": "List the tmux sessions, and stop.",
    }
    return [
        *(flags.Flag([flag], "tmux", is_flag=True, help=help) for flag, help in switches.items()),
        flags.Flag(["--name"], "tmux", metavar="NAME", help="With --tmux, the new session's name."),
    ]


class _Words(click.Argument):
    def get_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[PROMPT]"] if ctx.command.name else ["[AGENT]", "[PROMPT]"]


class _BackendCommand(flags.Command):
    """Its arguments stand for the agent, where the command has no name, and for --prompt."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        trailing = self._after_dashes(args)
        rest = super().parse_args(ctx, args)
        if ctx.resilient_parsing:
            return rest
        given, words = ctx.params, list(ctx.params.pop("words"))
        if not self.name:
            first = words[0] if words else ""
            is_name = not is_sentence(first) and (len(words) > trailing or is_backend(first))
            given["backend"] = words.pop(0) if first and is_name else None
            if (name := given["backend"]) and not is_backend(name):
                raise ConfigError(unknown("agent", name, backend_names()))
        if words and len(words) <= trailing:  # As in Headless, these need no quotes.
            words = [" ".join(words)]
        if words and (given["prompt"] is not None or given["prompt_file"] is not None):
            flag = "--prompt-file" if given["prompt"] is None else "--prompt"
            raise ConfigError(
                f"the prompt is given twice: by {flag}, and as the argument "
                f"{shorten(words[0], 80)!r}; give one, in quotes"
            )
        if len(words) > 1:
            raise ConfigError(f"the prompt is one argument, not {len(words)}; put it in quotes")
        if words:
            given["prompt"] = words[0]
        return rest

    def _after_dashes(self, args: list[str]) -> int:
        """How many words follow a `--`."""
        if "--" not in args:
            return 0
        *_, last = flags.with_values(args, flags.taking_values(self.params))
        return len(last) - 1 if last[0] == "--" else 0


def backend_command(name: str | None) -> click.Command:
    """With no name, the agent may follow the flags, and is otherwise the default one."""
    parameters = [
        _Words(["words"], nargs=-1),
        *task_flags("The task; in typed mode, the instructions."),
        *common_flags("all", "backend", "some"),
        flags.sdk_flag(),
        *_tmux_flags(),
        *team_node.node_flags(),
        *inspection.inspection_flags(),
    ]
    honoured = get_backend(name).capabilities.options if name else SPECS
    for parameter in parameters:
        spec = SPECS.get(parameter.name or "")
        if isinstance(parameter, click.Option) and spec and spec.applies_to == "some":
            parameter.hidden = parameter.name not in honoured
    return _BackendCommand(
        name,
        callback=lambda **given: _run_backend({"backend": name, **given}),
        params=parameters,
        help=f"Run {name or 'the default agent'}.\n\nWith an input or a schema, stdout is the "
        "validated JSON answer. Otherwise it is the agent's final message.",
        epilog=f"\b\nExample:\n  adk-exec {name or 'codex'} -p 'Fix the tests' --verify pytest",
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def _run_backend(given: dict[str, Any]) -> None:
    name, sdk_format = given["backend"], given.pop("sdk_format")
    if sdk_format:
        from . import sdk, sdk_reports, sdk_run

        sdk.check_flags(given)
    if given.pop("version"):
        from .about import print_version

        print_version(sdk_format)
        return
    if given.pop("check"):
        if sdk_format:
            sdk_reports.print_check(name, given["docker_image"])
        else:
            inspection.check(name, given["docker_image"], given["native"])
        return
    node_settings = team_node.take_node_flags(given)
    in_tmux, how = given.pop("tmux"), {key: given.pop(key) for key in ("name", "wait", "delete")}
    if not in_tmux and (stray := [key for key, value in how.items() if value not in (None, False)]):
        raise ConfigError(f"--{stray[0]} needs --tmux")
    if given.pop("list"):
        from .tmux import print_sessions

        sdk_reports.print_sessions(name) if sdk_format else print_sessions(name, given["native"])
        return
    given["backend"] = name or default_backend()
    if given.pop("show_config"):
        options = {
            key: given[key] for key in given if key in SPECS.keys() - names_with(Trait.SCHEMA)
        }
        shown = inspection.settings_of(ExecRunner(**options))
        if sdk_format:
            sdk_reports.print_config(shown)
        else:
            inspection.show_config(shown, given["native"])
    elif in_tmux:
        from . import tmux

        tmux.run(given, **how)
    else:
        output = sdk_run.SdkOutput.of(given, sdk_format) if sdk_format else Output.take(given)
        run_once(given, output, node_settings)


def run_once(
    given: dict[str, Any], output: Output, node_settings: dict[str, Any] | None = None
) -> None:
    only_prints = given.pop("print_command")
    task = take_task(given)
    runner = ExecRunner(**given, **output.needs(task) if given.get("backend") else {})
    if node_settings:
        runner = team_node.NodeRunner(node_settings, output, **given)
    if only_prints:
        inspection.print_command(runner, task, output.native)
        return
    is_attached = any(map(is_stdin, runner.options.files or ()))
    with warning_if_unread(None if is_attached else "--file - attaches it"):
        until_signalled(output.run(runner, task))
