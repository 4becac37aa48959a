"""No schema, answer or callback outlasts the deadline, or stalls the event loop."""

import asyncio
import json
import re
import threading
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from support import cli, eventually

from adk_exec import (
    ExecRunner,
    InvalidOutputError,
    Invocation,
    LimitError,
    RunTimeoutError,
    SchemaError,
)
from adk_exec.contract import DocumentError, Schema
from adk_exec.testing import FakeBackend

ADA = Invocation(input={"input": "Ada"})
BACKTRACKS, TEXT = "^(a|aa)+$", "a" * 80 + "!"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"

# Each level tries the next twice, so that a number is refused 2 ** 60 times.
DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
EXPONENTIAL = {"$ref": "#/$defs/d0", "$defs": DOUBLING | {"d60": {"type": "number"}}}


def answer(value, schema, **options):
    with FakeBackend(json.dumps(value)):
        runner = ExecRunner(backend="fake", output_schema=schema, max_repairs=0, **options)
        return runner.run(ADA).output


def fits(value, schema):
    try:
        Schema.of(schema).load(json.dumps(value))
    except DocumentError:
        return False
    return True


class WithPythonRe(BaseModel):
    model_config = ConfigDict(regex_engine="python-re")
    a: str = Field(pattern=BACKTRACKS)


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        (TEXT, {"pattern": BACKTRACKS}),
        (TEXT, {"not": {"pattern": BACKTRACKS}}),
        (TEXT, {"allOf": [{"$id": "old", "$schema": DRAFT_7, "pattern": BACKTRACKS}]}),
        ({TEXT: 1}, {"additionalProperties": False, "patternProperties": {BACKTRACKS: {}}}),
        ({TEXT: 1}, {"unevaluatedProperties": False, "patternProperties": {BACKTRACKS: {}}}),
        ({"a": TEXT}, WithPythonRe),
        (TEXT, Annotated[str, Field(pattern=re.compile(BACKTRACKS))]),
    ],
    ids=range(7),
)
def test_a_pattern_that_backtracks_is_named(value, schema):
    with pytest.raises(LimitError, match="backtracks for too long"):
        answer(value, schema)


def test_a_compiled_pattern_keeps_its_flags():
    schema = Annotated[str, Field(pattern=re.compile(r"^a\w$", re.IGNORECASE | re.ASCII))]
    assert (fits("AB", schema), fits("Aé", schema)) == (True, False)


def test_patterns_know_unicode_classes():
    schema = {"patternProperties": {r"^\p{Lu}": {"pattern": r"^\p{L}+$"}}}
    assert answer({"É": "Zoë"}, schema | {"additionalProperties": False}) == {"É": "Zoë"}
    with pytest.raises(InvalidOutputError, match="does not match"):
        answer({"É": "Z0ë"}, schema)


@pytest.mark.parametrize(
    "pattern", ["a{99999999999999}", "((a{999}){999}){999}", "(" * 9000 + ")" * 9000], ids=len
)
def test_a_pattern_too_large_to_compile_is_a_schema_error(pattern):
    with pytest.raises(SchemaError, match="is not a 'regex'"):
        ExecRunner(["true"], output_schema={"pattern": pattern})


@pytest.mark.parametrize("side", ["input", "answer"])
def test_validation_ends_at_the_deadline_and_the_loop_goes_on(side):
    async def main():
        schemas = {"input_schema": EXPONENTIAL if side == "input" else True}
        runner = ExecRunner(backend="fake", output_schema=EXPONENTIAL, timeout=0.5, **schemas)
        with pytest.raises(RunTimeoutError, match=f"timed out .* its {side}"):
            await runner.arun("1")

    before = set(threading.enumerate())
    with FakeBackend(1):
        asyncio.run(main())

    eventually(lambda: set(threading.enumerate()) <= before)


def test_a_validator_that_waits_does_not_outlast_the_deadline():
    never = threading.Event()
    try:
        with pytest.raises(RunTimeoutError):
            answer(1, Annotated[int, AfterValidator(lambda _: never.wait())], timeout=0.2)
    finally:
        never.set()


def test_long_arrays_take_linear_time():
    items = [{"n": n} for n in range(30_000)]  # Compared in pairs, they would pass the time limit.
    schema = {"uniqueItems": True, "contains": True, "unevaluatedItems": False}
    assert (fits(items, schema), fits([*items, {"n": 7.0}], schema)) == (True, False)


KEYS = st.sampled_from(["a", "b", "ab"])
VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, True, None, "a", "1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


def schemas_around(inner):
    several, by_key = st.lists(inner, min_size=1, max_size=2), st.dictionaries(KEYS, inner)
    single = ["additionalProperties", "unevaluatedProperties", "unevaluatedItems", "contains"]
    keywords = dict.fromkeys([*single, "items", "if", "then", "else", "not"], inner)
    keywords |= dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several)
    keywords |= dict.fromkeys(["properties", "patternProperties", "dependentSchemas"], by_key)
    pairs = st.one_of([st.tuples(st.just(name), value) for name, value in keywords.items()])
    return st.lists(pairs, max_size=3).map(dict)


LEAVES = st.sampled_from([True, False, {"type": "string"}, {"uniqueItems": True}])


@given(st.recursive(LEAVES, schemas_around, max_leaves=8), st.lists(VALUES, min_size=8, max_size=8))
def test_our_keywords_agree_with_jsonschemas(schema, values):
    theirs = Draft202012Validator(schema)
    assert [fits(v, schema) for v in values] == [theirs.is_valid(v) for v in values]


def test_the_commands_timeout_covers_its_input():
    flags = ["--timeout", "0.5", "--input", "1", "--input-schema", json.dumps(EXPONENTIAL)]
    done = cli("exec", *flags, "--", "true")
    assert (done.returncode, "takes too long to check" in done.stderr) == (2, True)
