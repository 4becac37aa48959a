"""Properties of what reads a command line's words."""

import json
import math
import os
import shlex

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adk_exec import contract
from adk_exec.backends.arguments import Arguments
from adk_exec.launcher import flags
from adk_exec.options import checks
from adk_exec.options.flags import assignments, split_arguments

UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
FIGURES = st.from_regex(r"[0-9]{1,4}(\.[0-9]{0,3})?|\.[0-9]{1,3}", fullmatch=True)
PARTS = st.lists(st.tuples(FIGURES, st.sampled_from(list(UNITS))), min_size=1, max_size=4)
WORDS = st.text("ab-=, '\"", max_size=6)


@given(PARTS)
def test_a_duration_is_the_sum_of_its_parts(parts):
    seconds = sum(float(figure) * UNITS[unit] for figure, unit in parts)
    assert checks.duration("".join(map("".join, parts))) == pytest.approx(seconds)


@given(PARTS, st.sampled_from(["-", ",", "d", "e", "_", ":", "\0"]), st.data())
def test_a_duration_with_a_stray_character_is_refused(parts, stray, data):
    text = "".join(map("".join, parts))
    at = data.draw(st.integers(0, len(text)))
    with pytest.raises(ValueError, match="duration"):
        checks.duration(text[:at] + stray + text[at:])


@given(st.text("09.hms ", max_size=6) | st.sampled_from(["9" * 400, "9" * 400 + "h", "nan"]))
def test_any_text_is_a_finite_duration_or_is_refused(text):
    try:
        outcome = checks.duration(text)
    except ValueError as error:
        outcome = str(error)
    assert outcome.startswith("must be") if isinstance(outcome, str) else 0 <= outcome < math.inf


@given(WORDS)
def test_splitting_extra_arguments_loses_only_the_commas_before_dashes(value):
    first, *others = split_arguments([value])
    assert ",".join([first, *others]) == value
    assert all(word.startswith("-") for word in others)
    assert not any(",-" in word for word in (first, *others))


@given(st.lists(WORDS.filter(str.strip), min_size=1, max_size=4))
def test_a_quoted_command_line_gives_its_words_back(words):
    assert checks.command_line(shlex.join(words)) == tuple(words)


@given(st.dictionaries(st.from_regex(r"[A-Z_][A-Z0-9_]{0,3}", fullmatch=True), st.text()))
def test_a_variable_keeps_its_value_whatever_that_holds(variables):
    assert assignments([f"{name}={value}" for name, value in variables.items()]) == variables


@given(st.text("1- =\n", max_size=3))
def test_a_bad_variable_is_refused_without_its_value(name):
    with pytest.raises(ValueError, match="NAME") as caught:
        assignments([f"{name}=hunter2"])
    assert "hunter2" not in str(caught.value)
    assert assignments(["HOME"]) == {"HOME": os.environ["HOME"]}


SWITCHINGS = {"": True, "=true": True, "=1": True, "=T": True, "=false": False, "=0": False}
LOOKALIKES = st.sampled_from(["--tty=false", "--events=0", "--", "--prompt", "-p", ""])


@given(
    st.lists(
        st.tuples(st.sampled_from(["tty", "events"]), st.sampled_from(list(SWITCHINGS)))
        | st.tuples(st.sampled_from(["--prompt", "-p"]), LOOKALIKES)
    ),
    st.lists(LOOKALIKES),
)
def test_a_switch_takes_its_last_value_and_no_other_word_is_rewritten(settings, rest):
    params = [
        click.Option(["--tty/--no-tty"], default=None),
        click.Option(["--events"], is_flag=True),
        click.Option(["--prompt", "-p"]),
        click.Argument(["rest"], nargs=-1),
    ]
    words, expected = [], {"tty": None, "events": False, "prompt": None, "rest": tuple(rest)}
    for name, value in settings:
        is_switch = not name.startswith("-")
        words += [f"--{name}{value}"] if is_switch else [name, value]
        expected |= {name: SWITCHINGS[value]} if is_switch else {"prompt": value}
    command = flags.Command("run", params=params)
    assert command.make_context("run", [*words, "--", *rest]).params == expected


THEIRS = st.lists(
    st.tuples(
        st.sampled_from(["--model", "-m", "--models"]), st.text("ab=", min_size=1), st.booleans()
    )
)


def spelt(pairs):
    forms = ([f"{name}={value}"] if joined else [name, value] for name, value, joined in pairs)
    return [word for form in forms for word in form]


@given(THEIRS, THEIRS)
def test_the_users_flag_wins_and_their_words_stay_in_order(early, late):
    arguments = Arguments(["cli", *spelt(early)], spelt(late))
    arguments.value("ours", "--model", "-m")
    theirs = [value for name, value, _ in early + late if name != "--models"]
    ours = [] if theirs else ["--model", "ours"]
    assert arguments.given("--model", "-m") == (theirs[-1] if theirs else None)
    assert arguments.ending_with("-") == ["cli", *spelt(early), *ours, *spelt(late), "-"]


@given(THEIRS, THEIRS)
def test_withdrawing_a_flag_takes_its_value_and_nothing_else(early, late):
    arguments = Arguments(["cli", *spelt(early)], spelt(late))
    arguments.withdraw("--model", has_value=True)
    assert arguments.ending_with() == ["cli", *spelt(p for p in early + late if p[0] != "--model")]


@given(st.text() | st.sampled_from(["12", "null", '"a"', "[1]", "{a}", "\ud800", "```\n1\n```"]))
def test_plain_text_and_its_json_form_are_the_same_input(text):
    wrapped = json.dumps({"input": text})
    assert contract.from_argument(wrapped, contract.DEFAULT_INPUT) == wrapped
    assert json.loads(contract.from_argument(text, contract.DEFAULT_INPUT)) == {"input": text}


@given(st.integers() | st.lists(st.text()) | st.dictionaries(st.text(), st.none()) | st.text())
def test_json_that_fits_the_schema_is_passed_on_as_typed(value):
    text = json.dumps(value, indent=1)
    assert contract.from_argument(text, contract.Schema.of(True)) == text
