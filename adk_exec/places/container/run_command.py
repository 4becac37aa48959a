"""The `run` command that starts an agent's command in a container."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...backends import Backend, Command
from ...errors import ConfigError
from ...files import write_atomically
from .. import credentials
from . import entrypoint
from .engine import DEFAULT_IMAGE, Engine, client_environment, steers_client


@dataclass(frozen=True)
class Launch:
    engine: Engine
    name: str
    home: Path
    readable: tuple[Path, ...] = ()
    """More paths to mount read-only."""

    @property
    def removal(self) -> tuple[str, ...]:
        return self.engine.path, "rm", "--force", "--volumes", self.name

    def command(self, agent: Command, backend: Backend) -> Command:
        turn, installation = backend.turn, backend.installation
        options, merged = turn.options, {**turn.env, **agent.env}
        left_out = credentials.host_paths(installation) - {*(options.docker_env or ()), *agent.env}
        env = {n: value for n, value in merged.items() if value is not None and n not in left_out}
        env["HOME"] = str(self.home)
        # The client hands on a variable of its own by name. Those it would obey go in a file.
        filed = {name: value for name, value in env.items() if steers_client(name)}
        # The scratch folder is read-only because we write there again, by name, for each attempt.
        readable = [turn.scratch, *self.readable, *credentials.key_files(installation, env)]
        argv = [
            *(self.engine.path, "run", "--rm", "--interactive", "--pull=never"),
            *(f"--name={self.name}", "--label=adk-exec", "--stop-timeout=0", "--log-driver=none"),
            "--security-opt=label=disable",  # SELinux would need the user's files relabelled.
            *self.engine.run_flags(),
            *(_mount(path) for path in (turn.run_dir, self.home)),
            *(_mount(path, "readonly") for path in readable),
            f"--workdir={turn.run_dir}",
            f"--env-file={_written(turn.scratch / 'container.env', filed)}",
            *(f"--env={name}" for name in env if name not in filed),
            "--entrypoint=/bin/sh",
            *(options.docker_args or ()),
            options.docker_image or DEFAULT_IMAGE,
            *("-c", entrypoint.script(spool=agent.spool), "sh", *agent.argv),
        ]
        hidden = dict.fromkeys(filter(steers_client, merged))
        client = {**agent.env, **hidden, **client_environment()}
        cleanup = self.removal
        if agent.cleanup:
            cleanup = ("/bin/sh", "-c", f"{shlex.join(cleanup)}; {shlex.join(agent.cleanup)}")
        return Command(argv, client, spool=agent.spool, cleanup=cleanup)


def _mount(path: Path, *more: str) -> str:
    fields = ("type=bind", f"source={path}", f"target={path}", *more)
    # The engines read it as a line of CSV.
    quoted = ('"' + f.replace('"', '""') + '"' if set(f) & set(',"\n') else f for f in fields)
    return "--mount=" + ",".join(quoted)


def _written(path: Path, variables: Mapping[str, str]) -> Path:
    for name, value in variables.items():
        if "\n" in value:
            raise ConfigError(f"{name} cannot go into a container with a line break in its value")
    lines = "".join(f"{name}={value}\n" for name, value in variables.items())
    write_atomically(path, lines.encode(errors="surrogateescape"), 0o600)
    return path
