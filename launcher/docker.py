"""`adk-exec docker`."""

from __future__ import annotations

import dataclasses
import json
import sys

import click

from adk_exec.places.container import (
    DEFAULT_IMAGE,
    DOCKERFILE,
    build_image,
    check_containers,
    preview_build,
)

from . import flags
from .inspection import print_table

_image_option = click.option(
    "--image",
    "--docker-image",
    metavar="IMAGE",
    default=DEFAULT_IMAGE,
    show_default=True,
    help="The image's name.",
)


@click.group(epilog="\b\nExample:\n  adk-exec docker doctor")
def docker() -> None:
    """Check and build what --docker needs, with docker or podman."""


@docker.command(epilog="\b\nExample:\n  adk-exec docker doctor --image my-agents")
@_image_option
@flags.as_json
def doctor(image: str, as_json: bool) -> None:
    """Say whether an engine answers and has the image. Exits with 1 if not."""
    setup = check_containers(image)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(setup)))
    else:
        found = [("engine", setup.engine), ("version", setup.version), ("image", setup.image)]
        print_table([*found, ("dockerfile", DOCKERFILE)])
        click.echo(setup.problem or "ready")
    sys.exit(1 if setup.problem else 0)


@docker.command(params=[flags.print_command_flag()], epilog="\b\nExample:\n  adk-exec docker build")
@_image_option
@click.option("--file", metavar="PATH", help="A Dockerfile to build instead of ours.")
@click.option("--no-cache", is_flag=True, help="Run every step again.")
def build(image: str, file: str | None, no_cache: bool, print_command: bool) -> None:
    """Build an image with codex, claude, gemini, opencode and pi."""
    if print_command:
        click.echo(preview_build(image, file or DOCKERFILE, cache=not no_cache))
        return
    build_image(image, file or DOCKERFILE, cache=not no_cache)
    click.echo(f"built {image}")
