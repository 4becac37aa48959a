"""Building the image, and telling whether a container could start."""

from __future__ import annotations

import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ...errors import ConfigError
from ...options import check_option
from .engine import DEFAULT_IMAGE, find_engine

DOCKERFILE = Path(__file__).with_name("Dockerfile")


@dataclass(frozen=True)
class ContainerSetup:
    """What `check_containers` found."""

    engine: str | None
    """The path of the client whose engine responds."""
    version: str | None
    image: str
    problem: str | None
    """What keeps a container from starting, and what to do about it."""


def check_containers(image: str = DEFAULT_IMAGE) -> ContainerSetup:
    """Look for an engine and the image, starting no container."""
    image = check_option("docker_image", image)
    try:
        engine = find_engine()
    except ConfigError as error:
        return ContainerSetup(None, None, image, str(error))
    return ContainerSetup(engine.path, engine.version, image, engine.image_problem(image))


def build_image(
    image: str = DEFAULT_IMAGE, dockerfile: str | Path = DOCKERFILE, *, cache: bool = True
) -> None:
    """Build an image: by default, the one with the agent CLIs that `docker=True` uses.

    The engine prints its progress to this process's stdout and stderr. The build context is empty,
    so a Dockerfile cannot COPY local files. Raises ConfigError if the build fails.
    """
    flags, engine = _build_flags(image, dockerfile, cache), find_engine()
    with tempfile.TemporaryDirectory(prefix="adk-exec-") as context:
        done = subprocess.run([engine.path, "build", *flags, context], stdin=subprocess.DEVNULL)
    if done.returncode:
        raise ConfigError(f"{engine.name} could not build {image}; its output says why")


def preview_build(
    image: str = DEFAULT_IMAGE, dockerfile: str | Path = DOCKERFILE, *, cache: bool = True
) -> str:
    """The shell command that `build_image` would run. With no engine running, it names docker."""
    flags = _build_flags(image, dockerfile, cache)
    try:
        client = find_engine().path
    except ConfigError:
        client = "docker"
    return f'{shlex.join([client, "build", *flags])} "$(mktemp -d)"'


def _build_flags(image: str, dockerfile: str | Path, cache: bool) -> list[str]:
    image, dockerfile = check_option("docker_image", image), Path(dockerfile).absolute()
    if not dockerfile.is_file():
        raise ConfigError(f"there is no Dockerfile at {dockerfile}")
    return [f"--tag={image}", f"--file={dockerfile}", *([] if cache else ["--no-cache"])]
