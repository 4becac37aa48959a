"""One folder for each CLI. The names here are what a backend of your own needs."""

from ..process import Command
from ..protocols.connection import Connection
from .arguments import Arguments
from .base import Backend
from .description import Capabilities, Installation
from .failures import provider_failure
from .parser import Parser
from .registry import backend_names, get_backend, is_backend, register_backend
from .turn import Failure, Outcome, Report, Steer, Turn

Channel = Connection

__all__ = [
    "Arguments",
    "Backend",
    "Capabilities",
    "Channel",
    "Command",
    "Connection",
    "Failure",
    "Installation",
    "Outcome",
    "Parser",
    "Report",
    "Steer",
    "Turn",
    "backend_names",
    "get_backend",
    "is_backend",
    "provider_failure",
    "register_backend",
]
