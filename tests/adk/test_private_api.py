"""ADK still has the private members that adk_exec/adk/private_api.py relies on."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from adk_support import Chat, llm_agent
from google.adk.agents import BaseAgent
from google.adk.artifacts import InMemoryArtifactService
from google.adk.cli.api_server import ApiServer
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.version import __version__

from adk_exec.adk import private_api

CHANGED = f"google-adk {__version__} has changed this; adapt adk_exec/adk/private_api.py"
METHODS = {
    "_run_impl": (BaseAgent, "async generator", ["ctx", "node_input"]),
    "_handle_before_agent_callback": (BaseAgent, "async", ["ctx"]),
    "_validate_input_data": (BaseAgent, "sync", ["data"]),
    "_validate_output_data": (BaseAgent, "sync", ["data"]),
    "_create_agent_state_event": (BaseAgent, "sync", ["ctx"]),
    "_get_declaration": (BaseTool, "sync", []),
}


def shape(method):
    kind = "async" if inspect.iscoroutinefunction(method) else "sync"
    kind = "async generator" if inspect.isasyncgenfunction(method) else kind
    return kind, list(inspect.signature(method).parameters)[1:]


@pytest.mark.parametrize("name", METHODS)
def test_a_private_method_keeps_its_shape(name):
    owner, *expected = METHODS[name]

    assert hasattr(owner, name), CHANGED
    assert shape(getattr(owner, name)) == tuple(expected), CHANGED


@pytest.mark.parametrize(
    "name", [name for name in METHODS if name in vars(private_api.HookedAgent)]
)
def test_adk_still_calls_what_we_override(name):
    bases = [base for base in BaseAgent.__mro__ if base.__module__.startswith("google.adk")]

    assert any(f"self.{name}(" in inspect.getsource(base) for base in bases), CHANGED


def test_the_api_server_keeps_its_attributes():
    source = inspect.getsource(ApiServer)

    assert "close_runners(list(self.runner_dict.values()))" in source, CHANGED
    assert "self.default_app_name = " in source, CHANGED


def test_the_api_server_writes_its_runtime_config_only_where_we_prevent_it():
    source = inspect.getsource(ApiServer)
    if method := getattr(ApiServer, "_setup_runtime_config", None):  # Newer versions have none.
        assert shape(method) == ("sync", ["web_assets_dir"]), CHANGED
        source = source.replace(inspect.getsource(method), "")

    assert not re.search(r"""open\(.*["']w|write_text\(""", source), CHANGED


def test_an_agent_under_agent_tool_finds_its_caller():
    callers = []

    class Probe(BaseAgent):
        async def _run_async_impl(self, ctx):
            callers.append(private_api.calling_context(ctx))
            return
            yield

    boss = llm_agent(("Probe", {"request": "Go"}), "Done", tools=[AgentTool(Probe(name="Probe"))])
    Chat(boss, session="outer").say("Go")
    Chat(Probe(name="Probe"), artifact_service=InMemoryArtifactService()).say("Go")

    assert [caller and caller.session.id for caller in callers] == ["outer", None], CHANGED


def test_no_other_module_names_these_members():
    own = Path(private_api.__file__)
    names = "|".join([*METHODS, "_setup_runtime_config", "runner_dict", "default_app_name"])
    modules = own.parents[1].rglob("*.py")

    assert [path for path in modules if re.search(rf"\b({names})\b", path.read_text())] == [own]


def test_importing_the_agent_loads_no_web_server():
    program = "import sys; from adk_exec import ExecAgent; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert private_api.__name__ in loaded
    assert not {"google.adk.cli.api_server", "uvicorn", "adk_exec.serving"} & set(loaded)
