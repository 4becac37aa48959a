"""`check_formats`, which makes a schema's `format` a rule."""

import json

import pytest
from support import cli, fake

from adk_exec import ExecRunner, InputError, InvalidOutputError, Invocation
from adk_exec.contract import DocumentError, Schema

EMAIL = {"type": "string", "format": "email"}
CASES = {
    "date": (["2024-02-29"], ["2023-02-29", "20240229", "2024-W01-1"]),
    "time": (["23:59:60.5Z", "08:30:00+02:00"], ["08:30:00", "24:00:00Z"]),
    "date-time": (["2024-02-29t08:30:00z"], ["2024-02-29 08:30:00Z", "2024-02-30T08:30:00Z", ""]),
    "duration": (["P1Y2DT3S", "P4W", "PT0S"], ["P", "P1DT", "P1W2D", "1h"]),
    "email": (
        ["a.b+c@example.com", '"a @b"@example.com', "a@[127.0.0.1]", "a@[IPv6:::1]"],
        ["hi", "@", "a@", "a..b@example.com", "a b@example.com", "é@example.com", "a@b.c\n"],
    ),
    "idn-email": (["é@bücher.example"], ["é"]),
    "hostname": (["a-b.example"], ["-a.example", "a_b", "a" * 64, ""]),
    "idn-hostname": (["bücher.example"], ["bü cher"]),
    "ipv4": (["0.0.0.0", "10.0.0.1"], ["10.0.0", "10.0.0.256"]),
    "ipv6": (["::", "::1"], [":::1", "fe80::1%eth0"]),
    "uri": (
        ["https://u:p@[::1]:80/a%20b?c=d#e", "mailto:a@b.c", "file:///a"],
        ["/a", "example.com", "http://a b", "http://a/%zz", "http://a:b/", "http://é"],
    ),
    "uri-reference": (["", "../a?b:c#d", "//host/a"], ["a b", "1:a", "#a#b"]),
    "iri": (["http://é/ü"], ["é"]),
    "iri-reference": (["é"], ["\\é"]),
    "uri-template": (["/a/{b}{?c,d*,e:3}"], ["/a/{b", "{}"]),
    "uuid": (["123E4567-e89b-12d3-a456-426614174000"], ["123e4567e89b12d3a456426614174000"]),
    "json-pointer": (["", "/a~1b/0"], ["a", "/~2"]),
    "relative-json-pointer": (["0#", "1/a"], ["/a", "01"]),
    "regex": ([r"\p{L}+"], ["("]),
    "made-up": (["anything"], []),
}


@pytest.mark.parametrize("name", CASES)
def test_each_format_takes_what_fits_and_refuses_the_rest(name):
    lenient = Schema.of({"items": {"format": name}})
    strict, (good, bad) = lenient.checking_formats(), CASES[name]

    assert strict.load(json.dumps([*good, 7])) == [*good, 7]
    assert lenient.load(json.dumps(bad)) == bad
    for value in bad:
        with pytest.raises(DocumentError, match=rf"at \$\[0\]: .* is not a valid {name}"):
            strict.load(json.dumps([value]))


def test_it_applies_to_the_input_and_the_answer_only_when_asked():
    runner = ExecRunner([fake("answer('hi')")], input_schema=EMAIL, output_schema=EMAIL)

    assert runner.run(Invocation(input="me")).output == "hi"
    with pytest.raises(InputError, match="'me' is not a valid email"):
        runner.run(Invocation(input="me"), check_formats=True)
    with pytest.raises(InvalidOutputError, match="'hi' is not a valid email"):
        runner.run(Invocation(input="me@example.com"), check_formats=True)


def test_config_toml_turns_it_on_and_a_flag_turns_it_off(work):
    (home := work.home() / ".adk-exec").mkdir(exist_ok=True)
    (home / "config.toml").write_text("[general]\ncheck_formats = true")
    line = ["exec", fake("answer('hi')"), "--tty=false", "--input=Ada"]
    line += ["--output-schema", json.dumps(EMAIL)]

    assert "is not a valid email" in cli(*line).stderr
    assert cli(*line, "--no-check-formats").stdout == '"hi"'
