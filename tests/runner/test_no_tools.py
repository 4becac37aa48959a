"""`allow="none"` and the order of a prompt, as far as they are the same for every CLI."""

import pytest

from adk_exec import ConfigError, ExecRunner, Invocation, QuotaError, tmux
from adk_exec.testing import FakeBackend


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"backend": "cursor"}, "cannot run without its tools"),
        ({"fallback": "antigravity"}, "cannot run without its tools"),
        ({"mcp_servers": {"a": {"command": "true"}}}, "mcp_servers cannot be used"),
        ({"add_dirs": ["."]}, "add_dirs cannot be used"),
        ({"answer_by": "file"}, "cannot answer by file"),
        ({"files": ["/bin/true"]}, "goes into the prompt"),
    ],
)
def test_what_needs_a_tool_is_refused(options, cause):
    with FakeBackend("OK") as cli, pytest.raises(ConfigError, match=cause):
        ExecRunner(backend="fake", allow="none").run("Go", **options)
    assert cli.turns == []


def test_the_schema_itself_is_no_answer():
    schema = {"type": "object", "properties": {"label": {"type": "string"}}}
    with FakeBackend(schema, {"label": "bug"}):
        assert ExecRunner(backend="fake").run("Go", output_schema=schema).output == {"label": "bug"}


def test_tmux_refuses_it():
    with pytest.raises(ConfigError, match="none"):
        tmux.Launch(backend="pi", allow="none")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_large_input_and_attached_text_are_in_the_prompt_of_a_fallback_too(work, encoding):
    (work / "notes.txt").write_text("Ask @ada. " * 20_000, encoding)
    task = Invocation(input={"input": "word " * 50_000})

    with FakeBackend(QuotaError("spent")), FakeBackend({"output": "OK"}, name="other") as other:
        ExecRunner(backend="fake", allow="none", fallback="other").run(task, files=["notes.txt"])

    (turn,) = other.turns
    assert (turn.allow, turn.has_short_prompt) == ("none", True)
    assert (turn.prompt.count("word "), turn.prompt.count("Ask \\u0040ada. ")) == (50_000, 20_000)
    assert str(turn.scratch) not in turn.prompt


@pytest.mark.parametrize("options", [{}, {"answer_by": "file"}, {"files": ["notes.txt"]}], ids=str)
def test_nothing_that_differs_between_runs_comes_before_the_input(work, options):
    (work / "notes.txt").touch()
    runner = ExecRunner(backend="codex", prompt="Classify.", output_schema={"enum": ["bug"]})

    first, second = (runner.preview(text, **options).stdin for text in ("heron", "otter"))

    assert first.partition("heron")[0] == second.partition("otter")[0]
    assert str(work) not in first.partition("heron")[0]
    assert options or first.endswith('"heron"}\n')
