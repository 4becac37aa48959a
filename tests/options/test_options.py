"""Options are checked at construction, with a message that says what to change."""

import io
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import adk_exec
from adk_exec import ConfigError, ExecRunner, with_extra_args, with_prompt, with_timeout
from adk_exec.options import SPECS

CMD = ["agent"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("prompt", "Be brief."),
        ("use_tty", True),
        ("timeout", 30),
        ("run_dir", "there"),
        ("stdout", io.BytesIO()),
        ("stderr", io.StringIO()),
    ],
)
def test_functional_and_keyword_options_are_equivalent(name, value):
    functional = ExecRunner(CMD, getattr(adk_exec, f"with_{name}")(value)).options
    assert functional == ExecRunner(CMD, **{name: value}).options != ExecRunner(CMD).options


@pytest.mark.parametrize("name", ["input_schema", "output_schema"])
def test_functional_schemas(name):
    options = ExecRunner(CMD, getattr(adk_exec, f"with_{name}")(int)).options
    assert getattr(options, name).document == {"type": "integer"}


def test_extra_arguments_are_variadic():
    options = ExecRunner(CMD, with_extra_args("-a", Path("b"))).options
    assert options.extra_args == ("-a", "b")


@pytest.mark.parametrize(
    ("value", "seconds"),
    [(0, 0), ("1.5", 1.5), (timedelta(minutes=2), 120), ("1h30m", 5400), ("500ms", 0.5)],
)
def test_durations(value, seconds):
    assert ExecRunner(CMD, timeout=value).options.timeout == seconds


@pytest.mark.parametrize(
    "value", [-1, "-1s", True, "", "soon", "1h30", "1d", float("nan"), float("inf"), 10**400]
)
def test_bad_durations(value):
    with pytest.raises(ConfigError, match=r"^timeout must be"):
        ExecRunner(CMD, timeout=value)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"cmd": None}, "give cmd"),
        ({"cmd": []}, "cmd is empty"),
        ({"cmd": "codex exec"}, "must be a list"),
        ({"cmd": {"codex"}}, "must be a list"),
        ({"cmd": ["agent", " "]}, "empty element at index 1"),
        ({"cmd": ["agent", 1]}, "1 at index 1"),
        ({"cmd": ["a\0"]}, "at index 0"),
        ({"cmd": ["a\ud800"]}, "at index 0"),
        ({"extra_args": "--fast"}, "must be a list"),
        ({"timout": 1}, "did you mean 'timeout'"),
        ({"backend": "claud"}, "did you mean 'claude'"),
        ({"prompt": 1}, "must be a string"),
        ({"use_tty": "no"}, "True or False"),
        ({"max_repairs": -1}, "whole number"),
        ({"run_dir": 1}, "must be a path"),
        ({"run_dir": "\ud800"}, "must be a path"),
        ({"env": {"A=B": "c"}}, "holds '='"),
        ({"env": {"A": "\ud800"}}, "value of A"),
        ({"stdout": "log.txt"}, "open file"),
        ({"on_event": 1}, "a function"),
        ({"model": "big"}, "model needs a backend"),
        ({"backend": "codex", "model": "--yolo"}, "does not start with '-'"),
        ({"backend": "codex", "allow": "all"}, "one of none, read-only, edit, yolo"),
        ({"backend": "codex", "use_tty": True}, "for a literal command"),
        ({"backend": "codex", "allow": "read-only", "answer_by": "file"}, "cannot answer by file"),
        ({"backend": "codex", "answer_by": "prose", "output_schema": int}, "default output schema"),
    ],
    ids=ascii,
)
def test_a_bad_option_says_what_to_change(options, advice):
    with pytest.raises(ConfigError, match=advice):
        ExecRunner(**{"cmd": CMD} | options)


def test_positional_mistakes():
    with pytest.raises(ConfigError, match="give the command as one list"):
        ExecRunner(["codex"], "exec")
    with pytest.raises(ConfigError, match="timeout is given twice"):
        ExecRunner(CMD, with_prompt("Hi"), with_timeout(1), timeout=2)


def test_a_secret_is_never_shown():
    runner = ExecRunner(CMD, env={"KEY": "hunter2"})
    with pytest.raises(ConfigError) as caught:
        ExecRunner(CMD, env={"KEY": b"hunter2"})
    assert "hunter2" not in f"{runner!r} {runner.options!r} {caught.value}"


ATOMS = st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.binary(max_size=3)


@pytest.mark.parametrize("name", SPECS)
@given(value=ATOMS | st.lists(ATOMS, max_size=2) | st.dictionaries(ATOMS, ATOMS, max_size=2))
def test_any_value_is_taken_or_refused_by_name(name, value):
    try:
        assert name in ExecRunner(**{"cmd": CMD, name: value}).options.given()
    except ConfigError as error:
        assert name in str(error)
