"""What only the source can tell of a class or a function."""

import ast
import inspect
import itertools
import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple

from . import one_line


class Attribute(NamedTuple):
    name: str
    type: str
    default: str
    doc: str


def attributes(cls: type) -> Iterator[Attribute]:
    """The public ones that the class itself annotates. Python keeps no docstring of theirs."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    for node, after in itertools.pairwise([*definition.body, None]):
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            doc = one_line(after.value.value) if isinstance(after, ast.Expr) else ""
            yield Attribute(node.target.id, ast.unparse(node.annotation), _default(node.value), doc)


def signature(name: str, function: Callable[..., object]) -> str:
    """As it is written, without `self`."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    arguments = ast.unparse(definition.args).replace("=", " = ")
    for first in ("self, /", "self", "cls"):
        if arguments.split(": ")[0].startswith(first):
            arguments = arguments.removeprefix(first).removeprefix(", ")
    is_constructor = definition.name == "__init__"
    returns = "" if is_constructor else f" -> {ast.unparse(definition.returns)}"
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return f"{'async ' * is_async}{name}({arguments}){returns}"


def _default(value: ast.expr | None) -> str:
    if isinstance(value, ast.Call) and ast.unparse(value.func).endswith("field"):
        value = next(
            (keyword.value for keyword in value.keywords if keyword.arg == "default"), None
        )
    return ast.unparse(value) if value else ""
