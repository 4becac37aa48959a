"""Finding an agent in a file."""

from __future__ import annotations

import importlib.util
import sys
import traceback
from pathlib import Path
from typing import Any

from google.adk.agents import BaseAgent, config_agent_utils
from google.adk.apps import App
from google.adk.workflow import BaseNode
from pydantic import ValidationError

from ..errors import ConfigError, unknown
from .apps import AgentLike

_USUAL_NAMES = ("app", "root_agent", "agent")


def load_agent(target: str) -> AgentLike:
    """The agent in `file.py`, `file.py:name` or `file.yaml`. Loading a file runs its code.

    Without a name, it is the file's `app`, `root_agent` or `agent`, or else its only root agent.
    """
    file, colon, name = target.rpartition(":")
    if not colon or not name.isidentifier():
        file, name = target, ""
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise ConfigError(f"there is no file {path}")
    sys.path.insert(0, str(path.parent))  # As Python does for a script.
    try:
        if path.suffix.lower() in (".yaml", ".yml"):
            return config_agent_utils.from_config(str(path))
        defined = _execute(path)
    except Exception as error:
        raise ConfigError(
            f"{_file_and_line(path, error)} cannot be loaded: {_cause(error)}"
        ) from error
    agents = {key: value for key, value in defined.items() if isinstance(value, BaseNode | App)}
    if not agents:
        raise ConfigError(f"{path} defines no agent; assign one to a top-level name")
    if name and name not in agents:
        raise ConfigError(f"{path}: {unknown('agent', name, agents)}")
    roots = [key for key, a in agents.items() if not (isinstance(a, BaseAgent) and a.parent_agent)]
    choices = [name] if name else [key for key in _USUAL_NAMES if key in agents][:1] or roots
    if len(choices) != 1:
        raise ConfigError(f"{path} defines {', '.join(agents)}; choose one, as {file}:NAME")
    return agents[choices[0]]


def _execute(path: Path) -> dict[str, Any]:
    name = path.stem if path.stem not in sys.modules else f"_launched_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ValueError("it is not a .py or .yaml file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def _file_and_line(path: Path, error: Exception) -> str:
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    return f"{path}:{lines[-1]}" if lines else str(path)


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return " ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
    return str(error) if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}"
