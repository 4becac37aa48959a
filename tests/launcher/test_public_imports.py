"""The launcher uses only public names, so Python can do all that it does."""

import ast
import importlib
import importlib.util
from pathlib import Path

import pytest

LAUNCHER = Path(__file__).parents[2] / "launcher"


def is_module(name):
    try:
        return importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:
        return False


def is_public(name):
    module, _, member = name.rpartition(".")
    if is_module(name):
        return hasattr(importlib.import_module(name), "__all__")
    return member == "__name__" or member in getattr(importlib.import_module(module), "__all__", ())


def imports_in(scope):
    """Each import outside an inner function, as its local name and its full name."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level != 1:
            origin = "." * node.level + (node.module or "")
            origin = importlib.util.resolve_name(origin, "adk_exec.launcher")
            yield from ((a.asname or a.name, f"{origin}.{a.name}") for a in node.names)
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from imports_in(node)


def library_names(source):
    """What it imports from adk_exec, and what it takes from the modules among those."""
    for scope in ast.walk(ast.parse(source)):
        if not isinstance(scope, ast.Module | ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        bound = {local: name for local, name in imports_in(scope) if name.startswith("adk_exec")}
        yield from bound.values()
        modules = {local: name for local, name in bound.items() if is_module(name)}
        statements = (node for statement in scope.body for node in ast.walk(statement))
        for node in statements:
            if isinstance(node, ast.Attribute) and (name := modules.get(ast.unparse(node.value))):
                yield f"{name}.{node.attr}"


def private_names(source):
    return sorted({name for name in library_names(source) if not is_public(name)})


def test_the_launcher_uses_only_public_names():
    found = {path.name: private_names(path.read_text()) for path in LAUNCHER.glob("*.py")}

    assert "app.py" in found
    assert {file: names for file, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from adk_exec.files import locked", "adk_exec.files.locked"),
        ("from ..files import locked", "adk_exec.files.locked"),
        ("import adk_exec.files", "adk_exec.files"),
        ("def f():\n from adk_exec import host\n host.SERVER_NAME", "adk_exec.host.SERVER_NAME"),
    ],
)
def test_a_private_name_is_noticed(source, name):
    assert private_names(source) == [name]
