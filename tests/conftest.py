"""Every test runs in an empty directory, with an environment built from nothing."""

import json
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import psutil
import pytest
from hypothesis import HealthCheck, settings

from adk_exec.testing import ScriptedModel

CLI_BIN = Path(__file__).parents[1] / ".clis/node_modules/.bin"
AGENT_CLIS = {"agent", "agy", "claude", "codex", "cursor-agent", "gemini", "opencode", "pi"}
AGENT_CLIS |= {"copilot", "qwen", "claude-agent-acp", "codex-acp"}
SYSTEM_BINS = [Path("/usr/bin"), Path("/bin")]
IN_CI = bool(os.environ.get("CI"))

# git and the CLIs read files in every folder above theirs, and codex's sandbox makes a .git in /tmp
# while it runs. tests/sealed puts an empty folder here.
if os.access("/var/tmp", os.W_OK):
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/var/tmp")

collect_ignore = ["install", "model"]  # They need downloads, and have make targets of their own.

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    max_examples=50,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slow extra cases")


@pytest.hookimpl(tryfirst=True)  # Before -m selects by marker.
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[item for item in items if is_thorough(item)])
        items[:] = [item for item in items if not is_thorough(item)]
    for item in items:
        if "model" in item.fixturenames:
            item.add_marker(pytest.mark.real_cli)


def is_thorough(item):
    """`@pytest.mark.thorough(name=[values])` marks only the cases that have all such values."""
    case = item.callspec.params if hasattr(item, "callspec") else {}
    return any(
        all(case.get(name) in values for name, values in mark.kwargs.items())
        for mark in item.iter_markers("thorough")
    )


@pytest.fixture(scope="session")
def path_without_agents(tmp_path_factory):
    """A PATH with this Python and the system's tools, but none of the machine's own agent CLIs."""
    directories = SYSTEM_BINS
    if any((directory / name).exists() for directory in SYSTEM_BINS for name in AGENT_CLIS):
        links = tmp_path_factory.mktemp("bin")
        tools = {tool.name: tool for directory in SYSTEM_BINS for tool in directory.iterdir()}
        for name in tools.keys() - AGENT_CLIS:
            (links / name).symlink_to(tools[name])
        directories = [links]
    return os.pathsep.join(map(str, [Path(sys.executable).parent, *directories]))


@pytest.fixture
def tmux_folder():
    """Where a tmux server of this test's own would listen. It ends with the test."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        yield folder
        for socket in Path(folder).glob("tmux-*/*"):
            subprocess.run(["tmux", "-S", socket, "kill-server"], capture_output=True)


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, path_without_agents, tmux_folder):
    """Enter an empty directory, replace the environment, and return the directory."""
    root = tmp_path_factory.mktemp("t")
    home, work = root / "home", root / "work"
    (home / "tmp").mkdir(parents=True)
    work.mkdir()
    environment = {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "TMUX_TMPDIR": tmux_folder,
        "LANG": "C.UTF-8",
        "PATH": path_without_agents,
    }
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(tempfile, "tempdir", None)  # It caches TMPDIR.
        patch.chdir(work)
        yield work


@pytest.fixture(autouse=True)
def no_unreadable_records(request):
    """A backend goes on after a record that it cannot read, which could hide a bug of ours."""
    seen = []
    handler, log = logging.Handler(), logging.getLogger("adk_exec.backends")
    handler.emit = lambda record: seen.append(record.getMessage())
    log.addHandler(handler)
    yield
    log.removeHandler(handler)
    assert not seen or request.node.get_closest_marker("malformed_records"), seen[0]


@pytest.fixture
def work(isolated):
    """The test's current directory: empty, and holding neither HOME nor TMPDIR."""
    return isolated


@pytest.fixture(scope="session")
def node_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("node-cache")


@pytest.fixture
def model(isolated, node_cache):
    """A started ScriptedModel, with the real CLIs on PATH and pointed at it."""
    if reason := why_real_clis_cannot_run():
        (pytest.fail if IN_CI else pytest.skip)(reason)
    with ScriptedModel() as scripted:
        path = f"{CLI_BIN}{os.pathsep}{os.environ['PATH']}"
        os.environ.update(scripted.environment(os.environ["HOME"], path))
        halve_start_up_times(node_cache)
        yield scripted


def halve_start_up_times(node_cache):
    """Not in ScriptedModel itself, because the benchmarks must pay what a user pays."""
    os.environ["NODE_COMPILE_CACHE"] = str(node_cache)
    os.environ["COPILOT_PKG_CACHE_HOME"] = str(node_cache)  # It unpacks 235 MB in each new HOME.
    os.environ["GEMINI_CLI_NO_RELAUNCH"] = "true"  # For the acp backend and tmux too.
    os.environ["BUN_JSC_useDFGJIT"] = "0"  # noqa: SIM112 - opencode ends before it would pay off
    # opencode would decode its catalogue of every provider, and try to install its plugin API.
    config = Path.home() / ".config/opencode"
    (config / "node_modules").mkdir()
    installed = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (config / "package-lock.json").write_text(json.dumps(installed))
    (config / "no-models.json").write_text("{}")
    os.environ["OPENCODE_MODELS_PATH"] = str(config / "no-models.json")


def why_real_clis_cannot_run():
    if not CLI_BIN.is_dir():
        return "the real CLIs are not in .clis/: `make test` installs them where npm exists"
    if {name for name, link in psutil.net_if_stats().items() if link.isup} != {"lo"}:
        return "real CLIs run only in a loopback-only network namespace: use tests/sealed on Linux"
    return None
