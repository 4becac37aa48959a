"""The finer rules and limits, from the docstrings of the modules that apply them."""

import ast
from collections.abc import Iterator
from pathlib import Path

import adk_exec

# Each heading, and the module whose docstring follows it without its first paragraph.
SECTIONS = {
    "Input and output": {
        "Size limits": "limits",
        "Schemas": "contract/schema",
        "Strict JSON": "contract/strict_json",
        "Time for validation": "contract/time_limit",
        "input.json and output.json": "contract/files",
        "Your own files with those names": "runner/task_files",
        "Nested runs": "contract/claims",
        "Attachments": "runner/attachments",
        "Usage": "usage",
    },
    "Runs": {
        "Processes": "process/__init__",
        "Named sessions": "runner/sessions",
        "Warm processes": "runner/warm_session",
        "Pooled processes": "runner/pool",
        "Running without tools": "runner/short_prompt",
        "Steering and interrupting": "runner/live",
        "Recovery": "runner/recovery",
        "Budgets": "runner/budget",
        "MCP servers": "options/mcp_config",
        "Secrets": "_secrets",
        "Spans": "runner/tracing/run_trace",
    },
    "Checks and changes": {
        "Checks": "runner/checks",
        "Protected files": "runner/protection",
        "Starting a workspace or a worktree": "changes/separate",
        "Workspaces": "changes/workspace",
        "Worktrees": "changes/worktree",
        "Changes in place": "changes/in_place",
        "Applying and reverting": "changes/applying",
        "Discarding": "changes/discarding",
        "Finding and pruning": "changes/catalog",
        "Races": "runner/race",
    },
    "ADK": {
        "Values in state": "adk/values",
        "The conversation in state": "adk/session_state",
        "Waiting for a person": "adk/paused_runs",
        "Turns that do not finish": "serving/runner",
        "Requests to a server": "serving/auth",
    },
    "Other places": {
        "Credentials in a container or on Modal": "places/credentials",
        "Containers": "places/container/__init__",
        "Modal's sandbox": "places/modal/place",
        "Files on Modal": "places/modal/file_sync",
        "tmux": "tmux/__init__",
    },
    "Jobs": {
        "Batches": "jobs/batches/api",
        "CSV files": "jobs/batches/csv_table",
        "Cron schedules": "jobs/cron/timing",
        "Cron jobs": "jobs/cron/task",
        "Team members": "jobs/teams/membership",
        "How a lead reaches its team": "jobs/teams/lead_access",
        "Team messages": "jobs/teams/work",
        "When something stops": "jobs/leases",
        "A job's environment": "jobs/submission",
        "Which worker takes a job": "jobs/needs",
        "Sending files to a worker": "jobs/transfer/sending",
        "Getting changes from a worker": "jobs/transfer/collecting",
        "The database's format": "jobs/migration",
    },
}


def page() -> Iterator[str]:
    yield "# Details"
    yield "The guides link here for the rules and limits that few programs meet."
    for section, modules in SECTIONS.items():
        yield f"## {section}"
        for heading, module in modules.items():
            source = Path(adk_exec.__file__).parent / f"{module}.py"
            _, first, *rest = ast.get_docstring(ast.parse(source.read_text())).split("\n\n")
            yield from (f"### {heading}", first, *rest)
