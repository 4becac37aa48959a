"""What a run asks of its agent, which must be the same in a replay.

It is the caller's own words and options. The prompt would not do: it holds our wording, which a
release may change, and the output of checks, which has timings.
"""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from ...contract import DocumentError, strict_json
from ...options import SPECS, mcp_config
from ...places import piped
from ...runner.plan import Candidate, Plan
from ...runner.recovery import Step
from .portable import Portable

# Any other option that is data counts, so that a new one is not overlooked.
_RUN_AGAIN = {"verify", "protect", "max_fixes", "max_repairs", "fallback", "capacity_delays"}
_WHERE = {"run_dir", "private_io", "track_changes", "worktree", "workspace"}
_SET_UP = {"workspace_setup", "workspace_copy", "billing", "base_url", "api_key_env", "timeout"}
_LEFT_OUT = _RUN_AGAIN | _WHERE | _SET_UP | {"files", "add_dirs", "fork_at"}


def request_of(plan: Plan, portable: Portable, scratch: Path | None) -> dict[str, Any]:
    given = plan.given
    options = {n: v for n, v in given.given().items() if SPECS[n].is_data and n not in _LEFT_OUT}
    for name in options.keys() & {"input_schema", "output_schema"}:
        options[name] = options[name].document
    equipment = {
        "prompt": plan.options.prompt,  # With the instructions of its role.
        "env": sorted(given.env or ()),
        "add_dirs": len(given.add_dirs or ()),
        "mcp_servers": sorted(mcp_config.load(given.mcp_servers)) if given.mcp_servers else None,
        "on_permission": given.on_permission is not None,
        "fork_at": given.fork_at is not None,
        "tools": {
            tool.name: {"description": tool.description, "input_schema": tool.input_schema}
            for tool in given.tools or ()
        },
        "files": [
            _attached(plan, number, source, portable, scratch)
            for number, source in enumerate(given.files or (), start=1)
        ],
    }
    request = _task(plan) | options | {name: value for name, value in equipment.items() if value}
    scrubbed: dict[str, Any] = portable.scrub_data(json.loads(json.dumps(request, default=str)))
    return scrubbed


def asked_of(agent: Candidate, step: Step) -> dict[str, Any]:
    session = {"session_id": step.session_id} if step.session_id else {}
    return {"backend": agent.name, "reason": step.reason} | session


def digest(data: bytes, portable: Portable) -> str:
    # Masked first, as a secret may have another name on another machine.
    text = portable.scrub(portable.masker.masked(data.decode(errors="surrogateescape")))
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]


def _task(plan: Plan) -> dict[str, Any]:
    if (text := plan.task.input_json) is None:
        return {} if plan.text is None else {"task": plan.text}
    try:
        return {"input": strict_json.parse(text)}
    except DocumentError:
        return {"input_json": text}


def _attached(
    plan: Plan, number: int, source: Path, portable: Portable, scratch: Path | None
) -> str:
    is_piped = piped.is_piped(source)
    path = piped.saved_path(scratch, number) if is_piped and scratch else source.expanduser()
    if (data := plan.piped.get(source)) is None:
        data = path.read_bytes() if path.is_file() else b""
    return f"{'pipe' if is_piped else source.name} {digest(data, portable)}"
