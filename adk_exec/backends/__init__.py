"""One file for each CLI. The names here are what a backend of your own needs."""

from ..process import Command
from .arguments import Arguments
from .base import Backend, Capabilities, Channel, Installation
from .failures import provider_failure
from .registry import backend_names, get_backend, is_backend, register_backend
from .turn import Failure, Report, Turn

__all__ = [
    "Arguments",
    "Backend",
    "Capabilities",
    "Channel",
    "Command",
    "Failure",
    "Installation",
    "Report",
    "Turn",
    "backend_names",
    "get_backend",
    "is_backend",
    "provider_failure",
    "register_backend",
]
