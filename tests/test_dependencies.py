"""We declare all that we import."""

import ast
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SOURCES = [*ROOT.glob("adk_exec/**/*.py"), *ROOT.glob("launcher/**/*.py")]
OURS = {"adk_exec", *(path.stem for path in SOURCES if path.stem.endswith("_main"))}


def name_of(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_library_that_we_import_is_declared():
    extras = PROJECT["optional-dependencies"]
    declared = [*PROJECT["dependencies"], *extras["a2a"], *extras["modal"]]
    declared += ["pytest"]  # Only pytest itself loads our plugin for it.
    provided = {
        ".".join(file.with_suffix("").parts[:depth])
        for requirement in declared
        for file in metadata.files(name_of(requirement))
        for depth in (1, 2)
    } - {"google", "opentelemetry"}  # Many distributions share each of these.
    known = provided | OURS | sys.stdlib_module_names

    undeclared = {
        (module, str(path.relative_to(ROOT)))
        for path in SOURCES
        for module in imports(path)
        if known.isdisjoint(".".join(module.split(".")[:depth]) for depth in (1, 2))
    }

    assert undeclared == set()
