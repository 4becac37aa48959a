"""The run directory, input.json and output.json."""

import dataclasses
import json
import os
from datetime import date

import pytest
from support import fake, notes

from adk_exec import (
    ExecRunner,
    InputError,
    InvalidOutputError,
    Invocation,
    LimitError,
    NoAnswerError,
    RunDirError,
    SchemaError,
)

MB = 1024 * 1024
ADA = Invocation(input={"input": "Ada"})
GOOD = '{"output": "é"}'


def shell(script, **options):
    return ExecRunner(["sh", "-c", script], **options)


def answering(data, work, **options):
    (work / "prepared").write_bytes(data)
    return shell("cp prepared output.json", **options).run(ADA)


def test_a_typed_run_from_end_to_end(work):
    run = work / "run"
    run.mkdir()
    wanted = {"type": "object", "description": "A greeting"}
    task = Invocation("run", "Greet warmly.", {"input": "Ada"}, output_schema=wanted)
    result = ExecRunner([fake()]).run(task)

    [call] = notes("calls")
    assert result.output == json.loads((run / "output.json").read_text())
    assert result.output == {"output": "Hello, Ada!"}
    assert json.loads((run / "input.json").read_text()) == {"input": "Ada"}
    assert sorted(path.name for path in run.iterdir()) == ["input.json", "output.json"]
    assert call["cwd"] == str(run)
    for name in ("input", "output"):
        assert call["env"][f"ADK_EXEC_{name.upper()}"] == f"{run}/{name}.json"
        assert f"{run}/{name}.json" in call["prompt"]
    for part in ("Greet warmly.", "A greeting", '"required": ["input"]'):
        assert part in call["prompt"]
    assert "Ada" not in call["prompt"]


@pytest.mark.parametrize("name", ["missing", "file", "loop", "~no-such-user"])
def test_the_run_directory_must_exist(work, name):
    (work / "file").touch()
    (work / "loop").symlink_to("loop")
    with pytest.raises(RunDirError, match=name):
        ExecRunner([fake()], run_dir=name).run(ADA)
    assert len(list(work.iterdir())) == 2


@pytest.mark.skipif(os.getuid() == 0, reason="root can write anywhere")
def test_a_read_only_run_directory_is_explained(work):
    (work / "run").mkdir(0o555)
    with pytest.raises(RunDirError, match=r"cannot write .*input\.json"):
        ExecRunner([fake()], run_dir="run").run(ADA)


def test_schemas_are_checked_first_then_the_input_and_nothing_starts(work):
    runner = ExecRunner([fake()])
    with pytest.raises(SchemaError, match="output_schema"):
        runner.run(Invocation(input={"input": 1}, output_schema={"type": "text"}))
    with pytest.raises(InputError, match=r"at \$\.input: 1 is not of type 'string'"):
        runner.run(Invocation(input={"input": 1}))
    assert (notes("calls"), list(work.iterdir())) == ([], [])


def test_without_an_input_the_existing_file_is_checked_and_used(work):
    runner, file = ExecRunner([fake()]), work / "input.json"
    with pytest.raises(InputError, match="there is no input"):
        runner.run(Invocation())
    file.write_text("{}")
    with pytest.raises(InputError, match=r"input\.json does not fit"):
        runner.run(Invocation())
    file.write_text('{ "input" : "Bo" }')
    assert runner.run(Invocation()).output == {"output": "Hello, Bo!"}
    assert file.read_text() == '{ "input" : "Bo" }'


@dataclasses.dataclass
class Visit:
    day: date


@pytest.mark.parametrize(
    ("value", "seen"),
    [(v, v) for v in (0, False, "", [], {}, "\ud800 \0 😀", 10**30)]
    + [(Visit(date(2030, 1, 2)), {"day": "2030-01-02"})],
    ids=ascii,
)
def test_any_json_value_can_be_the_input(value, seen):
    runner = shell("cp input.json output.json", input_schema=True, output_schema=True)
    assert runner.run(Invocation(input=value)).output == seen


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"input": float("nan")}, "cannot be written as JSON"),
        ({"input": object()}, "cannot be written as JSON"),
        ({"input": {1: 1, "1": 2}}, "appears twice"),
        ({"input_json": "{} {}"}, "not valid JSON"),
        ({"input_json": b"{}"}, "must be a string"),
        ({"input_json": "[" * 201 + "]" * 201}, "200 levels"),
        ({"input_json": "[" * 100_000}, "200 levels"),
        ({"input": 1, "input_json": "1"}, "not both"),
    ],
)
def test_an_input_must_be_strict_json(given, cause):
    with pytest.raises(InputError, match=cause):
        ExecRunner(["true"], input_schema=True).run(Invocation(**given))


