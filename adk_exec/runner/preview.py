"""What a run would start, without starting it."""

from __future__ import annotations

import contextlib
import dataclasses
import shlex
import tempfile
from pathlib import Path

from ..backends import Turn
from ..frozen import frozen
from ..options import Options
from ..settings import environment
from .equipment import equipped
from .follow_up import FollowUp
from .plan import Plan
from .resources import scratch_parent

_SHORTEST_SECRET = 8


@frozen
class Preview:
    """The command that a run would start first."""

    backend: str
    provider: str | None
    options: Options
    """With the environment, config.toml and a named session applied."""
    run_dir: Path
    argv: tuple[str, ...]
    env: dict[str, str]
    """What we set, as shell words. A value that may be the user's secret is a `"$NAME"`."""
    unset: tuple[str, ...]
    stdin: str

    @property
    def shell(self) -> str:
        """The same run as a shell command."""
        variables = [f"{name}={word}" for name, word in self.env.items()]
        piped = self.stdin and f"printf %s {shlex.quote(self.stdin)} | "
        without = ["env", *(f"-u {name}" for name in self.unset)] if self.unset else []
        command = " ".join([*variables, *without, shlex.join(self.argv)])
        return f"cd {shlex.quote(str(self.run_dir))} && {piped}{command}"


def preview(plan: Plan) -> Preview:
    plan.read_input()
    candidate, run_dir = plan.candidates()[0], plan.run_dir
    backend, options = candidate.backend, candidate.options
    given = {**(options.env or {}), **(options.docker_env or {}), **(options.modal_env or {})}
    env = plan.location.environment(backend, options)
    scratch = Path(tempfile.mkdtemp(prefix="adk-exec-", dir=scratch_parent(options))).resolve()
    try:
        route, fork = candidate.billing_routes(options, env)[0], candidate.fork
        resume = None if fork else options.resume
        blank = equipped(
            Turn(
                "",
                options,
                run_dir,
                scratch,
                env,
                resume,
                route=route,
                fork=fork,
                has_short_prompt=options.allow == "none",
            ),
            backend,
        )
        warm = candidate.warm_variant(options, keeps_process=False)
        turn = plan.task.build_turn(blank, warm or backend, FollowUp())
        cli = warm(dataclasses.replace(turn, is_warm=True)) if warm else backend(turn)
        command, stdin = plan.location.place.wrap(cli.command(), cli), cli.standard_input()
    finally:
        with contextlib.suppress(OSError):  # It stays if it holds files that the command names.
            scratch.rmdir()
    ours: dict[str, str | None] = dict.fromkeys(env.keys() - cli.turn.env.keys())
    ours |= {name: value for name, value in cli.turn.env.items() if name not in env}
    ours |= command.env
    unset = tuple(name for name, value in ours.items() if value is None and name in env)
    shown = {name: f'"${name}"' for name in filter(str.isidentifier, given)}
    known = {**environment(), **env}
    names_by_value = {
        value: name for name, value in known.items() if len(value) >= _SHORTEST_SECRET
    }
    if options.api_key_env and blank.endpoint:  # However short the key is.
        names_by_value[blank.endpoint.key] = options.api_key_env
    for name, value in ours.items():
        if value is not None:
            source = names_by_value.get(value) or (name if name in env else None)
            shown[name] = f'"${source}"' if source else shlex.quote(value)
    provider = None if options.base_url else backend.provider(options, env)
    return Preview(
        backend.name, provider, options, run_dir, tuple(command.argv), shown, unset, stdin
    )
