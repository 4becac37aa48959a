"""A batch's inputs, as people and spreadsheets save them."""

import json

import pytest

from adk_exec import InputError
from adk_exec.contract import Schema
from adk_exec.jobs.batches.inputs import read_inputs

PROPERTIES = {"id": {"type": "integer"}, "text": {"type": "string"}, "urgent": {"type": "boolean"}}
TICKET = Schema.of({"properties": PROPERTIES, "required": ["id", "text"]})
TICKETS = [{"id": 1, "text": "Zoë, hi", "urgent": True}, {"id": 2, "text": "007"}]
CSV = 'id,text,urgent\n1,"Zoë, hi",true\n2,007,\n'
JSONL = "".join(json.dumps(ticket, ensure_ascii=False) + "\n" for ticket in TICKETS)


def read(work, name, content, schema=TICKET):
    (work / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [json.loads(row) for row in read_inputs(work / name, schema)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.jsonl", JSONL),
        ("in.txt", "\ufeff\r\n" + JSONL.replace("\n", "\r\n\r\n")),
        ("in.csv", CSV),
        ("IN.CSV", "\ufeff" + CSV.replace("\n", "\r\n") + ",,\r\n\r\n"),
        ("in.csv", CSV.replace("\n", "\r")),
        ("in.csv", CSV.replace("\n", ",\n")),
        ("in.csv", "ID; Text ;Urgent\n1;Zoë, hi;TRUE\n\n2;007;\n"),
        ("in.csv", "sep=|\nid|text|urgent\n1|Zoë, hi|True\n2|007|"),
        ("in.txt", "id\ttext\turgent\r\n1\tZoë, hi\ttrue\r\n2\t007\t\r\n".encode("utf-16")),
    ],
)
def test_every_form_gives_the_same_rows(work, name, content):
    assert read(work, name, content) == TICKETS


def test_with_no_schema_every_cell_is_text(work):
    assert read(work, "in.csv", 'n,note\n01,"two\nlines"', Schema.of({})) == [
        {"n": "01", "note": "two\nlines"}
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "in.jsonl",
            f"{JSONL}\n{{\n[]\n{{}}",
            r"(?s)line 4 is not valid JSON.*line 6 does not fit",
        ),
        ("in.csv", 'id,text\n1,"a\nb"\nx,c', "line 4 does not fit.*'x' is not of type 'integer'"),
        ("in.csv", "id,text\n1,a,b", "line 2 has 3 cells, and the header names 2"),
        ("in.csv", "id,text\n1", "line 2 has 1 cells"),
        ("in.csv", 'id,text\n1,"open', "line 2 is not valid CSV"),
        ("in.csv", "\nTickets\nid,text\n1,a", r"the header names 1 \(on line 2\)"),
        ("in.json", json.dumps(TICKETS), "is one JSON array"),
        ("in.jsonl", json.dumps(TICKETS, indent=2), "is one JSON array"),
        ("in.csv", "id,ID\n1,2", "two columns named 'id'"),
        ("in.csv", "id,text\n", "has no rows"),
        ("in.csv", "id,text\n1,Zoë".encode("cp1252"), "is not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(work, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(work, name, content)
