"""ExecAgent, and running any ADK agent from a program or a server."""

from .agent import ExecAgent
from .asking import ask, schemas_of
from .loading import load_agent
from .overrides import overriding

__all__ = ["ExecAgent", "ask", "load_agent", "overriding", "schemas_of"]
