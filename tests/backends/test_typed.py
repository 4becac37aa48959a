"""Typed runs on the real CLIs. Two of them start slowly, so one run often shows several things."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from pydantic import BaseModel
from support import REAL_CLIS, git, survivors

from adk_exec import CrashError, ExecRunner, InvalidOutputError, Invocation

NATIVE = ["codex", "claude"]
SESSION = "11111111-1111-4111-8111-111111111111"
HELLO = {"output": "Hello, Ada!"}
GREET = Invocation(system_prompt="Greet the person.", input={"input": "Ada"})
MODELS = {
    "codex": "gpt-5.5",
    "claude": "claude-sonnet-5-6",
    "gemini": "gemini-2.5-flash",
    "opencode": "mock/other",
    "pi": "mock/other",
}

every_cli = pytest.mark.parametrize("cli", REAL_CLIS)


class Finding(BaseModel):
    line: int
    note: str | None = None


class Review(BaseModel):
    approved: bool
    findings: list[Finding]


@pytest.fixture(autouse=True)
def nothing_is_left_running(model):
    yield
    assert survivors() == []


def fenced(value):
    return {"text": f"```json\n{json.dumps(value, indent=2)}\n```"}


def path_in(request, name):
    """The last absolute path in the prompt whose name starts so."""
    return re.findall(rf"^/.*/{re.escape(name)}.*$", request["user_text"], re.M)[-1]


@every_cli
def test_an_answer_takes_one_request_and_no_flags(cli, model, work):
    model.reply({"structured": HELLO})

    result = ExecRunner(backend=cli).run(GREET)

    [request] = model.requests
    assert not any((folder / ".git").exists() for folder in work.parents)
    assert "Greet the person." in request["user_text"]
    assert "Ada" in request["user_text"]
    assert (request["schema"] is not None) == (cli in NATIVE)
    assert result.output == json.loads((work / "output.json").read_text()) == HELLO
    assert (result.exit_code, result.backend, result.denials) == (0, cli, ())
    assert result.session_id
    assert [c.tokens.total for c in result.usage.charges] == [120]
    assert sorted(path.name for path in work.iterdir()) == ["input.json", "output.json"]


@every_cli
@pytest.mark.thorough(cli=["gemini", "opencode"])
def test_repair_keeps_the_session_the_model_and_the_right_to_edit(cli, model, work):
    review = {"approved": False, "findings": [{"line": 3, "note": None}]}
    model.reply(
        {"write": str(work / "first.txt"), "content": "before"},
        {"text": '{"approved": "perhaps", "findings": []}'},
        # claude reminds the model once that it has a tool to answer with.
        *[{"text": '{"approved": "perhaps", "findings": []}'}] * (cli == "claude"),
        {"write": str(work / "second.txt"), "content": "after"},
        {"structured": review},
    )

    result = ExecRunner(backend=cli, model=MODELS[cli], output_schema=Review).run(GREET)

    first, second = result.attempts
    assert result.output == Review(**review)
    assert (first.failure, second.reason) == ("invalid_output", "repair")
    assert first.session_id == second.session_id == result.session_id
    assert model.requests[-1]["user_text"].count("Greet the person.") == 1
    assert "perhaps" in model.requests[-1]["user_text"]
    assert "boolean" in model.requests[-1]["user_text"].partition("could not be used")[2][:400]
    assert {request["model"] for request in model.requests} == {MODELS[cli].split("/")[-1]}
    assert [(work / name).read_text() for name in ("first.txt", "second.txt")] == [
        "before",
        "after",
    ]
    assert sum(c.tokens.total for c in result.usage.charges) == 120 * len(model.requests)


@every_cli
@pytest.mark.thorough(cli=["gemini", "opencode"])
def test_text_stays_text_and_a_fenced_list_is_an_answer(cli, model, work):
    outside = Path.home() / "outside.txt"
    for path in (outside, work / "inside.txt"):
        path.write_text("the private content")
    mentions = f"@{outside} and @inside.txt and @{work}/inside.txt"
    instructions = f"/init Leave {mentions} alone; write to ada@example.com about `@property`."
    given = {"input": f'/init {mentions} \\@inside.txt "é" 🙂'}
    model.reply(fenced([1, 2]))

    # Neither native dialect has `contains`, so every CLI is asked for JSON in its message.
    schema = {"type": "array", "contains": {"const": 2}}
    result = ExecRunner(backend=cli).run(
        Invocation(system_prompt=instructions, input=given, output_schema=schema)
    )

    [request] = model.requests
    assert result.output == [1, 2]
    assert request["schema"] is None
    assert "the private content" not in request["raw"]
    assert json.loads(re.search(r'^\{"input".*$', request["user_text"], re.M)[0]) == given
    if cli == "gemini":  # It passes our escapes on, so the prompt explains them.
        assert "One backslash was put before each at sign" in request["user_text"]
        instructions = instructions.replace("@", "\\@")
    assert instructions in request["user_text"]


@every_cli
@pytest.mark.thorough(cli=["gemini", "opencode"])
def test_a_large_input_and_an_attachment_are_read_and_a_file_answers(cli, model, work):
    git("init", "-q")
    (work / ".gitignore").write_text("input.json\noutput.json\n")
    attachment = Path.home() / "notes.txt"
    attachment.write_text("the attached words\n")
    one_long_line = " ".join(f"word-{number:04}" for number in range(3400))
    steps = iter(
        [
            lambda request: {"read": path_in(request, "input.json")},
            lambda request: {"read": path_in(request, "notes.txt")},
            lambda request: {
                "write": path_in(request, "output.json"),
                "content": json.dumps(HELLO),
            },
            lambda request: {"text": "It is written."},
        ]
    )
    model.script = lambda request: next(steps)(request)

    runner = ExecRunner(backend=cli, files=[attachment], answer_by="file")
    result = runner.run(Invocation(input={"input": one_long_line}))

    whole_input, attached, _ = model.requests[-1]["tool_results"]
    assert "word-0000" not in model.requests[0]["user_text"]
    assert one_long_line in re.sub(r"↩\n(\d+(: |\t))?", "", whole_input)  # Lines may be numbered.
    assert "the attached words" in attached
    assert (result.output, result.final_message) == (HELLO, "It is written.")


@every_cli
@pytest.mark.thorough(cli=["gemini", "opencode", "pi"])
def test_parallel_runs_in_one_directory_get_their_own_answers(cli, model):
    names = [f"guest-{number}" for number in range(8 if cli == "codex" else 2)]
    model.script = lambda request: {
        "structured": {"output": " ".join(re.findall(r"guest-\d", request["user_text"]))}
    }
    runner = ExecRunner(backend=cli)

    async def together():
        return await asyncio.gather(*(runner.arun(Invocation(input={"input": n})) for n in names))

    results = asyncio.run(together())

    assert [result.output["output"] for result in results] == names
    assert len({result.session_id for result in results}) == len(model.requests) == len(names)


@pytest.mark.parametrize("cli", NATIVE)
def test_a_root_that_is_no_object_is_wrapped_and_keeps_its_digits(cli, model):
    model.reply({"structured": {"value": [12345678901234567890123]}})

    schema = {"type": "array", "items": {"type": "integer"}}
    result = ExecRunner(backend=cli, output_schema=schema).run(GREET)

    [request] = model.requests
    assert request["schema"]["properties"] == {"value": schema}
    assert result.output == [12345678901234567890123]


@pytest.mark.parametrize("cli", NATIVE)
def test_a_schema_that_the_strict_dialect_cannot_say(cli, model):
    model.reply({"structured": {"ada": 1}})

    result = ExecRunner(backend=cli, output_schema=dict[str, int]).run(GREET)

    [request] = model.requests
    assert (request["schema"] is None) == (cli == "codex")
    assert result.output == {"ada": 1}


@pytest.mark.parametrize("cli", NATIVE)
def test_an_answer_that_never_fits_is_an_error_that_names_the_field(cli, model, work):
    model.reply({"structured": {"output": 7}})

    with pytest.raises(InvalidOutputError, match=r"output.*string") as caught:
        ExecRunner(backend=cli, max_repairs=1).run(GREET)

    first, second = caught.value.result.attempts
    assert first.session_id == second.session_id
    assert not (work / "output.json").exists()


@pytest.mark.parametrize(
    ("cli", "flags"),
    [
        ("codex", ["--skip-git-repo-check", "--image", "missing.png"]),
        ("claude", ["--session-id", SESSION]),
        ("claude", ["--output-format=text"]),
        ("claude", ["--output-format", "json"]),
    ],
)
def test_repair_keeps_the_session_whatever_flags_the_user_adds(cli, flags, model):
    model.script = lambda request: (
        {"structured": HELLO} if "could not be used" in request["user_text"] else {"text": "Hi!"}
    )

    result = ExecRunner(backend=cli, extra_args=flags).run(GREET)

    first, second = result.attempts
    assert result.output == HELLO
    assert first.session_id == second.session_id
    assert model.requests[-1]["user_text"].count("Greet the person.") == 1


@every_cli
def test_a_flag_that_the_cli_refuses_is_named(cli, model):
    with pytest.raises(CrashError, match="nonesuch"):
        ExecRunner(backend=cli, extra_args=["--nonesuch"]).run(GREET)

    assert model.requests == []


def test_claude_attaches_a_file_that_a_plain_prompt_mentions(model, work):
    (work / "inside.txt").write_text("the file's content")

    result = ExecRunner(backend="claude").run("Summarise @inside.txt")

    assert result.final_message == "OK"
    assert "the file's content" in model.requests[0]["raw"]


def test_gemini_in_plain_text_is_repaired_in_its_session(model, work):
    model.reply(
        {"structured": {"output": 7}},
        {"write": str(work / "note.txt"), "content": "noted"},
        fenced(HELLO),
    )

    result = ExecRunner(backend="gemini", extra_args=["-o", "text"]).run(GREET)

    first, second = result.attempts
    assert result.output == HELLO
    assert result.stdout.strip() == fenced(HELLO)["text"]
    assert first.session_id == second.session_id
    assert model.requests[-1]["user_text"].count("Greet the person.") == 1
    assert (work / "note.txt").read_text() == "noted"
