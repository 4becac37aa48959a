"""A batch's inputs, as people and spreadsheets save them."""

import json

import pytest

from adk_exec import InputError
from adk_exec.contract import Schema
from adk_exec.jobs.batches.csv_table import Layout
from adk_exec.jobs.batches.inputs import read_inputs

PROPERTIES = {"id": {"type": "integer"}, "text": {"type": "string"}, "urgent": {"type": "boolean"}}
TICKET = Schema.of({"properties": PROPERTIES, "required": ["id", "text"]})
TICKETS = [{"id": 1, "text": "Zoë, hi", "urgent": True}, {"id": 2, "text": "007"}]
CSV = 'id,text,urgent\n1,"Zoë, hi",true\n2,007,\n'
JSONL = "".join(json.dumps(ticket, ensure_ascii=False) + "\n" for ticket in TICKETS)


def read(work, name, content, schema=TICKET, **layout):
    (work / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [json.loads(row) for row in read_inputs(work / name, schema, Layout(**layout))]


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
        ("in.json", json.dumps(TICKETS)),
        ("in.jsonl", json.dumps(TICKETS, indent=2)),
        ("in.csv", 'id, text, urgent\n1, "Zoë, hi", true\n2, 007,\n'),
        ("in.csv", f"Tickets\n{CSV}"),
        ("in.tsv", CSV),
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
        ("in.csv", "Tickets, March\nid,text,urgent\n1,a,", "line 2 has 3 cells.*--skip-rows"),
        ("in.json", json.dumps([TICKETS[0], {}]), "item 1 does not fit"),
        ("in.json", json.dumps(TICKETS, indent=2)[:-1], "^[^\n]*is not valid JSON[^\n]*$"),
        ("in.csv", "id,ID\n1,2", "two columns named 'id'"),
        ("in.csv", "id,text\n", "has no rows"),
        ("in.csv", "id,text\n1,Zoë".encode("cp1252"), "is not UTF-8.*--encoding cp1252"),
    ],
)
def test_a_fault_is_named_with_its_line(work, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(work, name, content)


ANY = Schema.of({})


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        (
            "in.tsv",
            "Last, First\tAge\nLovelace, Ada\t36",
            [{"Last, First": "Lovelace, Ada", "Age": "36"}],
        ),
        (
            "in.csv",
            "Item;Price, net, EUR\nApple;1,50",
            [{"Item": "Apple", "Price, net, EUR": "1,50"}],
        ),
        ("in.csv", "id,code\n1,    return x ", [{"id": "1", "code": "    return x "}]),
        ("in.tsv", 'id\ttext\n1\t"Hi" she said', [{"id": "1", "text": '"Hi" she said'}]),
        ("in.tsv", 'id\ttext\n1\t"two\nlines"', [{"id": "1", "text": "two\nlines"}]),
        ("in.csv", "text\na; b\nc", [{"text": "a; b"}, {"text": "c"}]),
        ("in.csv", "text\n\na\n\nb\n", [{"text": "a"}, {"text": "b"}]),
        ("in.csv", "March;\nid;text\n1;a", [{"id": "1", "text": "a"}]),
        ("in.csv", "March\n\nid,text\n1,a", [{"id": "1", "text": "a"}]),
        ("in.jsonl", "[1, 2]", [[1, 2]]),
    ],
)
def test_rows_arrive_as_written(work, name, content, rows):
    assert read(work, name, content, ANY) == rows


@pytest.mark.parametrize(
    ("name", "content", "flag", "layout", "first"),
    [
        (
            "in.csv",
            "A;B, EUR\nx;1,50",
            "--delimiter",
            {"delimiter": ";"},
            {"A": "x", "B, EUR": "1,50"},
        ),
        (
            "in.tsv",
            "Last, First\nA, B",
            "--delimiter",
            {"delimiter": "\t"},
            {"Last, First": "A, B"},
        ),
        ("in.tsv", 'n\tt\n1\t"a\n2\t5"', "--no-quotes", {"quotes": False}, {"n": "1", "t": '"a'}),
        ("in.csv", "March\n\ntext\nBroken", "--skip-rows 2", {"skip_rows": 2}, {"text": "Broken"}),
        ("in.csv", "text\n\na\nb", "--skip-rows 0", {"skip_rows": 0}, {"text": "a"}),
        ("in.csv", "March\nid;t\n1;a", "--skip-rows 1", {"skip_rows": 1}, {"id": "1", "t": "a"}),
        ("in.csv", "t\nZoë".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, {"t": "Zoë"}),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_flag_that_settles_it(
    work, name, content, flag, layout, first
):
    with pytest.raises(InputError, match=flag):
        read(work, name, content, ANY)
    assert read(work, name, content, ANY, **layout)[0] == first


def test_an_array_s_numbers_keep_their_digits(work):
    (work / "in.json").write_text('[ {"a": 1.10, "b": "],"} ,\n 1e2, [] ]')
    assert read_inputs(work / "in.json", ANY) == ['{"a": 1.10, "b": "],"}', "1e2", "[]"]
