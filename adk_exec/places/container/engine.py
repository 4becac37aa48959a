"""Finding a container engine that responds, and how docker and podman differ."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ...errors import ConfigError, shorten
from ...settings import environment, setting

DEFAULT_IMAGE = "localhost/adk-exec:latest"
"""Its prefix keeps an engine from ever taking it for someone's published image."""

_TIMEOUT_SECONDS = 20
_CLIENT_VARIABLE = re.compile(
    r"HOME|PATH|TMPDIR|USER|LOGNAME|SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS"
    r"|XDG_(RUNTIME_DIR|\w+_HOME)|STORAGE_(DRIVER|OPTS)|PODMAN_\w+|CONTAINERS_\w+"
    r"|CONTAINER_(HOST|CONNECTION|SSHKEY)"
    r"|DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS|TLS_VERIFY|API_VERSION|DEFAULT_PLATFORM)"
)
_AFFECTS_CLIENT = re.compile(
    r"HOME|PATH|TMPDIR|USER|LOGNAME|GO[A-Z]+|(?i:\w+_proxy)"
    r"|(_?CONTAINERS?|DOCKER|PODMAN|STORAGE|XDG|DBUS|SSH|SSL|LD|DYLD)_\w+"
)


def client_environment() -> dict[str, str]:
    """The variables that the client needs to find its engine. No secret is among them."""
    return {n: value for n, value in environment().items() if _CLIENT_VARIABLE.fullmatch(n)}


def affects_client(name: str) -> bool:
    """Whether the client would itself obey a variable that is meant for the agent."""
    return bool(_AFFECTS_CLIENT.fullmatch(name))


@dataclass(frozen=True)
class Engine:
    path: str
    version: str | None = None
    is_podman: bool = False
    is_rootless: bool = False

    @property
    def name(self) -> str:
        return Path(self.path).name

    def run_flags(self) -> list[str]:
        """The flags that make the user the owner of new files, and leave the streams unaltered."""
        user = f"--user={os.getuid()}:{os.getgid()}"
        if self.is_podman:
            # It watches for its detach keys even where there is no terminal.
            return [user, *["--userns=keep-id"] * self.is_rootless, "--detach-keys="]
        return ["--user=0:0" if self.is_rootless else user]  # Rootless Docker's root is the user.

    def image_problem(self, image: str) -> str | None:
        """What to tell the user, if the image is not there."""
        try:
            run_client(self.path, "image", "inspect", "--format={{.Id}}", image)
        except ConfigError as error:
            if not re.search("no such|not known|not found|failed to find", str(error), re.I):
                return f"cannot use the image {image}: {error}"
            advice = "build it with `adk-exec docker build`"
            if image != DEFAULT_IMAGE:
                advice = (
                    f"fetch it with `{self.name} pull {image}`, "
                    f"or build ours under that name with `adk-exec docker build --image {image}`"
                )
            return f"{self.name} has no image {image}; {advice}"
        return None


def installed_clients() -> list[str]:
    """The clients to try, in order."""
    which = functools.partial(shutil.which, path=environment().get("PATH"))
    if chosen := setting("CONTAINER_ENGINE"):
        if not (path := which(chosen[1])):
            raise ConfigError(
                f"{chosen[0]} names {shorten(chosen[1], 80)!r}, which is not installed; "
                "it takes docker, podman or the path of either"
            )
        paths = [path]
    elif not (paths := list(filter(None, map(which, ("docker", "podman"))))):
        raise ConfigError("a container needs docker or podman, and neither is on PATH; install one")
    return [str(Path(path).absolute()) for path in paths]


def find_engine() -> Engine:
    """The first that responds: a docker client is often installed with no engine behind it."""
    problems = []
    for path in installed_clients():
        try:
            return _probe(path)
        except ConfigError as error:
            problems.append(str(error))
    raise ConfigError("no container engine answers; start one. " + "\n".join(problems))


def _probe(path: str) -> Engine:
    run_client(path, "ps", "--quiet", "--last=1")  # Much quicker than podman's `info`.
    banner = run_client(path, "--version")
    version = found[0] if (found := re.search(r"\d+\.\d+[\w.+-]*", banner)) else None
    if "podman" in banner.lower():  # Some systems install it as `docker`.
        return Engine(path, version, is_podman=True, is_rootless=os.geteuid() != 0)
    security = run_client(path, "info", "--format={{.SecurityOptions}}")
    return Engine(path, version, is_rootless="rootless" in security)


def run_client(path: str, *arguments: str) -> str:
    """Return the client's stdout, or raise a ConfigError with its stderr.

    It has no guard, which would end the background process that rootless podman's runs share.
    """
    name = Path(path).name
    try:
        done = subprocess.run(
            [path, *arguments],
            input=b"",
            capture_output=True,
            env=client_environment(),
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,
        )
    except OSError as error:
        raise ConfigError(f"{name} cannot be started: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise ConfigError(f"{name} did not answer in {_TIMEOUT_SECONDS} s") from None
    if done.returncode:
        message = shorten(done.stderr.decode(errors="replace").strip(), 1000)
        raise ConfigError(f"{name} said: {message or f'exit code {done.returncode}'}")
    return done.stdout.decode(errors="replace")
