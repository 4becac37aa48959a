"""docs/backends.md says what the backends' own data says."""

import re
from pathlib import Path

from support import REAL_CLIS

from adk_exec.backends import Backend, backend_names, get_backend
from adk_exec.options import Options

PAGE = Path(__file__).parents[2] / "docs/backends.md"
NAMES = backend_names()  # Now, before any test registers one of its own.
OPTIONS = {"Model": "model", "Effort": "reasoning_effort", "Profile": "profile", "Fast": "fast"}


def table(heading):
    """The first table under a heading, as a dict for each backend."""
    section = PAGE.read_text().partition(f"\n## {heading}\n")[2]
    lines = re.search(r"(^\|.*\n)+", section, re.M)[0].replace("`", "").splitlines()
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {name: dict(zip(head[1:], cells, strict=True)) for name, *cells in rows}


def word(flag):
    return "yes" if flag else "no"


def row_of(name):
    can = get_backend(name).capabilities
    return {
        **{column: word(option in can.options) for column, option in OPTIONS.items()},
        "Native schema": can.native_schema or "no",
        "Moves": word(can.moves),
        "Longest line": f"{can.longest_line:,}" if can.longest_line else "-",
        "Verified": word(name in [*REAL_CLIS, "acp"]),
    }


def test_the_capability_table_matches_the_backends():
    assert table("Capabilities") == {name: row_of(name) for name in NAMES}


def test_the_control_table_matches_the_backends():
    columns = {
        "Fork": {"fork", "fork_at"},
        "Approvals": {"on_permission", "allowed_commands"},
        "Lent tools": {"tools"},
        "MCP servers": {"mcp_servers"},
        "More directories": {"add_dirs"},
        "System prompt": {"append_system_prompt"},
        "Own server": {"base_url", "api_key_env"},
    }

    def row(backend):
        warm = backend.warm_variant(Options(backend=backend.name)) or Backend
        cells = {c: word(names <= backend.capabilities.options) for c, names in columns.items()}
        return cells | {"Steer": "next" if warm.steer is Backend.steer else "at once"}

    assert table("Control and equipment") == {name: row(get_backend(name)) for name in NAMES}


def test_the_programs_and_their_variables_are_listed():
    installations = {name: get_backend(name).installation for name in NAMES}

    listed = {name: (row["Program"], row["Override"]) for name, row in table("Programs").items()}

    assert listed == {
        name: (installation.program, ", ".join(installation.overrides) or "-")
        for name, installation in installations.items()
        if installation.program
    }


def test_every_backend_s_permissions_are_described():
    assert list(table("Permissions")) == NAMES
