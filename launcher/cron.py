"""`adk-exec cron`."""

from __future__ import annotations

import json
import sys
import textwrap
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from adk_exec import ConfigError, ExecRunner, Invocation
from adk_exec.options import SPECS, Trait, names_with

from . import flags, sdk, sdk_reports
from .exits import until_signalled
from .inspection import print_table
from .output import say

if TYPE_CHECKING:
    from adk_exec.jobs.cron import CronExecution, CronJob

_name = click.argument("name")
_TASK_PARAMETERS = [
    name + suffix
    for name in ("prompt", "input", "input_schema", "output_schema")
    for suffix in ("", "_file")
]
_LOG_SETTINGS = {"native": "log_trace", "debug": "log_debug", "usage": "log_usage"}
_TEAM_FLAGS = ("--run", "--node", "--team", "--coordination", "--depends-on")
_LOG_LINES = 10


def _example(*lines: str) -> str:
    return "\b\nExample:" + "".join(f"\n  adk-exec cron {line}" for line in lines)


def _one_shot_flags() -> list[click.Option]:
    from .literal import exec_command
    from .oneshot import backend_command

    parameters = {p.name: p for p in backend_command(None).params}
    parameters |= {p.name: p for p in exec_command.params if p.name not in parameters}
    return [parameter for parameter in parameters.values() if isinstance(parameter, click.Option)]


class _MixedFlagsCommand(flags.Command):
    """A command whose own flags may be anywhere in a one-shot command line, up to a `--`."""

    def listed_flags(self, ctx: click.Context) -> list[click.Option]:
        stored = {*SPECS, *_TASK_PARAMETERS, *_LOG_SETTINGS} - {*names_with(Trait.CALLBACK)}
        *own, help_flag = super().listed_flags(ctx)
        return [*own, *(flag for flag in _one_shot_flags() if flag.name in stored), help_flag]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ours = {flag for parameter in self.get_params(ctx) for flag in parameter.opts}
        theirs = _one_shot_flags()
        known = ours | {word for flag in theirs for word in (*flag.opts, *flag.secondary_opts)}
        takes_value = flags.taking_values([*self.params, *theirs])
        own: list[str] = []
        rest: list[str] = []
        for words in flags.with_values(args, takes_value):
            flag = words[0].partition("=")[0]
            if words[0] == "--":
                rest += words if rest else words[1:]
            elif flag in _TEAM_FLAGS:
                raise ConfigError(f"{flag} cannot be used in this job")
            elif len(words) == 1 and words[0] in takes_value:
                ctx.fail(f"Option {flag!r} requires an argument.")
            elif flag.startswith("--") and flag not in known and not ctx.resilient_parsing:
                self.refuse_flag(ctx, flag)
            else:
                (own if flag in ours and flag.startswith("-") else rest).extend(words)
        return super().parse_args(ctx, [*own, "--", *rest])


@click.group(epilog=_example("add codex --every 1h --prompt 'Sort the inbox'", "list"))
def cron() -> None:
    """Run a task at an interval or on a schedule."""


@cron.command(
    cls=_MixedFlagsCommand,
    epilog=_example(
        "add codex --name inbox --every 1h --prompt 'Sort the inbox'",
        "add claude --schedule '0 9 * * mon-fri' --prompt-file standup.md",
        "add exec --every 5m --input Ada -- ./my-agent --fast",
    ),
)
@click.argument("command", nargs=-1)
@click.option("--name", help="The job's name. By default one is made up.")
@click.option("--every", metavar="DURATION", help="An interval, such as 90s, 5m, 1h or 1d.")
@click.option("--schedule", metavar="FIELDS", help="Five cron fields, in this machine's time zone.")
def add(command: tuple[str, ...], **settings: Any) -> None:
    """Add a job, and start cron.

    COMMAND is an agent or exec, with its flags, which may be mixed with --name, --every and
    --schedule. --prompt-file is read at each execution. --json, --debug and --usage shape the log.
    """
    from adk_exec.jobs import cron

    from .stored import parse_one_shot
    from .tasks import take_task

    given = parse_one_shot(command, also=[*_TASK_PARAMETERS, *_LOG_SETTINGS])
    settings |= {setting: given.pop(flag) for flag, setting in _LOG_SETTINGS.items()}
    path = given["prompt_file"]
    task: Invocation | str | None = take_task(given)
    if path not in (None, "-"):
        settings["prompt_file"] = path
        task = replace(task, system_prompt=None) if isinstance(task, Invocation) else None
    _report(cron.add(ExecRunner(**given), task, **settings))


@cron.command("list", params=[flags.sdk_flag()], epilog=_example("list --json"))
@flags.as_json
def list_command(as_json: bool, sdk_format: str | None) -> None:
    """List the jobs, with their next and last runs."""
    from adk_exec.jobs import cron

    found = cron.list_all()
    if sdk_format:
        sdk.refuse({"--json": as_json})
        sdk_reports.print_cron_jobs(found)
    elif as_json:
        _print_json([vars(job) for job in found])
    else:
        rows = [
            (j.name, _state(j), j.timing, _time(j.next_run), _time(j.last_run), j.last_exit_code)
            for j in found
        ]
        print_table([("NAME", "STATE", "WHEN", "NEXT", "LAST", "EXIT"), *rows])
    _warn_of_obstacles(found)


