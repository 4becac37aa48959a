"""The `run` command that starts an agent's command in a container."""

from __future__ import annotations

import csv
import io
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...backends import Backend, Command
from ...errors import ConfigError
from ...files import write_atomically
from .. import credentials
from . import entrypoint
from .engine import DEFAULT_IMAGE, Engine, affects_client, client_environment


@dataclass(frozen=True)
class RunCommand:
    engine: Engine
    name: str
    home: Path
    read_only: tuple[Path, ...] = ()
    """More paths to mount read-only."""

    @property
    def remove_argv(self) -> tuple[str, ...]:
        return self.engine.path, "rm", "--force", "--volumes", self.name

    def build(self, agent: Command, backend: Backend) -> Command:
        turn, installation = backend.turn, backend.installation
        options, merged = turn.options, {**turn.env, **agent.env}
        excluded = credentials.path_variables(installation) - {
            *(options.docker_env or ()),
            *agent.env,
        }
        env = {n: value for n, value in merged.items() if value is not None and n not in excluded}
        env["HOME"] = str(self.home)
        # The client passes on its own variables by name. Those that it would obey go in a file.
        in_file = {name: value for name, value in env.items() if affects_client(name)}
        # The scratch folder is read-only because we write there again, by name, for each attempt.
        read_only = [turn.scratch, *self.read_only, *credentials.key_files(installation, env)]
        argv = [
            *(self.engine.path, "run", "--rm", "--interactive", "--pull=never"),
            *(f"--name={self.name}", "--label=adk-exec", "--stop-timeout=0", "--log-driver=none"),
            "--security-opt=label=disable",  # SELinux would need the user's files relabelled.
            *self.engine.run_flags(),
            *(_mount_flag(path) for path in (turn.run_dir, self.home)),
            *(_mount_flag(path, "readonly") for path in read_only),
            f"--workdir={turn.run_dir}",
            f"--env-file={_write_env_file(turn.scratch / 'container.env', in_file)}",
            *(f"--env={name}" for name in env if name not in in_file),
            "--entrypoint=/bin/sh",
            *(options.docker_args or ()),
            options.docker_image or DEFAULT_IMAGE,
            *("-c", entrypoint.script(spool=agent.spool), "sh", *agent.argv),
        ]
        unset = dict.fromkeys(filter(affects_client, merged))
        client = {**agent.env, **unset, **client_environment()}
        cleanup = self.remove_argv
        if agent.cleanup:
            cleanup = ("/bin/sh", "-c", f"{shlex.join(cleanup)}; {shlex.join(agent.cleanup)}")
        return Command(argv, client, spool=agent.spool, cleanup=cleanup)


def _mount_flag(path: Path, *more: str) -> str:
    line = io.StringIO()  # The engines read the value as a line of CSV.
    csv.writer(line).writerow(["type=bind", f"source={path}", f"target={path}", *more])
    return "--mount=" + line.getvalue().removesuffix("\r\n")


def _write_env_file(path: Path, variables: Mapping[str, str]) -> Path:
    for name, value in variables.items():
        if "\n" in value:
            raise ConfigError(f"{name} cannot go into a container with a line break in its value")
    lines = "".join(f"{name}={value}\n" for name, value in variables.items())
    write_atomically(path, lines.encode(errors="surrogateescape"), 0o600)
    return path
