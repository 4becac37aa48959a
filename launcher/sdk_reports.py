"""The commands that only report, under `--sdk-format`.

A field of Headless' that describes its own files, or that we do not record, is left out.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adk_exec.backends import backend_names, get_backend
from adk_exec.options import Options
from adk_exec.runner import Setup, check_setup

from .exits import until_signalled
from .sdk import Data, configured, print_result

if TYPE_CHECKING:
    from adk_exec.jobs.cron import CronExecution, CronJob
    from adk_exec.jobs.teams import TeamRun


def print_check(backend: str | None, image: str | None) -> None:
    from adk_exec.places.container import DEFAULT_IMAGE, check_containers

    setups = until_signalled(check_setup(*filter(None, [backend])))
    containers = check_containers(image or DEFAULT_IMAGE)
    docker = {
        "command": containers.engine or "docker",
        "available": containers.engine is not None,
        "version": containers.version or "-",
        "image": containers.image,
        "imageAvailable": containers.problem is None,
    }
    agents = [_agent(setup) for setup in setups if setup.name in backend_names()]
    print_result("check", {"agents": agents, "docker": docker})


def _agent(setup: Setup) -> Data:
    options = configured(setup.name, Options())
    kinds = {"oauth" if c.startswith("~") or "OAUTH" in c else "api" for c in setup.credentials}
    return {
        "agent": setup.name,
        "command": setup.path or get_backend(setup.name).installation.program,
        "available": setup.path is not None,
        "auth": "+".join(sorted(kinds)) or "-",
        "version": setup.version or "-",
        "model": options.model or "-",
        "reasoningEffort": options.reasoning_effort or "-",
    }


def print_config(shown: Data) -> None:
    installation = get_backend(shown["agent"]).installation
    files = [*installation.config_files, *installation.credential_files]
    data = {name: shown[name] for name in ("agent", "model", "allow")}
    data["reasoningEffort"], data["seedPaths"] = shown["reasoning_effort"], files
    data["configDir"] = next(filter(None, map(os.path.dirname, files)), None)
    print_result("config.show", data)


def print_sessions(backend: str | None) -> None:
    from .tmux import sessions_of

    sessions = [
        {"name": s.name, "agent": s.backend, "state": "dead" if s.state == "exited" else s.state}
        | {"createdAt": s.created, "lastActivityAt": s.active}
        for s in sessions_of(backend)
    ]
    print_result("sessions.list", {"sessions": sessions})


def print_runs(runs: Sequence[TeamRun]) -> None:
    summaries = [
        {
            "runId": run.name,
            "coordination": next(iter(run.nodes.values())).coordination,
            "nodeCount": len(run.nodes),
            "activeCount": sum(node.is_active for node in run.nodes.values()),
            "statusCounts": Counter(sorted(node.status for node in run.nodes.values())),
        }
        for run in runs
    ]
    print_result("runs.list", {"runs": summaries})


def print_run(run: TeamRun) -> None:
    nodes = {
        name: {
            "nodeId": name,
            "role": node.role,
            "agent": node.backend,
            "coordination": node.coordination,
            "status": node.status,
            "lastMessage": node.last_message,
            "dependsOn": node.depends_on,
            "allow": node.allow,
            "tmuxSessionName": node.session if node.coordination == "tmux" else None,
            "metrics": {"totalTokens": node.tokens, "totalCostUsd": node.cost},
        }
        for name, node in run.nodes.items()
    }
    print_result("runs.view", {"run": {"runId": run.name, "nodes": nodes}})


def _cron_job(job: CronJob) -> Data:
    is_interval = job.timing.startswith("every ")
    value, _, zone = job.timing.removeprefix("every ").partition(" (")
    return {
        "id": job.name,
        "agent": job.options.get("backend", "exec"),
        "schedule": {"kind": "every" if is_interval else "cron", "value": value},
        "status": "active" if job.state == "stopped" else job.state,
        "timezone": zone.removesuffix(")") or None,
        "nextRunAt": job.next_run,
        "lastRunAt": job.last_run,
        "lastExitCode": job.last_exit_code,
        "pending": job.is_pending,
    }


def _is_daemon_running(jobs: Sequence[CronJob]) -> bool:
    from adk_exec.jobs import workers

    return bool(workers.list_all()) and not any(job.state == "stopped" for job in jobs)


def print_cron_jobs(jobs: Sequence[CronJob]) -> None:
    data = {"jobs": [*map(_cron_job, jobs)], "daemonRunning": _is_daemon_running(jobs)}
    print_result("cron.list", data)


def print_cron_job(job: CronJob, recent: Sequence[CronExecution]) -> None:
    executions = [
        {
            "jobId": job.name,
            "executionId": str(execution.number),
            "status": "succeeded" if execution.status == "ok" else execution.status,
            "startedAt": execution.started,
            "completedAt": execution.ended,
            "exitCode": execution.exit_code,
            "finalMessage": execution.output_json or execution.final_message,
        }
        for execution in recent
    ]
    is_missing = job.prompt_file and not job.prompt_file.is_file()
    data = {"job": _cron_job(job), "daemonRunning": _is_daemon_running([job])}
    warnings = ["prompt file not found"] if is_missing else []
    print_result("cron.view", data | {"executions": executions, "warnings": warnings})
