"""Schemas in every form and draft."""

import dataclasses
import enum
import json
import select
import socket
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, field_validator
from support import notes

from adk_exec import ExecRunner, InputError, InvalidOutputError, Invocation, SchemaError
from adk_exec.contract import strict_json

DRAFTS = {
    4: "http://json-schema.org/draft-04/schema#",
    6: "http://json-schema.org/draft-06/schema#",
    7: "http://json-schema.org/draft-07/schema#",
    2019: "https://json-schema.org/draft/2019-09/schema",
    2020: "https://json-schema.org/draft/2020-12/schema",
}
ECHO = ["cp", "input.json", "output.json"]


def echoed(value, schema):
    runner = ExecRunner(ECHO, input_schema=True, output_schema=schema)
    return runner.run(Invocation(input_json=json.dumps(value))).output


def refusal(value, schema):
    with pytest.raises(InputError) as caught:
        ExecRunner(ECHO, input_schema=schema).run(Invocation(input_json=json.dumps(value)))
    return str(caught.value)


@pytest.mark.parametrize(
    ("draft", "schema", "good", "bad"),
    [
        (4, {"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        (4, {"definitions": {"n": {"id": "#n", "type": "null"}}, "items": {"$ref": "#n"}}, [], [1]),
        (6, {"contains": {"const": 1}}, [1], [2]),
        (7, {"if": {"type": "string"}, "then": {"minLength": 2}}, "ab", "a"),
        (7, {"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", 1]),
        (7, {"dependencies": {"a": {"required": ["b"]}, "c": ["a"]}}, {"b": 1}, {"c": 1}),
        (2019, {"properties": {"a": {}}, "unevaluatedProperties": False}, {"a": 1}, {"b": 1}),
        (2020, {"prefixItems": [{"type": "string"}], "items": False}, ["a"], [1]),
        (2020, {"items": {"$ref": "#"}, "multipleOf": 0.01}, [19.99], [0.001]),
        (None, {"$dynamicAnchor": "n", "type": "array", "items": {"$dynamicRef": "#n"}}, [[]], [1]),
        (None, {"dependencies": {"a": ["b"]}}, {"a": 1, "b": 2}, {"a": 1}),
        (None, {"type": "integer"}, 1.0, True),
        (None, {"type": "string", "format": "email"}, "only an annotation", 1),
        (None, {"$ref": DRAFTS[7]}, {"type": "null"}, {"type": "text"}),
        (None, {"properties": {"$ref": {"const": {"$ref": "x"}}}}, {}, {"$ref": 1}),
    ],
)
def test_each_draft_has_its_own_meaning(draft, schema, good, bad):
    schema = schema | ({"$schema": DRAFTS[draft]} if draft else {})
    assert echoed(good, schema) == good
    assert "does not fit the schema" in refusal(bad, schema)


@pytest.mark.parametrize("schema", [{"type": "string"}, '{"type": "string"}', Path("s.json"), str])
def test_the_forms_of_a_schema_are_equivalent(work, schema):
    (work / "s.json").write_text('{"type": "string"}', encoding="utf-8-sig")
    assert echoed("a", schema) == "a"
    assert "1 is not of type 'string'" in refusal(1, schema)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", "not valid JSON Schema"),
        ("s.json", "give it as a Path"),
        (Path("missing.json"), "missing.json.*cannot be read"),
        (Path("~no-such-user/s.json"), "cannot be read"),
        (42, "must be a dict"),
        ([{"type": "string"}], "must be a dict"),
        (socket.socket, "must be a dict"),
        ({"type": "text"}, r"at \$\.type"),
        ({"pattern": "("}, "regex"),
        ({"maximum": float("inf")}, "cannot be written as JSON"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "use draft 4 to 2020-12"),
        ({"items": [{}]}, "draft-07"),
        ({"$ref": "#/$defs/missing"}, "not in the schema"),
        ({"$ref": "#/title", "title": "x"}, "not valid JSON Schema"),
        ({"$ref": "#/parts/a", "parts": {"a": {"type": "text"}}}, "not valid JSON Schema"),
        ({"$ref": "#/parts/a", "parts": {"a": {"$ref": "#/parts/b"}}}, "not in the schema"),
    ],
    ids=str,
)
def test_a_bad_schema_is_refused_at_construction(schema, cause):
    with pytest.raises(SchemaError, match=f"^output_schema .*{cause}"):
        ExecRunner(ECHO, output_schema=schema)


def test_a_reference_reaches_neither_the_network_nor_the_disk(work):
    (work / "s.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/s.json"
        for target in (url, (work / "s.json").as_uri(), "s.json"):
            with pytest.raises(SchemaError, match="Nothing is fetched"):
                ExecRunner(ECHO, input_schema={"$id": url + "x", "items": {"$ref": target}})
        assert select.select([server], [], [], 0)[0] == []
    assert notes("calls") == []


def test_a_schema_that_loops_is_named():
    assert "refers to itself" in refusal(1, {"$ref": "#"})


def test_200_levels_can_be_validated():
    value = json.loads("[" * 200 + "]" * 200)
    assert echoed(value, {"anyOf": [{"type": "array", "items": {"$ref": "#"}}]}) == value


class Level(enum.Enum):
    LOW = "low"


class Review(BaseModel):
    due: date = Field(alias="dueOn")
    level: Level = Level.LOW
    budget: float = float("inf")
    replies: list["Review"] = []

    @field_validator("due")
    @classmethod
    def is_recent(cls, due):
        if due.year < 2000:
            raise ValueError("is too long ago")
        return due


@dataclasses.dataclass
class Point:
    x: int


Letters = Annotated[str, Field(pattern=r"^\p{L}+$")]  # Beyond Python's `re`.


@pytest.mark.parametrize(
    ("schema", "good", "loaded", "bad"),
    [
        (Review, {"dueOn": "2030-01-02"}, Review(dueOn=date(2030, 1, 2)), {"dueOn": "soon"}),
        (list[Point], [{"x": 1}], [Point(1)], [{"x": "1"}]),
        (Level, "low", Level.LOW, "high"),
        (tuple[int, Literal["a"]] | None, [1, "a"], (1, "a"), [1]),
        (Letters, "é", "é", "1"),
        (dict[Letters, int], {"é": 1}, {"é": 1}, {"1": 1}),
    ],
)
def test_a_type_gives_an_instance(schema, good, loaded, bad):
    assert echoed(good, schema) == loaded
    assert "does not fit the schema" in refusal(bad, schema)


def test_a_models_own_validators_apply():
    with pytest.raises(InvalidOutputError, match=r"at \$\.dueOn: .*is too long ago"):
        echoed({"dueOn": "1999-01-01"}, Review)


def test_a_model_can_be_the_input():
    review = Review(dueOn=date(2030, 1, 2), budget=1)
    runner = ExecRunner(ECHO, input_schema=Review, output_schema=Review)
    assert runner.run(Invocation(input=review)).output == review


VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(VALUES, st.sampled_from(["{}", "```json\n{}\n```", "Here:\n~~~\n{}\n~~~\nBye"]))
def test_any_value_survives_writing_fencing_and_reading(value, wrapping):
    text = wrapping.format(strict_json.dump([value, "\n```\n"], indent=1))
    assert strict_json.parse(strict_json.unfence(text)) == [value, "\n```\n"]
