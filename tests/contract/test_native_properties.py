"""For any schema, adapting it lets no wrong answer through and leaves every right one sayable."""

import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adk_exec import ExecError, ExecRunner, Invocation
from adk_exec.contract import Schema
from adk_exec.contract.native import adapt

KEYS = st.sampled_from(["a", "b", "value"])
SCALARS = st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from(["", "a@b", "}", 0.5])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=5
)
TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
TEXT = {"type": "string"}
dialects = pytest.mark.parametrize("dialect", ["strict", "open"])


@st.composite
def schemas_of(draw, value, definitions):
    """A schema that the value fits, and that names each of its members."""
    if isinstance(value, dict):
        parts = {key: draw(schemas_of(item, definitions)) for key, item in value.items()}
        schema = {"type": "object", "properties": parts, "required": list(value)}
        extras = [{"additionalProperties": False}, {"required": []}, {"maxProperties": 3}]
    elif isinstance(value, list):
        choices = [draw(schemas_of(item, definitions)) for item in value]
        schema = {"type": "array", "items": {"anyOf": [*choices, TEXT]}}
        extras = [{"maxItems": len(value)}]
    else:
        schema = {"type": TYPES[type(value)]}
        extras = [{"format": "email"}, {"minimum": -2}, {"maxLength": 3}]
    extras += [{"const": value}, {"enum": [value, 1]}, {"default": value}, {"title": "\ud800"}]
    schema |= draw(st.just({}) | st.sampled_from(extras))
    match draw(st.integers(0, 5)):
        case 4:
            return {"anyOf": [schema, {"type": "null"}]}
        case 5:
            definitions[name := f"d{len(definitions)}"] = schema
            return {"$ref": f"#/$defs/{name}"}
    return schema


@st.composite
def examples(draw):
    value, definitions = draw(VALUES), {}
    return value, draw(schemas_of(value, definitions)) | {"$defs": definitions}


def fits(value, schema):
    return jsonschema.Draft202012Validator(schema).is_valid(value)


@dialects
@settings(max_examples=60)
@given(example=examples(), other=VALUES, indent=st.sampled_from([None, 1]))
def test_the_adapted_schema_says_the_same(dialect, example, other, indent):
    value, schema = example
    assert fits(value, schema)
    if native := adapt(schema, dialect):
        said, stray = ({"value": each} if native.is_wrapped else each for each in (value, other))
        assert fits(said, native.document)
        assert Schema(schema).load(native.unwrap(json.dumps(said, indent=indent))) == value
        assert fits(other, schema) or not fits(stray, native.document)


@pytest.mark.parametrize("backend", ["codex", "claude"])
@settings(max_examples=4)
@given(example=examples(), other=VALUES)
def test_an_answer_is_judged_by_the_original_schema(backend, example, other):
    schema = example[1]
    native = adapt(schema, "strict" if backend == "codex" else "open")
    for value in (example[0], other):
        text = json.dumps({"value": value} if native and native.is_wrapped else value)
        records = [
            {"type": "item.completed", "item": {"type": "agent_message", "text": text}},
            {"type": "turn.completed"}
            if backend == "codex"
            else {"type": "result", "result": text},
        ]
        cmd = ["sh", "-c", 'echo "$SAID"']
        env = {"SAID": "\n".join(map(json.dumps, records))}
        runner = ExecRunner(cmd, backend=backend, env=env, output_schema=schema, max_repairs=0)
        try:
            outcome = [runner.run(Invocation(input={"input": ""})).output]
        except ExecError as error:
            outcome = error.kind
        assert outcome == ([value] if fits(value, schema) else "invalid_output")


ONLY_A = {"type": "object", "properties": {"a": TEXT}, "required": ["a"]}


@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": [ONLY_A], "required": ["b"]},
        ONLY_A | {"const": {"a": "", "b": ""}},
        {"type": "array", "items": ONLY_A, "enum": [[{"a": "", "b": ""}]]},
    ],
)
def test_an_object_is_not_closed_against_what_another_keyword_asks_for(schema):
    assert adapt(schema, "strict") is None


@dialects
def test_a_schema_is_measured_as_it_will_be_written(dialect):
    assert adapt(TEXT | {"description": "\ud800"}, dialect)
    assert adapt(TEXT | {"description": "я" * 24_000}, dialect) is None
