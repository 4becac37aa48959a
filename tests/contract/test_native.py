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