@pytest.mark.parametrize("where", ["input", "prompt", "text"])
def test_64_mb_is_the_most_that_can_be_sent(where):
    huge = "x" * (64 * MB + 1)
    tasks = {
        "input": Invocation(input_json=f'"{huge}"'),
        "prompt": dataclasses.replace(ADA, system_prompt=huge),
        "text": huge,
    }
    with pytest.raises(InputError, match="limit of 64 MB"):
        ExecRunner(["true"]).run(tasks[where])


def test_numbers_keep_their_digits(work):
    text = "[1.10, 12345678901234567890123, 0.12345678901234567890123, 1E+2, -0.0]"
    runner = shell("cp input.json output.json", input_schema=True, output_schema=True)
    result = runner.run(Invocation(input_json=text))
    assert result.output_json == (work / "output.json").read_text() == text
    assert result.output[1] == 12345678901234567890123


def test_a_stale_output_is_never_an_answer(work):
    (work / "output.json").write_text(GOOD)
    with pytest.raises(NoAnswerError, match=r"(?s)did not write .*output\.json.*not logged in"):
        shell("echo not logged in").run(ADA)


def test_links_left_at_the_two_names_are_not_written_through(work):
    (work / "precious").write_text("keep")
    for name in ("input.json", "output.json"):
        (work / name).symlink_to("precious")
    assert ExecRunner([fake()]).run(ADA).output == {"output": "Hello, Ada!"}
    assert (work / "precious").read_text() == "keep"


@pytest.mark.parametrize(
    "script",
    [
        "mkfifo output.json",
        "mkdir output.json",
        f"echo '{GOOD}' > other; ln -s other output.json",
        "ln -s /dev/zero output.json",
        "ln -s nowhere output.json",
    ],
)
def test_only_a_regular_file_is_read_and_the_next_run_is_unharmed(script):
    with pytest.raises(InvalidOutputError, match=r"output\.json is not a regular file"):
        shell(script).run(ADA)
    assert ExecRunner([fake()]).run(ADA).output == {"output": "Hello, Ada!"}


def test_a_folder_of_files_called_output_json_is_not_deleted(work):
    (work / "output.json/inside").mkdir(parents=True)
    with pytest.raises(RunDirError, match="cannot remove the old"):
        ExecRunner([fake()]).run(ADA)
    assert (work / "output.json/inside").exists()


def test_a_huge_output_is_refused():
    with pytest.raises(LimitError, match="limit of 64 MB"):
        ExecRunner([fake("open('output.json', 'w').truncate(50 << 30)")]).run(ADA)


@pytest.mark.parametrize(
    "data",
    [
        *(GOOD.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        f"```json\n{GOOD}\n```\n".encode(),
    ],
)
def test_other_encodings_and_a_fence_become_plain_utf_8(work, data):
    assert answering(data, work).output == {"output": "é"}
    assert (work / "output.json").read_bytes() == GOOD.encode()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"output": "cut', "not valid JSON"),
        (b"{} Done!", "Extra data"),
        (b"```\n1\n```\n```\n2\n```", "not valid JSON"),
        (b"[NaN]", "NaN is not a JSON number"),
        (b"-Infinity", "not a JSON number"),
        (b"1e999", "out of range"),
        (b'{"a": 1, "a": 2}', "appears twice"),
        (b'"caf\xe9"', "not UTF-8"),
        (b"[" * 201 + b"]" * 201, "200 levels"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_answer_must_be_strict_json(work, data, cause):
    with pytest.raises(InvalidOutputError, match=cause):
        answering(data, work, output_schema=True)
    assert (work / "output.json").read_bytes() == data


def test_null_is_an_answer(work):
    result = answering(b"null", work, output_schema={"type": "null"})
    assert (result.output, result.output_json) == (None, "null")


def test_long_values_are_shortened_in_messages(work):
    with pytest.raises(InvalidOutputError, match="is not of type 'string'") as caught:
        answering(json.dumps({"output": ["x" * MB]}).encode(), work)
    assert len(str(caught.value)) < 1000