@cron.command(params=[flags.sdk_flag()], epilog=_example("view inbox", "view inbox --log 12"))
@_name
@click.option("--last", type=click.IntRange(0), default=5, show_default=True, help="Executions.")
@click.option("--log", "number", type=int, metavar="N", help="Print execution N's whole log.")
@flags.as_json
def view(name: str, last: int, number: int | None, as_json: bool, sdk_format: str | None) -> None:
    """Show a job, and its recent executions with their logs."""
    from adk_exec.jobs import cron

    job = cron.status(name)
    if number is None:
        recent = cron.executions(name, last)
    elif not (
        recent := [execution for execution in cron.executions(name) if execution.number == number]
    ):
        raise ConfigError(f"the cron job {name} has no execution {number}, or it has been pruned")
    if sdk_format:
        sdk.refuse({"--json": as_json})
        sdk_reports.print_cron_job(job, recent)
    elif as_json:
        _print_json(vars(job) | {"executions": [vars(execution) for execution in recent]})
    elif number is not None:
        click.echo(recent[0].log, nl=False)
    else:
        click.echo(_summary(job))
        task = {"task": job.text, "input": job.input_json, "prompt_file": job.prompt_file}
        for label, value in (job.options | task).items():
            _print_field(label, value)
        for execution in recent:
            _print_execution(execution)
    if job.prompt_file and not job.prompt_file.is_file():
        say(f"the prompt file {job.prompt_file} is missing here")
    _warn_of_obstacles([job])


@cron.command(epilog=_example("run inbox"))
@_name
@flags.as_json
def run(name: str, as_json: bool) -> None:
    """Run a job now, once, and exit with its exit code."""
    from adk_exec.jobs import cron

    execution = until_signalled(cron.arun(name))
    _print_json(vars(execution)) if as_json else _print_execution(execution)
    sys.exit(execution.exit_code)


@cron.command(epilog=_example("pause inbox"))
@_name
def pause(name: str) -> None:
    """Start no more executions of a job. A running one goes on."""
    from adk_exec.jobs import cron

    _report(cron.pause(name))


@cron.command(epilog=_example("resume inbox"))
@_name
def resume(name: str) -> None:
    """Make a paused or disabled job active again."""
    from adk_exec.jobs import cron

    _report(cron.resume(name))


@cron.command(epilog=_example("kill inbox"))
@_name
def kill(name: str) -> None:
    """End a job's running execution, and disable the job."""
    from adk_exec.jobs import cron

    _report(cron.kill(name))


@cron.command(epilog=_example("rm inbox --force"))
@_name
@click.option("--force", is_flag=True, help="If it is running, kill it first.")
def rm(name: str, force: bool) -> None:
    """Delete a job and its executions."""
    from adk_exec.jobs import cron

    cron.remove(name, force=force)
    click.echo(f"the cron job {name} is removed")


@cron.command(epilog=_example("start"))
@click.option("--update-env", is_flag=True, help="Give the jobs' variables this shell's values.")
def start(update_env: bool) -> None:
    """Start cron and its worker, with this shell's environment and files."""
    from adk_exec.jobs import cron

    found = cron.start(update_env=update_env)
    click.echo(f"cron is started; active jobs: {sum(job.state == 'active' for job in found)}")
    _warn_of_obstacles(found)


@cron.command(epilog=_example("stop"))
def stop() -> None:
    """Start no executions until `start`. The jobs are kept."""
    from adk_exec.jobs import cron

    running = ", ".join(job.name for job in cron.stop() if job.is_running)
    click.echo("cron is stopped" + (f"; still running: {running}" if running else ""))


def _report(job: CronJob) -> None:
    click.echo(_summary(job))
    _warn_of_obstacles([job])


def _warn_of_obstacles(found: list[CronJob]) -> None:
    from adk_exec.jobs import workers

    if any(job.state == "active" for job in found) and not workers.list_all():
        remedy = "cron start" if workers.starts_on_demand() else "worker"
        say(f"no worker is running; jobs wait for `adk-exec {remedy}`")
        found = [job for job in found if "no worker is running" not in (job.obstacle or "")]
    for job in (job for job in found if job.obstacle):
        say(f"the cron job {job.name} is waiting, as {job.obstacle}")


def _summary(job: CronJob) -> str:
    upcoming = f", next at {_time(job.next_run)}" if job.next_run else ""
    return f"the cron job {job.name} is {_state(job)}: {job.timing}{upcoming}"


def _state(job: CronJob) -> str:
    return job.state + ", running" * job.is_running + ", pending" * job.is_pending


def _time(moment: datetime | None) -> str | None:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else None


def _print_execution(execution: CronExecution) -> None:
    ending = ""
    if execution.ended:
        seconds = (execution.ended - execution.started).total_seconds()
        ending = f", exit code {execution.exit_code}, {seconds:.1f} s"
    click.echo(f"\n#{execution.number} {_time(execution.started)} {execution.status}{ending}")
    answer = execution.output_json or execution.final_message
    _print_field("answer" if execution.output_json else "message", answer)
    _print_field("error", execution.error)
    usage = (execution.usage or {}) | {"billing": None}  # It repeats the rest, for each attempt.
    _print_field("usage", {key: value for key, value in usage.items() if value})
    _print_field("branch", execution.branch)
    _print_field("run", execution.run_id)
    _print_field("host", execution.host)
    if execution.log.strip() not in (
        (answer or "").strip(),
        f"adk-exec: {execution.error}".strip(),
    ):
        lines = execution.log.splitlines()
        more = [f"… --log {execution.number} prints all {len(lines)} lines"] * (
            len(lines) > _LOG_LINES
        )
        _print_field("log", "\n".join(more + lines[-_LOG_LINES:]))


def _print_field(label: str, value: object) -> None:
    if value not in (None, "", {}):
        text = json.dumps(value) if isinstance(value, dict | list) else str(value)
        text = textwrap.indent(text.strip(), "    ").lstrip()
        click.echo(f"  {label}: {text}".encode(errors="backslashreplace").decode())


def _print_json(value: object) -> None:
    def plain(other: object) -> str:
        return other.isoformat() if isinstance(other, datetime) else str(other)

    click.echo(json.dumps(value, default=plain))
