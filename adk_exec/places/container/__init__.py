"""Running a turn in a container, through the docker or podman command."""

from .engine import DEFAULT_IMAGE
from .homes import remove_home, session_home, session_homes
from .image import DOCKERFILE, ContainerSetup, build_image, check_containers
from .place import Container

__all__ = [
    "DEFAULT_IMAGE",
    "DOCKERFILE",
    "Container",
    "ContainerSetup",
    "build_image",
    "check_containers",
    "remove_home",
    "session_home",
    "session_homes",
]
