"""A schema is restated for a CLI's structured output only where that loses nothing."""

import pytest

from adk_exec.contract.native import adapt
from adk_exec.contract.schema import DEFAULT_OUTPUT

TEXT = {"type": "string"}


def test_an_object_with_fixed_properties_is_closed():
    native = adapt(DEFAULT_OUTPUT.document, "strict")
    assert native.document == DEFAULT_OUTPUT.document | {"additionalProperties": False}
    assert native.unwrap('{"value": 1}') == '{"value": 1}'


@pytest.mark.parametrize("dialect", ["strict", "open"])
def test_another_root_is_wrapped_and_unwrapped_digit_for_digit(dialect):
    native = adapt({"type": "number"}, dialect)
    assert native.document["properties"] == {"value": {"type": "number"}}
    assert native.unwrap('{"value": 1.10}') == "1.10"
    assert native.unwrap('{"value": 1, "more": 2}') == '{"value": 1, "more": 2}'


@pytest.mark.parametrize(
    "schema",
    [
        True,
        {},
        {"type": "object"},
        {"type": "array"},
        {"type": "object", "properties": {"optional": TEXT}},
        {"type": "object", "properties": {"anything": True}, "required": ["anything"]},
        {"type": "object", "additionalProperties": TEXT},
        {"type": "array", "items": {"$ref": "#"}},
        {"type": "string", "pattern": "a"},
        {"type": "string", "description": "x" * 100_000},
        {"type": "string", "$defs": []},
    ],
    ids=lambda schema: str(schema)[:60],
)
def test_what_strict_mode_cannot_say_is_left_to_the_prompt(schema):
    assert adapt(schema, "strict") is None


def holding(name, schema):
    return {"type": "object", "properties": {name: schema}, "required": [name]}


def nested(levels):
    return {"type": "array", "items": nested(levels - 1)} if levels else TEXT


def choice(values):
    return {"type": "string", "enum": list(values)}


@pytest.mark.parametrize(
    ("dialect", "taken", "refused"),
    [
        ("open", holding("due_date", TEXT), holding("Due date", TEXT)),
        ("open", holding("a" * 64, TEXT), holding("a", holding("a" * 65, TEXT))),
        ("strict", choice(map(str, range(1000))), choice(map(str, range(1001)))),
        ("strict", *(choice(f"{n:070}" for n in range(count)) for count in (250, 251))),
        ("strict", holding("a", nested(9)), holding("a", nested(10))),
        ("strict", choice(["5 inches"]), choice(['5"'])),
        ("strict", TEXT | {"const": "a b"}, TEXT | {"const": "a\nb"}),
    ],
    ids=range(7),
)
def test_what_a_provider_refuses_is_left_to_the_prompt(dialect, taken, refused):
    assert (bool(adapt(taken, dialect)), adapt(refused, dialect)) == (True, None)
