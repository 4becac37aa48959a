"""What a machine must have to run a job, and whether this one has it.

A worker looks each second, and takes only the jobs for which it has all of these:

- The CLI or one of its fallbacks, or else the literal command's program, or a container engine.
- The programs that `verify` names, or the first one of `workspace_setup`.
- Each variable that the job names, with the same value.
- The run directory, unless the job carries its files.
- The paths in `add_dirs` and `workspace_copy`, and a file of MCP servers.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..backends import get_backend
from ..errors import ConfigError
from ..options import Options
from ..process import find_program
from .machine import host_name, machine_id
from .stored import StoredOptions
from .submission import Start, Submission, matches

Need = tuple[str, ...]
"""Its kind, and then what that kind takes."""

NO_NEEDS = "1"
"""The DBOS version of a job that any worker can run, and of every job of format 1."""


def needs_of(job: StoredOptions, submission: Submission) -> list[Need]:
    needs: list[Need] = [("variable", *pinned) for pinned in submission.digests.items()]
    needs += [("variable", name, "") for name in filter(None, [job.get("api_key_env")])]
    needs += [("machine", *submission.bound_to)] if submission.bound_to else []
    run_dir = job["run_dir"]
    paths = [os.path.normpath(Path(run_dir, path)) for path in job.get("workspace_copy", ())]
    paths += [path for path in job.get("files", ()) if path not in submission.files]
    paths += [p for p in (job.get("mcp_servers"), job.get("acp_registry_file")) if type(p) is str]
    needs += [("file", path) for path in paths]
    needs += [("directory", path) for path in job.get("add_dirs", ())]
    needs += [] if submission.start else [("directory", run_dir)]
    if job.get("docker"):
        needs.append(("container engine",))
    elif not job.get("modal"):
        needs += _programs(job, submission.start)
    needs += [("program", "git", "/")] * bool(job.get("worktree") or job.get("workspace"))
    return list(dict.fromkeys(needs))


def _programs(job: StoredOptions, start: Start | None) -> Iterator[Need]:
    # A set-up command may install what the later commands need.
    lines = job.get("workspace_setup", ())[:1] or job.get("verify", ())
    names = [shlex.split(line)[0] for line in lines]
    names = [name for name in names if os.sep not in name]
    if command := job.get("cmd") or job.get("acp_command"):
        is_in_run_dir = os.sep in command[0] and not command[0].startswith(("/", "~"))
        travels = start and (is_in_run_dir or start.programs)
        names += [] if job.get("fallback") or travels else command[:1]
    elif backend := job.get("backend"):
        yield ("CLI", backend, *job.get("fallback", ()))
    yield from (("program", name, job["run_dir"]) for name in names)


def is_met(need: Need) -> bool:
    with contextlib.suppress(OSError, ConfigError):
        match need:
            case ("variable", name, digest):
                return matches(digest, os.environ.get(name)) if digest else name in os.environ
            case ("machine", id, _):
                return id == machine_id()
            case ("host", name):
                return name == host_name()
            case ("directory", path):
                return Path(path).is_dir()
            case ("file", path):
                return os.path.lexists(path)
            case ("program", name, run_dir):
                return bool(find_program(name, Path(run_dir), os.environ))
            case ("CLI", *backends):
                return any(map(_is_installed, backends))
            case ("container engine",):
                from ..places.container.engine import installed_clients

                return bool(installed_clients())
    return False


def _is_installed(backend: str) -> bool:
    with contextlib.suppress(ConfigError):
        program = get_backend(backend).program(Options(), os.environ)[0]
        return not program or is_met(("program", program, "/"))
    return False


def describe(need: Need) -> str:
    """As in "the worker lacks …"."""
    match need:
        case ("variable", name, digest):
            return f"the variable {name}" + " with the value that the job was given" * bool(digest)
        case ("machine" | "host", *_, host):
            return f"the job's files or conversation, which only a worker on {host} has"
        case ("CLI", *backends):
            return f"the CLI {' or '.join(backends)}"
        case ("container engine",):
            return "docker or podman"
    return f"the {' '.join(need[:2])}"


def to_version(needs: Sequence[Need]) -> str:
    """DBOS gives a worker only the jobs of the versions that it asks for, so that holds these."""
    return json.dumps(needs) if needs else NO_NEEDS


def from_version(version: str) -> list[Need]:
    return [] if version == NO_NEEDS else [tuple(need) for need in json.loads(version)]
