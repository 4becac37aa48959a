"""Codex's sandbox on Linux: whether it can start, and what it leaves when it is killed."""

from __future__ import annotations

import functools
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ...errors import ConfigError
from ..turn import Turn
from .settings import Config

SANDBOXES = {
    "none": "read-only",
    "read-only": "read-only",
    "edit": "workspace-write",
    "yolo": "danger-full-access",
}
PROTECTED = (".git", ".codex", ".agents", ".aws")
"""What stays read-only in a writable folder."""
_CANNOT_START = "adk-exec: no sandbox: "
_PROBE_SECONDS = 20
_REMOVER = str(Path(__file__).with_name("mount_points_main.py"))


def require(turn: Turn, program: Sequence[str]) -> None:
    """Refuse a run on this machine in which every command would fail, as codex would succeed."""
    if sys.platform == "linux":
        raise_if_refused(_said_by(_probe(turn, program), frozenset(turn.env.items())), turn)


def required_by(argv: Sequence[str], turn: Turn, program: Sequence[str]) -> list[str]:
    """The same for a command that runs elsewhere. Give its stderr to `raise_if_refused`."""
    return ["sh", "-c", f'{_probe(turn, program)}; exec "$@"', "sh", *argv]


def raise_if_refused(stderr: str, turn: Turn) -> None:
    if not (cause := stderr.partition(_CANNOT_START)[2].strip()):
        return
    if turn.options.is_remote:
        where = "in this container"
        advice = "Use --allow yolo (the container confines it)"
    else:
        where = "on this machine"
        advice = "Permit user namespaces, or use --allow yolo if something else confines it"
    raise ConfigError(
        f"codex cannot start its sandbox {where}, so no command could run under {turn.allow} "
        f"(bwrap: {cause.splitlines()[0]}). {advice}"
    )


def _probe(turn: Turn, program: Sequence[str]) -> str:
    """Shell commands. `unshare` takes 2 ms and codex 100, so codex is asked only in doubt."""
    flags = Config(turn.options, turn.env).shared_flags
    trial = shlex.join([*program, "sandbox", *flags, "-c", "sandbox_mode=read-only", "--", "true"])
    return (
        f"unshare -Ur true 2>/dev/null || said=$({trial} 2>&1 </dev/null) || case $said in "
        f'*"bwrap: "*) printf "%s\\n" "{_CANNOT_START}${{said#*bwrap: }}" >&2; exit 1;; esac'
    )


@functools.lru_cache(maxsize=16)
def _said_by(script: str, env: frozenset[tuple[str, str]]) -> str:
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", script],
            env=dict(env),
            input=b"",
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):  # The run itself will say what is wrong.
        return ""
    return done.stderr.decode(errors="replace")


def cleanup(turn: Turn) -> Sequence[str]:
    """The command that removes the empty folders on which the sandbox of this run was mounted."""
    remover = [sys.executable, "-I", "-S", _REMOVER]
    if turn.options.docker:  # Codex's record of them goes with the container.
        paths = (str(turn.run_dir / name) for name in PROTECTED)
        return [*remover, "", "0", *(path for path in paths if not os.path.lexists(path))]
    if sys.platform != "linux":
        return ()
    temporary = turn.env.get("TMPDIR") or "/tmp"
    registry = turn.run_dir / temporary / f"codex-bwrap-synthetic-mount-targets-{os.geteuid()}"
    added = (*map(str, turn.extra_dirs), *Config(turn.options, turn.env).writable_roots)
    roots = (".", "/tmp", temporary, *added)
    folders = dict.fromkeys(os.path.realpath(turn.run_dir / root) for root in roots)
    points = (f"{folder}/{name}" for folder in folders for name in PROTECTED)
    # The shell spares nearly every run the start of another Python.
    if_any_marker = 'for marker in "$0"/*/*; do [ -e "$marker" ] && exec "$@"; done'
    arguments = [str(registry), str(time.time()), *points]
    return ["/bin/sh", "-c", if_any_marker, str(registry), *remover, *arguments]
