"""What is accepted without jsonschema, jsonschema accepts too."""

import json
import re
import sys

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli, fake

from adk_exec.contract import DocumentError, Schema

NAMES = ["object", "array", "string", "integer", "number", "boolean", "null"]
SCALARS = [None, True, False, -1, 0, 1, 1.0, 1.5, 2, 3, 10**400, "", "a", "ab", "abc", "😀"]
VALUES = [
    *SCALARS,
    *([], [1], ["a", "a"], ["a", "b"], [1, 2, 3], [[]], [{"a": 1}], ["string", "null"]),
    *({}, {"a": 1}, {"a": "a"}, {"b": None}, {"a": {}, "b": True}, {"a": {"type": "nul"}}),
    *({"type": "string"}, *NAMES),
]
BOUNDS = ["minLength", "maxLength", "minItems", "maxItems", "minimum", "maximum"]
KEYWORDS = [
    *("type", "properties", "items", "additionalProperties", "enum", "required"),
    *("title", "description", "$comment", "default", *BOUNDS),
]
DRAFTS = [jsonschema.Draft202012Validator, jsonschema.Draft7Validator]


def succeeds(function, argument):
    try:
        function(argument)
    except DocumentError:
        return False
    return True


def check_values(document, draft):
    schema = Schema.of(document)
    for value in VALUES:
        assert succeeds(schema.load, json.dumps(value)) == draft(document).is_valid(value), value


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize("keyword", KEYWORDS)
def test_each_keyword_with_each_kind_of_value(keyword, draft):
    for setting in VALUES:
        document = {"$schema": draft.META_SCHEMA["$schema"], keyword: setting}

        is_valid = draft(draft.META_SCHEMA).is_valid(document)

        assert succeeds(Schema.of, document) == is_valid, document
        if is_valid:
            check_values(document, draft)


def around(inner):
    keys = st.sampled_from("ab")
    return st.fixed_dictionaries(
        {},
        optional={
            "type": st.lists(st.sampled_from(NAMES), min_size=1, unique=True),
            "properties": st.dictionaries(keys, inner),
            "required": st.lists(keys, unique=True),
            "items": inner,
            "additionalProperties": inner,
            **dict.fromkeys(BOUNDS, st.integers(0, 3)),
        },
    )


@settings(deadline=None)
@given(around(st.booleans() | around(st.booleans())))
def test_keywords_together(document):
    check_values(document, DRAFTS[0])


def test_a_command_with_a_basic_schema_does_not_import_jsonschema():
    schema = {"type": "object", "properties": {"output": {"type": "string", "minLength": 1}}}
    python = (sys.executable, "-X", "importtime", "-m", "adk_exec")

    done = cli("exec", "--input=Ada", "--output-schema", json.dumps(schema), fake(), program=python)

    assert json.loads(done.stdout) == {"output": "Hello, Ada!"}
    assert not re.search(r"\| +jsonschema\b", done.stderr)
