"""ExecAgent, and running any ADK agent from a program or a server."""

from .agent import ExecAgent
from .apps import AgentLike, schemas_of
from .keywords import AgentOptions
from .loading import load_agent
from .overrides import overriding
from .race_agent import RaceAgent
from .run_once import ask

__all__ = [
    "AgentLike",
    "AgentOptions",
    "ExecAgent",
    "RaceAgent",
    "ask",
    "load_agent",
    "overriding",
    "schemas_of",
]
