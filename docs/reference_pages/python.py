"""Each public class with its fields and methods, and each public function."""

import dataclasses
import enum
import importlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, is_typeddict

from adk_exec import ExecError, RunOptions
from adk_exec.adk import AgentOptions
from adk_exec.adk.fields import AgentFields
from adk_exec.events import Event

from . import codes, one_line
from .source import attributes, signature

# A name that several of them export is described under the first.
MODULES = """
    . .adk .launcher .events .usage .changes .history .runner .serving .testing .tmux
    .jobs.batches .jobs.cron .jobs.teams .jobs.workers .places.container .backends .contract
    .config .options .settings .build_info .places.piped .errors
""".split()  # noqa: SIM905
FIRST = ("ExecAgent", "ExecRunner", "Invocation", "Result", "Changes", "Check", "Session")
_SEE_OPTIONS = "The [options](options.md) are its keywords."


def page() -> Iterator[str]:
    yield "# Python API"
    yield "The [options](options.md) and the [errors](errors.md) have pages of their own."
    seen: set[int] = set()
    for relative in MODULES:
        module = importlib.import_module(relative, "adk_exec")
        prefix = "" if relative == "." else f"{relative.rpartition('.')[2]}."
        order = sorted(module.__all__, key=lambda n: FIRST.index(n) if n in FIRST else len(FIRST))
        members = {name: getattr(module, name) for name in order}
        yield f"## `{module.__name__}`"
        yield _doc(module).split("\n\n")[0]
        for name, value, others in _distinct(members):
            is_error = inspect.isclass(value) and issubclass(value, ExecError)
            if id(value) not in seen and _is_ours(value) and not is_error:
                seen.add(id(value))
                yield f"### `{prefix}{name}`"
                describe = _class if inspect.isclass(value) else _function
                yield from filter(None, [*describe(name, value), others])


def _distinct(members: Mapping[str, Any]) -> Iterator[tuple[str, Any, str]]:
    """Each member once, with a sentence on its async form and its other names."""
    async_forms = {
        name: form
        for name in members
        for form in (f"a{name}", f"{name}_async")
        if callable(members.get(form))
    }
    for name, value in members.items():
        if name == _names(value, members)[0] and name not in async_forms.values():
            notes = []
            if others := _names(value, members)[1:]:
                notes.append(f"It is also named {codes(others)}.")
            if name in async_forms:
                forms = (f"`{form}`" for form in _names(members[async_forms[name]], members))
                notes.append(f"Its async form is {' or '.join(forms)}.")
            yield name, value, " ".join(notes)


def _names(value: object, members: Mapping[str, Any]) -> list[str]:
    """Its own comes first."""
    names = (name for name, member in members.items() if member is value)
    return sorted(names, key=lambda name: name != getattr(value, "__name__", name))


def _is_ours(value: object) -> bool:
    is_definition = inspect.isclass(value) or inspect.isfunction(value)
    return is_definition and value.__module__.startswith("adk_exec")


def _doc(value: object) -> str:
    text = inspect.cleandoc(value.__doc__ or "")
    if inspect.isclass(value) and text.partition("(")[0] == value.__name__:  # A dataclass's filler.
        return ""
    return text.partition("This call blocks.")[0].strip()


def _function(name: str, function: Any) -> Iterator[str]:
    yield f"**`{signature(name, function)}`**"
    yield _doc(function)


def _class(name: str, cls: type) -> Iterator[str]:
    if "__init__" in vars(cls) and not dataclasses.is_dataclass(cls) and _is_ours(cls.__init__):
        yield f"**`{signature(name, cls.__init__)}`**"
    yield _doc(cls)
    if cls in (RunOptions, AgentOptions) or issubclass(cls, AgentFields) or name == "Options":
        yield _SEE_OPTIONS
        if is_typeddict(cls) or name == "Options":
            return
    if issubclass(cls, enum.Enum):
        yield f"Its members are {codes(cls.__members__)}."
        return
    bases = [b for b in reversed(cls.__mro__) if _is_ours(b) and b not in AgentFields.__mro__]
    fields = {field.name: field for base in bases for field in attributes(base)}
    members = {n: m for base in bases for n, m in vars(base).items() if not n.startswith("_")}
    lines = [
        _item(f"{field.name}: {field.type}{field.default and f' = {field.default}'}", field.doc)
        for field in fields.values()
        if field.doc or not field.type.startswith("ClassVar")
    ]
    lines += [_item(n, _doc(member)) for n, member in members.items() if type(member) is property]
    if issubclass(cls, Event) and cls is not Event:
        yield f"Its `type` in JSON is `{cls.kind}`."
    yield "\n".join(lines)
    functions = {each: getattr(member, "__func__", member) for each, member in members.items()}
    for each, method, others in _distinct({n: f for n, f in functions.items() if _is_ours(f)}):
        if inspect.isfunction(method) and method.__doc__:
            yield from (*_function(each, method), others)


def _item(code: str, doc: str) -> str:
    return f"- `{code}`. {one_line(doc)}" if doc else f"- `{code}`"
