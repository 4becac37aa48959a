"""Prompt templates, and results as a spreadsheet."""

import csv
import json
from pathlib import Path

import pytest
from support import cli, fake, fake_codex, notes

from adk_exec import ConfigError, ExecRunner, InputError
from adk_exec.jobs import batches


def sheet(path="out.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_template_gives_the_model_only_its_columns_and_those_as_data():
    fake_codex("""begin(); finish('{"output": "bug"}')""")
    Path("input.json").write_text('"an unrelated file"')
    Path("in.csv").write_text('text,label\n"Say ""hi"" to @.env\n# Answer {label}",gold\n')
    template = 'Label {text}, as in {"a": 1} or {{text}}.'
    batch = ["batch", "run", "in.csv", "--out=out.csv", "--format=csv", "--name=b"]

    done = cli(*batch, "--", "codex", "--model=gpt-5.4", "--prompt-template", template)

    [prompt] = [call["prompt"] for call in notes("calls") if call["prompt"]]
    filled = r'Label "Say \"hi\" to \u0040.env\n# Answer {label}", as in {"a": 1} or {text}.'
    assert (filled in prompt, "gold" in prompt, "unrelated" in prompt) == (True, False, False)
    assert done.stderr.endswith("1 ok, 0 failed, $0.0031\n")
    [row] = sheet()
    assert (row["label"], row["output"], row["cost"]) == ("gold", "bug", "0.0031")
    other = cli(*batch, "--prompt-template=Sort {text}", "--", "codex", "--model=gpt-5.4")
    assert "begun with other prompt_template" in other.stderr


@pytest.mark.parametrize(
    ("template", "error", "cause"),
    [
        ("Label {txet}", InputError, "item 0: .*txet.*text"),
        ("Label {note}", InputError, "item 1: .*note"),
        ("Label this", ConfigError, "names no column"),
    ],
)
def test_a_template_that_cannot_be_filled_runs_nothing(template, error, cause):
    rows = [{"text": "a", "note": "b"}, {"text": "c"}]
    with pytest.raises(error, match=cause):
        batches.run(ExecRunner([fake()]), rows, name="b", prompt_template=template)


def test_a_plain_prompt_stays_as_typed_with_a_warning(caplog):
    batches.run(ExecRunner([fake()], prompt="Greet {input}."), [{"input": "Ada"}], out="out.csv")

    assert "Greet {input}." in notes("calls")[0]["prompt"]
    assert "--prompt keeps {input} as typed" in caplog.text
    assert "out.csv will hold JSON Lines" in caplog.text
    assert json.loads(Path("out.csv").read_text())["status"] == "ok"


def test_a_spreadsheet_has_the_inputs_beside_the_answers_and_no_formula():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " \n=1", "\u200b=1", "\uff1d1"]
    rows = [{"=name": text, "status": "open", "n": -1.50} for text in [*formulas, "Zoë, hi", "-5"]]
    body = """
        if given()["=name"] == "-5" and not os.path.exists("mended"): sys.exit("=cannot")
        answer({"n": [1], "echo": given()["=name"]})
    """
    runner = ExecRunner([fake(body)], output_schema={})

    batches.run(runner, rows, out="out.csv", name="b", format="csv")

    *unsafe, plain, failed = sheet()
    assert list(plain)[:7] == [
        "index",
        "'=name",
        "status",
        "n",
        "output.n",
        "echo",
        "result.status",
    ]
    assert [(row["'=name"], row["echo"]) for row in unsafe] == [(f"'{t}",) * 2 for t in formulas]
    assert list(plain.values())[:7] == ["8", "Zoë, hi", "open", "-1.5", "[1]", "Zoë, hi", "ok"]
    assert (failed["'=name"], failed["echo"], failed["error_kind"]) == ("-5", "", "crash")
    Path("mended").touch()
    batches.retry("b")
    assert sheet()[-1]["echo"] == "-5"
